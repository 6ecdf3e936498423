package metrics

import (
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// Object is how one of certlet's objects stands.
type Object struct {
	Kind, Name                 string
	Ready                      bool
	Expiry, Renewal, CRLExpiry time.Time
}

var (
	ready     = gauge("certlet_object_ready", "1 if the object is Ready for its current spec, and else 0.")
	expiry    = gauge("certlet_object_expiry_timestamp_seconds", "When the object's certificate, CA or credential expires.")
	renewal   = gauge("certlet_object_renewal_timestamp_seconds", "When it is due to be renewed.")
	crlExpiry = gauge("certlet_crl_expiry_timestamp_seconds", "When the first CRL of an Issuer or Bundle lapses.")
	tracked   = newCollector()
)

func gauge(name, help string) *metrics.Desc {
	return metrics.NewDesc(name, help, []string{"kind", "name"}, nil, metrics.STABLE, "")
}

// Track has objects called on each scrape, so that a deleted object leaves no series behind.
func Track(objects func() []Object) {
	tracked.mu.Lock()
	defer tracked.mu.Unlock()
	tracked.sources = append(tracked.sources, objects)
}

type collector struct {
	metrics.BaseStableCollector
	mu      sync.Mutex
	sources []func() []Object
}

func newCollector() *collector {
	c := new(collector)
	legacyregistry.CustomMustRegister(c)
	return c
}

func (c *collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{ready, expiry, renewal, crlExpiry} {
		out <- desc
	}
}

func (c *collector) CollectWithStability(out chan<- metrics.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, objects := range c.sources {
		for _, obj := range objects() {
			emit := func(desc *metrics.Desc, value int64) {
				out <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), obj.Kind, obj.Name)
			}
			if obj.Ready {
				emit(ready, 1)
			} else {
				emit(ready, 0)
			}
			for desc, at := range map[*metrics.Desc]time.Time{expiry: obj.Expiry, renewal: obj.Renewal, crlExpiry: obj.CRLExpiry} {
				if !at.IsZero() {
					emit(desc, at.Unix())
				}
			}
		}
	}
}
