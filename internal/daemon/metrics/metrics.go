// Package metrics declares certlet's own metrics. Their names and labels are public.
package metrics

import "github.com/prometheus/client_golang/prometheus"

// Metrics are those of one replica.
type Metrics struct {
	// Issued counts the certificates and tokens that were stored, or handed to a caller.
	Issued *prometheus.CounterVec
	// ACMERequests counts requests to ACME servers. The code is 0 if there was no answer.
	ACMERequests *prometheus.CounterVec
	// SigningRequests counts the requests of tenants and pods.
	SigningRequests *prometheus.CounterVec
	// KubeletRequests counts each new outcome of a kubelet's request for a serving certificate.
	KubeletRequests *prometheus.CounterVec
	// ServedExpiry is the soonest expiry that a handshake has shown, by the kind and name of a Certificate or a Pod.
	ServedExpiry *Times
	// IdentityRenewal is when a pod should have renewed the identity that it last got from this replica.
	IdentityRenewal *Times

	objects     *objectCollector
	stored      *storedCollector
	queues      *queueCollector
	revocations *revocationCollector
}

// New returns the metrics, after adding them to the registry.
func New(registry prometheus.Registerer) *Metrics {
	m := &Metrics{
		Issued: counter("certlet_issued_total",
			"Certificates and credentials issued.", "kind", "issuer"),
		ACMERequests: counter("certlet_acme_requests_total",
			"Requests to ACME servers, by status code; 0 is no answer.", "host", "code"),
		SigningRequests: counter("certlet_signing_requests_total",
			"Requests of other namespaces and of pods, by the reason of the refusal, or OK.", "operation", "reason"),
		KubeletRequests: counter("certlet_kubelet_requests_total",
			"Outcomes of kubelet serving requests: Approved, Pending with the check that failed, or Failed.", "outcome", "check"),
		ServedExpiry: newTimes("certlet_served_expiry_timestamp_seconds",
			"The soonest expiry that a Certificate's pods really serve, or that of an earlier identity which a pod goes on serving.",
			"kind", "name"),
		IdentityRenewal: newTimes("certlet_identity_renewal_timestamp_seconds",
			"When a pod should have renewed the identity that it last got from this replica.", "identity"),
		objects:     newObjectCollector(),
		stored:      newStoredCollector(),
		queues:      newQueueCollector(),
		revocations: newRevocationCollector(),
	}
	registry.MustRegister(m.Issued, m.ACMERequests, m.SigningRequests, m.KubeletRequests, m.objects, m.stored, m.queues, m.revocations)
	registry.MustRegister(m.ServedExpiry, m.IdentityRenewal)
	return m
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

// gauge returns one sample. A label that is not valid UTF-8 fails the scrape, and not the process.
func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	sample, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return sample
}
