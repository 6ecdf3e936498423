package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

// BenchmarkPolicy takes the best of several runs in turn, since a single one varies by more than the target allows.
func BenchmarkPolicy(b *testing.B) {
	const count, pairs = 1000, 5
	var rules strings.Builder
	for i := range 99 {
		fmt.Fprintf(&rules, "- dnsNames: ['**.team-%d.example.test']\n", i)
	}
	rules.WriteString("- dnsNames: ['*.example.test']\n")

	run := func(annotation string) float64 {
		team := rig.New(b)
		certlet := team.Run()
		team.Put(name(count)+".certificate", spec(count, "ECDSA"))
		team.Ready(name(count) + ".certificate")
		certlet.Stop()
		team.Annotate("certlet-ca", annotation, rules.String())
		putCertificates(team, count, "ECDSA")
		took := until(team, "configmaps", count, readyCertificate, func() { certlet = certlet.Launch() })
		certlet.Stop()
		return took.Seconds()
	}
	var without, with []float64
	for range pairs {
		without, with = append(without, run("example.test/unread")), append(with, run("certlet.io/policy"))
	}
	record(b, figure{what: "1,000 certificates by the last of a policy's 100 rules; the floor has no policy", unit: "s",
		certlet: slices.Min(with), floor: slices.Min(without), limit: 1.05 * slices.Min(without)})
}
