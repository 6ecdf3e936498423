package probes

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/served"
)

// maxNamed is how many pods a message names.
const maxNamed = 5

// report publishes the verdicts on the ready pods.
func (c *controller) report(secret *corev1.Secret, s *survey, targets []target) {
	byState := map[state][]verdict{}
	findings := map[pods.Workload]served.Finding{}
	var soonest time.Time
	for _, t := range targets {
		if !t.ready {
			continue
		}
		v := s.judge(t)
		byState[v.state] = append(byState[v.state], v)
		soonest = dates.Earliest(soonest, v.expiry)
		if v.text != "" && !findings[t.workload].Stale {
			findings[t.workload] = served.Finding{Stale: v.state == stale, Text: v.text}
		}
	}

	c.env.Served.Set(secret.Name, secret.Data[corev1.TLSCertKey], findings)
	c.setExpiry(secret.Name, expiry{certificate: s.certificate.Name, at: soonest})
	remark, found := conditionOf(byState)
	if !found {
		c.env.Objects.RemoveRemark(s.certificate, objects.Served)
		return
	}
	remark.Fingerprint = pki.Fingerprint(s.present)
	c.env.Objects.SetRemark(s.certificate, remark)
}

func (c *controller) setExpiry(secret string, e expiry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expiries[secret] = e
	if e.at.IsZero() {
		delete(c.expiries, secret)
	}
}

// conditionOf returns the condition Served. It returns false if no Service leads to any ready pod.
func conditionOf(byState map[state][]verdict) (objects.Remark, bool) {
	condition := func(status metav1.ConditionStatus, reason, message string) (objects.Remark, bool) {
		return objects.Remark{Type: objects.Served, Status: status, Reason: reason, Message: message}, true
	}
	switch {
	case len(byState[stale]) > 0:
		return condition(metav1.ConditionFalse, "Stale", list(byState[stale])+". Reload or restart the program, or annotate the workload with "+
			names.RestartAnnotation+": if-stale. certlet looks again in an hour, and when a container restarts")
	case len(byState[waiting]) > 0:
		return condition(metav1.ConditionUnknown, "Waiting", "the pods still have time to load the certificate")
	case len(byState[unreachable]) > 0:
		return condition(metav1.ConditionUnknown, "Unreachable", list(byState[unreachable]))
	case len(byState[otherCertificate]) > 0:
		return condition(metav1.ConditionUnknown, "OtherCertificate", list(byState[otherCertificate]))
	case len(byState[noTLS]) > 0:
		return condition(metav1.ConditionUnknown, "NoTLS", list(byState[noTLS]))
	case len(byState[current]) > 0:
		return condition(metav1.ConditionTrue, "Served", "every ready pod serves the present certificate")
	}
	return objects.Remark{}, false
}

// list joins the texts of the verdicts, with the soonest expiry first.
func list(verdicts []verdict) string {
	slices.SortStableFunc(verdicts, func(a, b verdict) int { return a.expiry.Compare(b.expiry) })
	var texts []string
	for _, v := range verdicts[:min(len(verdicts), maxNamed)] {
		texts = append(texts, v.text)
	}
	if more := len(verdicts) - maxNamed; more > 0 {
		texts = append(texts, fmt.Sprintf("Other pods in the same state: %d", more))
	}
	return strings.Join(texts, ". ")
}

func isForServers(cert *x509.Certificate) bool {
	anyUsage := len(cert.ExtKeyUsage) == 0 || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny)
	return anyUsage || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
}
