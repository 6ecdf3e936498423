package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Stored is a certificate under a key of a Secret or ConfigMap.
type Stored struct {
	Kind, Name, Key, Subject, Fingerprint string
	Expiry                                time.Time
}

// ListStored returns the certificates that get a series, and how many more are past the limit on series.
type ListStored func() (listed []Stored, omitted int)

// TrackStored has list called on each scrape. Only one controller may call it.
func (m *Metrics) TrackStored(list ListStored) { m.stored.lists.add(list) }

type storedCollector struct {
	expiry, omitted *prometheus.Desc
	lists           tracked[ListStored]
}

func newStoredCollector() *storedCollector {
	return &storedCollector{
		expiry: prometheus.NewDesc("certlet_stored_certificate_expiry_timestamp_seconds",
			"When a certificate in a Secret or ConfigMap expires, unless an object keeps it current.",
			[]string{"kind", "name", "key", "subject", "fingerprint"}, nil),
		omitted: prometheus.NewDesc("certlet_stored_certificates_omitted",
			"Stored certificates that are past the limit on series. They expire last.", nil, nil),
	}
}

func (c *storedCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.expiry
	out <- c.omitted
}

func (c *storedCollector) Collect(out chan<- prometheus.Metric) {
	for _, list := range c.lists.all() {
		listed, omitted := list()
		for _, s := range listed {
			out <- gauge(c.expiry, float64(s.Expiry.Unix()), s.Kind, s.Name, s.Key, s.Subject, s.Fingerprint)
		}
		out <- gauge(c.omitted, float64(omitted))
	}
}
