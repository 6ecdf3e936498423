package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/rig"
)

// cost is in seconds: on the clock, and of the processor for certlet and for the control plane.
type cost struct{ took, own, controlPlane float64 }

// coldStart measures from the start of the process until count Certificates are Ready.
func coldStart(team *rig.Team, count int) (*rig.Replica, cost) {
	return coldStartWith(team, count, "ECDSA")
}

func coldStartWith(team *rig.Team, count int, algorithm string) (certlet *rig.Replica, c cost) {
	putCertificates(team, count, algorithm)
	instance := team.Install()
	before := cpuSeconds(rig.Cluster.PIDs()...)
	took := until(team, "configmaps", count, readyCertificate, func() { certlet = instance.Launch() })
	return certlet, cost{took.Seconds(), cpuSeconds(certlet.PID()), cpuSeconds(rig.Cluster.PIDs()...) - before}
}

// thousand is the figures of a cold start with 1,000.
type thousand struct{ speed, writes, memory, cpu, controlPlane figure }

func measureThousand(b *testing.B) thousand {
	const count = 1000
	all := median(func() []figure {
		team := rig.New(b)
		certlet, cost := coldStart(team, count)
		certlet.Settle()
		// The CA's own writes do not grow with the number of certificates.
		own := slices.DeleteFunc(certlet.Writes(), func(r controlplane.Request) bool { return strings.HasPrefix(r.Name, "certlet-") })
		memory := peakMiB(certlet.PID())
		if lines := strings.Count(certlet.Log(), `reason="Issued"`); lines != count {
			b.Errorf("%d certificates have %d log lines", count, lines)
		}
		team.AwaitEvent("Issued", "this stands for")
		certlet.Stop()
		return []figure{
			{what: "1,000 ECDSA certificates from a cold start", unit: "s", certlet: cost.took, floor: floor(b, count, team).Seconds()},
			{what: "API writes per certificate, Events included", unit: "writes", certlet: float64(len(own)) / count, gate: 2.1},
			{what: "Peak memory with 1,000", unit: "MiB", certlet: memory, gate: 66, goal: 40},
			{what: "Controller CPU time with 1,000", unit: "s", certlet: cost.own},
			{what: "Control plane CPU time with 1,000", unit: "s", certlet: cost.controlPlane},
		}
	})
	return thousand{all[0], all[1], all[2], all[3], all[4]}
}

func BenchmarkColdStart(b *testing.B) {
	const count = 1000
	t := measureThousand(b)
	t.speed.gate = 1.7 * t.speed.floor
	t.speed.goal = 1.1 * t.speed.floor
	t.cpu.gate = t.controlPlane.certlet / 2
	if p := newPeer(b); p != nil {
		each(p.team, count, p.put)
		t.speed.peer = until(p.team, "secrets", count, issuedSecret, p.start).Seconds()
		t.cpu.peer = cpuSeconds(p.process.PID())
		t.cpu.goal = t.cpu.peer / 40
		t.writes.peer = float64(p.settle()) / count
		t.memory.peer = peakMiB(p.process.PID())
		p.handOver(count)
	}
	record(b, t.speed, t.writes, t.memory, t.cpu, t.controlPlane)
}

func BenchmarkOneCertificate(b *testing.B) {
	const samples = 21
	team := rig.New(b)
	certlet, _ := coldStart(team, 1)
	f := figure{what: "One certificate, from create to Secret, median", unit: "ms"}
	f.certlet, _ = latency(team, 1, samples, func(i int) { team.Put(name(i)+".certificate", spec(i, "ECDSA")) })
	certlet.Stop()
	if p := newPeer(b); p != nil {
		p.startWithOne()
		f.peer, _ = latency(p.team, 1, samples, func(i int) { p.team.Check(p.put(i)) })
		f.gate = f.peer / 4
	}
	record(b, f)
}

func BenchmarkBehindRenewals(b *testing.B) {
	const count = 1000
	team := rig.New(b)
	certlet, _ := coldStart(team, count)
	certlet.Stop()
	// Each now has a working certificate, and is due for an RSA one.
	putCertificates(team, count, "RSA")
	certlet = certlet.Start()
	certlet.AwaitLog("did not match privateKey")
	_, took := latency(team, count, 9, func(i int) { team.Put(name(i)+".certificate", spec(i, "RSA")) })
	if left := count - certlet.Metric(`certlet_issued_total{issuer="certlet-ca",kind="Certificate"}`); left < count/2 {
		b.Errorf("only %.0f renewals were still queued", left)
	}
	record(b, figure{what: "One new RSA certificate while 1,000 RSA renewals are queued, worst of 9", unit: "ms", certlet: took, gate: 1000})
}

// floor is the time for one Secret create and one status patch a certificate, copied from one of model's.
func floor(b *testing.B, count int, model *rig.Team) time.Duration {
	team, secret, object := rig.New(b), model.Secret(name(0)), model.ConfigMap(name(0)+".certificate")
	putCertificates(team, count, "ECDSA")
	core := team.Client.CoreV1()
	status := rig.Must(json.Marshal(corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Labels: object.Labels, Annotations: object.Annotations}}))
	return until(team, "configmaps", count, readyCertificate, func() {
		each(team, count, func(i int) error {
			meta := metav1.ObjectMeta{Name: name(i), Labels: secret.Labels, Annotations: secret.Annotations}
			if _, err := core.Secrets(team.Namespace).Create(team.Context(), &corev1.Secret{ObjectMeta: meta, Type: secret.Type, Data: secret.Data},
				metav1.CreateOptions{}); err != nil {
				return err
			}
			_, err := core.ConfigMaps(team.Namespace).Patch(team.Context(), name(i)+".certificate",
				types.MergePatchType, status, metav1.PatchOptions{})
			return err
		})
	})
}
