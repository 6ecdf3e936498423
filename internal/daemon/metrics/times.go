package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Times is a gauge of times, whose series come from the tables of controllers at each scrape.
type Times struct {
	desc  *prometheus.Desc
	lists tracked[func() []Time]
}

// Time is one series of Times. Labels has a value for each label of the gauge.
type Time struct {
	Labels []string
	At     time.Time
}

func newTimes(name, help string, labels ...string) *Times {
	return &Times{desc: prometheus.NewDesc(name, help, labels, nil)}
}

// Track has list called on each scrape, after any that were added before.
func (t *Times) Track(list func() []Time) { t.lists.add(list) }

// Describe implements prometheus.Collector.
func (t *Times) Describe(out chan<- *prometheus.Desc) { out <- t.desc }

// Collect implements prometheus.Collector.
func (t *Times) Collect(out chan<- prometheus.Metric) {
	for _, list := range t.lists.all() {
		for _, series := range list() {
			out <- gauge(t.desc, float64(series.At.Unix()), series.Labels...)
		}
	}
}
