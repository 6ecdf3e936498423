package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Object is the state of one of certlet's objects.
type Object struct {
	Kind, Name                 string
	Ready                      bool
	Expiry, Renewal, CRLExpiry time.Time
}

// TrackObjects has list called on each scrape.
func (m *Metrics) TrackObjects(list func() []Object) { m.objects.lists.add(list) }

type objectCollector struct {
	ready, expiry, renewal, crlExpiry *prometheus.Desc

	lists tracked[func() []Object]
}

func newObjectCollector() *objectCollector {
	labels := []string{"kind", "name"}
	describe := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, labels, nil) }
	return &objectCollector{
		ready:     describe("certlet_object_ready", "1 if the object is Ready for its current spec, and else 0."),
		expiry:    describe("certlet_object_expiry_timestamp_seconds", "When the object's certificate, CA or credential expires."),
		renewal:   describe("certlet_object_renewal_timestamp_seconds", "When it is due to be renewed."),
		crlExpiry: describe("certlet_crl_expiry_timestamp_seconds", "When the first CRL of an Issuer or Bundle lapses."),
	}
}

func (c *objectCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.ready, c.expiry, c.renewal, c.crlExpiry} {
		out <- desc
	}
}

func (c *objectCollector) Collect(out chan<- prometheus.Metric) {
	for _, list := range c.lists.all() {
		for _, obj := range list() {
			c.collect(out, obj)
		}
	}
}

func (c *objectCollector) collect(out chan<- prometheus.Metric, obj Object) {
	var ready float64
	if obj.Ready {
		ready = 1
	}
	out <- gauge(c.ready, ready, obj.Kind, obj.Name)

	for desc, at := range map[*prometheus.Desc]time.Time{c.expiry: obj.Expiry, c.renewal: obj.Renewal, c.crlExpiry: obj.CRLExpiry} {
		if !at.IsZero() {
			out <- gauge(desc, float64(at.Unix()), obj.Kind, obj.Name)
		}
	}
}
