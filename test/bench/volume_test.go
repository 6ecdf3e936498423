package bench

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/rig"
)

// These run last, by the name of this file, since they leave the API server with much to hold.

func putUnrelated(team *rig.Team) {
	each(team, 2000, func(i int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "unrelated-" + name(i)}, Data: rig.Data{"blob": make([]byte, 50_000)}}
		_, err := team.Client.CoreV1().Secrets(team.Namespace).Create(team.Context(), secret, metav1.CreateOptions{})
		return err
	})
}

func BenchmarkTenThousand(b *testing.B) {
	const count = 10_000
	var last *rig.Replica
	all := median(func() []figure {
		team := rig.New(b)
		certlet, cost := coldStart(team, count)
		if writes := certlet.Settle(); writes > 2.1*count {
			b.Errorf("it made %d writes", writes)
		}
		memory := peakMiB(certlet.PID())
		certlet.Stop()
		last = certlet
		return []figure{
			{what: "10,000 certificates from a cold start", unit: "s", certlet: cost.took, floor: floor(b, count, team).Seconds()},
			{what: "Controller CPU time with 10,000", unit: "s", certlet: cost.own},
			{what: "Control plane CPU time with 10,000", unit: "s", certlet: cost.controlPlane},
			{what: "Peak memory with 10,000", unit: "MiB", certlet: memory, gate: 190, goal: 110},
		}
	})
	all[0].gate = 1.7 * all[0].floor
	all[0].goal = 1.1 * all[0].floor
	all[1].gate = all[2].certlet / 2
	record(b, all...)

	before := len(last.Requests())
	certlet := last.Start()
	certlet.AwaitLog(`"Leading"`)
	certlet.AwaitIdle("certificates", count)
	beyond := slices.DeleteFunc(certlet.Requests()[before:], func(r controlplane.Request) bool {
		return r.Resource == "leases" || r.Verb != "get" && !r.IsWrite()
	})
	if len(beyond) > 0 {
		b.Errorf("a restart made %d writes and GETs, such as %s", len(beyond), beyond[0])
	}
	certlet.Stop()
	record(b, figure{what: "Writes and GETs on a restart with 10,000, without the Lease", unit: "requests", certlet: float64(len(beyond))})
}

func BenchmarkBesideUnrelatedSecrets(b *testing.B) {
	team := rig.New(b)
	putUnrelated(team)
	certlet, _ := coldStart(team, 1)
	f := figure{what: "Memory beside 2,000 unrelated Secrets of 50 kB", unit: "MiB", certlet: peakMiB(certlet.PID()), gate: 47, goal: 40}
	own := figure{what: "Memory beside those Secrets, without the program's pages", unit: "MiB", certlet: ownMiB(certlet.PID())}
	if p := newPeer(b); p != nil {
		putUnrelated(p.team)
		p.startWithOne()
		f.peer, own.peer = peakMiB(p.process.PID()), ownMiB(p.process.PID())
	}
	record(b, f, own)
}
