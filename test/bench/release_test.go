package bench

import (
	"os"
	"slices"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

// baseline is the last release, or the program in $CERTLET_BENCH_BASELINE.
func baseline() (string, error) {
	if path := os.Getenv("CERTLET_BENCH_BASELINE"); path != "" {
		return path, nil
	}
	return rig.LastRelease()
}

// BenchmarkBesideLastRelease alternates between the two programs, since a machine's speed drifts by more than they differ.
func BenchmarkBesideLastRelease(b *testing.B) {
	const count, pairs = 1000, 7
	order := []bool{true, false}
	all := medianOf(pairs, func() []figure {
		slices.Reverse(order)
		costs, memory := map[bool]cost{}, map[bool]float64{}
		for _, isBaseline := range order {
			team := rig.New(b)
			if isBaseline {
				team.Binary = baseline
			}
			certlet, cost := coldStart(team, count)
			memory[isBaseline] = peakMiB(certlet.PID())
			certlet.Stop()
			costs[isBaseline] = cost
		}
		return []figure{
			{what: "A cold start with 1,000; the peer is the last release", unit: "s", certlet: costs[false].took, peer: costs[true].took},
			{what: "Controller CPU time beside the last release", unit: "s", certlet: costs[false].own, peer: costs[true].own},
			{what: "Peak memory beside the last release", unit: "MiB", certlet: memory[false], peer: memory[true]},
		}
	})
	for i := range all {
		all[i].gate = 1.2 * all[i].peer
		all[i].goal = all[i].peer
	}
	record(b, all...)
}
