package bench

import (
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/certlet/certlet/test/rig"
)

func BenchmarkColdStart(b *testing.B) {
	const count = 1000
	team := rig.New(b)
	putCertificates(team, count, "ECDSA")
	instance := team.Install()
	var certlet *rig.Replica
	took := until(team, "configmaps", count, readyCertificate, func() { certlet = instance.Launch() })
	writes, memory := certlet.Settle(), peakMiB(certlet.PID())
	certlet.Stop()

	least := floor(rig.New(b), count, team.Secret(name(0)), team.ConfigMap(name(0)+".certificate"))
	report(b, map[string]float64{
		"s": took.Seconds(), "floor-s": least.Seconds(), "x-floor": took.Seconds() / least.Seconds(),
		"writes/certificate": float64(writes) / count, "MiB": memory,
	})
}

// floor is the time for one Secret create and one status patch a certificate, copied from a real one.
func floor(team *rig.Team, count int, secret *corev1.Secret, object *corev1.ConfigMap) time.Duration {
	putCertificates(team, count, "ECDSA")
	core := team.Client.CoreV1()
	status := rig.Must(json.Marshal(corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Labels: object.Labels, Annotations: object.Annotations}}))
	return until(team, "configmaps", count, readyCertificate, func() {
		each(team, count, func(i int) error {
			meta := metav1.ObjectMeta{Name: name(i), Labels: secret.Labels, Annotations: secret.Annotations}
			if _, err := core.Secrets(team.Namespace).Create(team.Context(), &corev1.Secret{ObjectMeta: meta, Type: secret.Type, Data: secret.Data}, metav1.CreateOptions{}); err != nil {
				return err
			}
			_, err := core.ConfigMaps(team.Namespace).Patch(team.Context(), name(i)+".certificate", types.MergePatchType, status, metav1.PatchOptions{})
			return err
		})
	})
}

func BenchmarkBesideUnrelatedSecrets(b *testing.B) {
	team := rig.New(b)
	each(team, 2000, func(i int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "unrelated-" + name(i)}, Data: rig.Data{"blob": make([]byte, 50_000)}}
		_, err := team.Client.CoreV1().Secrets(team.Namespace).Create(b.Context(), secret, metav1.CreateOptions{})
		return err
	})
	certlet := team.Run()
	putCertificates(team, 1, "ECDSA")
	team.Ready(name(0) + ".certificate")
	report(b, map[string]float64{"MiB": peakMiB(certlet.PID())})
	team.Check(team.Client.CoreV1().Secrets(team.Namespace).DeleteCollection(b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "!certlet.io/managed"}))
}

func BenchmarkTakeover(b *testing.B) {
	figures := map[string]float64{}
	for unit, signal := range map[string]syscall.Signal{"SIGTERM-s": syscall.SIGTERM, "SIGKILL-s": syscall.SIGKILL} {
		team := rig.New(b)
		leader := team.Run()
		leader.AwaitLog(`"Leading"`)
		leader.Start()
		figures[unit] = until(team, "configmaps", 1, readyCertificate, func() {
			team.Check(leader.Signal(signal))
			<-leader.Done()
			putCertificates(team, 1, "ECDSA")
		}).Seconds()
	}
	report(b, figures)
}
