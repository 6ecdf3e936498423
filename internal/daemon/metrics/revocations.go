package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
)

// Revocation is a request of certlet revoke that has failed so far. Refused means that certlet will not try again.
type Revocation struct {
	Issuer  string
	Refused bool
}

// TrackRevocations has list called on each scrape.
func (m *Metrics) TrackRevocations(list func() []Revocation) { m.revocations.lists.add(list) }

type revocationCollector struct {
	unsettled *prometheus.Desc
	lists     tracked[func() []Revocation]
}

func newRevocationCollector() *revocationCollector {
	return &revocationCollector{unsettled: prometheus.NewDesc("certlet_unsettled_revocations",
		"Revocations that a CA has yet to take (pending), or has refused.", []string{"issuer", "state"}, nil)}
}

func (c *revocationCollector) Describe(out chan<- *prometheus.Desc) { out <- c.unsettled }

func (c *revocationCollector) Collect(out chan<- prometheus.Metric) {
	counts := map[Revocation]float64{}
	for _, list := range c.lists.all() {
		for _, revocation := range list() {
			counts[revocation]++
		}
	}
	for revocation, count := range counts {
		state := "pending"
		if revocation.Refused {
			state = "refused"
		}
		out <- gauge(c.unsettled, count, revocation.Issuer, state)
	}
}
