// Package metrics declares certlet's own metrics. Their names and labels are public.
package metrics

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	// Issued counts certificates and tokens that were stored.
	Issued = counter("certlet_issued_total", "Certificates and credentials issued.", "kind", "issuer")
	// ACMERequests counts requests to ACME servers. The code is 0 if there was no answer.
	ACMERequests = counter("certlet_acme_requests_total", "Requests to ACME servers, by status code; 0 is no answer.", "host", "code")
	// SigningRequests counts what tenants and pods asked.
	SigningRequests = counter("certlet_signing_requests_total",
		"Requests of other namespaces and of pods, by the reason of the refusal, or OK.",
		"operation", "reason")
	// KubeletRequests counts each new outcome of a request for a serving certificate.
	KubeletRequests = counter("certlet_kubelet_requests_total",
		"Outcomes of kubelet serving requests: Approved, Pending with the check that failed, or Failed.", "outcome", "check")
)

func counter(name, help string, labels ...string) *metrics.CounterVec {
	c := metrics.NewCounterVec(&metrics.CounterOpts{Name: name, Help: help, StabilityLevel: metrics.STABLE}, labels)
	legacyregistry.MustRegister(c)
	return c
}
