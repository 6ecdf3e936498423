package objects

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Types of condition.
const (
	// Ready is always present.
	Ready = "Ready"
	// Issuing says why a new certificate or credential is due and not there yet.
	Issuing = "Issuing"
	// Degraded says what is short of ideal about an object that works.
	Degraded = "Degraded"
	// Served says whether the pods that mount a Certificate's Secret serve its present certificate. It is a Remark of the probes controller.
	Served = "Served"
	// SignsForPods says whether pods get their identities. It is a Remark of the identities controller, on the listener's Certificate.
	SignsForPods = "SignsForPods"
)

// RemarkTypes are the types of condition that come from a Remark.
var RemarkTypes = []string{Served, SignsForPods}

// Status is the content of the status annotation.
type Status struct {
	Conditions []metav1.Condition `json:"conditions"`
	// SpecHash is the hash of the spec that this status describes.
	SpecHash    string    `json:"specHash"`
	NotAfter    time.Time `json:"notAfter,omitzero"`
	RenewalTime time.Time `json:"renewalTime,omitzero"`
	// CRLExpiry is when the first of the object's CRLs lapses.
	CRLExpiry   time.Time `json:"crlExpiry,omitzero"`
	Certificate *Issuance `json:"certificate,omitempty"`
	// Instance is the --name of the certlet that wrote it.
	Instance string `json:"instance"`
	// NoLease means that the instance runs without leader election, so no Lease tells whether it is alive.
	NoLease bool `json:"noLease,omitempty"`
	// Schedule is the instance's --schedule: it runs at those times, and no others.
	Schedule string `json:"schedule,omitempty"`
}

// Issuance identifies a certificate, as the audit line does.
type Issuance struct {
	// Serial and Fingerprint, a SHA-256, are in hexadecimal.
	Serial      string   `json:"serial"`
	Fingerprint string   `json:"fingerprint"`
	Names       []string `json:"names"`
	Issuer      string   `json:"issuer"`
	Requester   string   `json:"requester"`
}

// String puts the names last, since an Event may be cut short.
func (i Issuance) String() string {
	return fmt.Sprintf("serial %s, SHA-256 %s, Issuer %s, asked for by %s, names %s",
		i.Serial, i.Fingerprint, i.Issuer, i.Requester, strings.Join(i.Names, " "))
}

// Condition returns the condition of this type, or nil.
func (s Status) Condition(conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(s.Conditions, conditionType)
}

// Problem returns the condition that most needs the user's attention, or nil.
func (s Status) Problem() *metav1.Condition {
	if ready := s.Condition(Ready); ready != nil && ready.Status != metav1.ConditionTrue {
		return ready
	}
	return cmp.Or(s.Condition(Issuing), s.Condition(Degraded))
}

// Status returns the stored status. It is output only, since anyone may erase
// or forge it: no controller may act on it.
func (o *Object) Status() Status {
	var status Status
	if o.status == "" || json.Unmarshal([]byte(o.status), &status) != nil {
		return Status{}
	}
	return status
}

// IsReady reports whether the status says that the object is Ready, and describes the present spec.
func (o *Object) IsReady() bool {
	status := o.Status()
	return status.SpecHash == o.SpecHash && meta.IsStatusConditionTrue(status.Conditions, Ready)
}
