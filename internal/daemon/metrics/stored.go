package metrics

import (
	"sync/atomic"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// Stored is a certificate under a key of a Secret or ConfigMap.
type Stored struct {
	Kind, Name, Key, Subject, Fingerprint string
	Expiry                                time.Time
}

var (
	storedExpiry = metrics.NewDesc("certlet_stored_certificate_expiry_timestamp_seconds",
		"When a certificate in a Secret or ConfigMap expires, unless an object keeps it current.",
		[]string{"kind", "name", "key", "subject", "fingerprint"}, nil, metrics.STABLE, "")
	storedOmitted = metrics.NewDesc("certlet_stored_certificates_omitted",
		"Stored certificates that are past the limit on series. They expire last.", nil, nil, metrics.STABLE, "")
	stored = newStoredCollector()
)

// TrackStored has certificates called on each scrape.
func TrackStored(certificates func() (_ []Stored, omitted int)) { stored.source.Store(&certificates) }

type storedCollector struct {
	metrics.BaseStableCollector
	source atomic.Pointer[func() ([]Stored, int)]
}

func newStoredCollector() *storedCollector {
	c := new(storedCollector)
	legacyregistry.CustomMustRegister(c)
	return c
}

func (c *storedCollector) DescribeWithStability(out chan<- *metrics.Desc) {
	out <- storedExpiry
	out <- storedOmitted
}

func (c *storedCollector) CollectWithStability(out chan<- metrics.Metric) {
	source := c.source.Load()
	if source == nil {
		return
	}
	all, omitted := (*source)()
	for _, s := range all {
		out <- metrics.NewLazyConstMetric(storedExpiry, metrics.GaugeValue, float64(s.Expiry.Unix()),
			s.Kind, s.Name, s.Key, s.Subject, s.Fingerprint)
	}
	out <- metrics.NewLazyConstMetric(storedOmitted, metrics.GaugeValue, float64(omitted))
}
