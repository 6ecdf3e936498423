package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// Entry is the state of one object, as certlet status reports it. Its JSON is a public interface.
type Entry struct {
	Kind        string             `json:"kind"`
	Name        string             `json:"name"`
	Ready       bool               `json:"ready"`
	Reason      string             `json:"reason"`
	Message     string             `json:"message"`
	Issuers     []string           `json:"issuers,omitempty"`
	NotAfter    time.Time          `json:"notAfter,omitzero"`
	RenewalTime time.Time          `json:"renewalTime,omitzero"`
	Conditions  []metav1.Condition `json:"conditions,omitempty"`
	Certificate *objects.Issuance  `json:"certificate,omitempty"`
	// Target is the Secret or ConfigMap that the object writes or signs with, such as Secret/web-tls.
	Target string `json:"target,omitempty"`
	// UsedBy are the workloads and Ingresses that use Target. It is filled in only for what was asked about by name.
	UsedBy []string `json:"usedBy,omitempty"`
	// Stored is set if the entry describes a certificate that --all found in a Secret or ConfigMap, and not an object.
	Stored *Stored `json:"stored,omitempty"`
	// Policies is filled in only for an Issuer that was asked about by name, and for a user who may list Secrets.
	Policies []Policy `json:"policies,omitempty"`
	// Tenants is filled in only for an Issuer that was asked about by name.
	Tenants []Tenant `json:"tenants,omitempty"`
	// DependsOn is filled in only for an object that was asked about by name.
	DependsOn []Entry `json:"dependsOn,omitempty"`
}

func (e *Entry) setReady(reason, message string) {
	e.Ready = true
	e.Reason = reason
	e.Message = message
}

func (e *Entry) setNotReady(reason, message string) {
	e.Ready = false
	e.Reason = reason
	e.Message = message
}

// FromStatus describes an object by its status. It does not trust a status that was written for another spec, or whose
// expiry date has passed.
func FromStatus(obj *objects.Object, now time.Time) Entry {
	status := obj.Status()
	ready := status.Condition(objects.Ready)

	e := Entry{Kind: string(obj.ID.Kind), Name: obj.ID.Name, Issuers: obj.Issuers(), Target: targetOf(obj)}
	switch {
	case obj.Contested != nil:
		e.setNotReady("ServedByCertManager", obj.Contested.Error())
	case obj.Invalid != nil:
		e.setNotReady("InvalidSpec", obj.Invalid.Error())
	case ready == nil || status.SpecHash != obj.SpecHash:
		e.setNotReady("Unprocessed", fmt.Sprintf(
			"no certlet has reported on this spec yet; if this lasts, see that one runs the %s controller", obj.ID.Kind.Controller()))
	case !status.NotAfter.IsZero() && now.After(status.NotAfter):
		e.setNotReady("Expired", "it has expired, and no certlet has noticed; see that one is running")
		e.NotAfter = status.NotAfter
	default:
		shown := cmp.Or(status.Problem(), ready)
		e.Ready = obj.IsReady()
		e.Reason = shown.Reason
		e.Message = shown.Message
		e.Conditions = status.Conditions
		e.NotAfter = status.NotAfter
		e.RenewalTime = status.RenewalTime
		e.Certificate = status.Certificate
	}
	return e
}

// targetOf returns the Target of an object's Entry.
func targetOf(obj *objects.Object) string {
	if obj.Bundle != nil && obj.Bundle.Target.ConfigMap != nil {
		return "ConfigMap/" + obj.Bundle.Target.ConfigMap.Name
	}
	if secret := obj.SecretName(); secret != "" {
		return "Secret/" + secret
	}
	return ""
}

// Summary is the entry in one line.
func (e Entry) Summary() string {
	state := "ready"
	if !e.Ready {
		state = "not ready"
	}
	if e.Reason != objects.Ready {
		state += " (" + e.Reason + ")"
	}
	return diag.Plain(fmt.Sprintf("%s/%s is %s: %s", e.Kind, e.Name, state, e.explanation()))
}

// explanation is the Message. If a policy refuses to renew a certificate that works, it first says how long that will last.
func (e Entry) explanation() string {
	if !e.Ready || e.Kind != string(objects.Certificate) || e.NotAfter.IsZero() || !policy.IsRefusal(e.Reason) {
		return e.Message
	}
	valid := "it is valid until " + dates.Format(e.NotAfter)
	if meta.IsStatusConditionTrue(e.Conditions, objects.Issuing) {
		return valid + ", but cannot be renewed: " + e.Message
	}
	// The message of the condition Degraded says itself that there will be no renewal.
	return valid + "; " + e.Message
}

// Tree is the entry as text, with the entries that it depends on indented below it.
func (e Entry) Tree(now time.Time) string {
	text := e.Summary() + "\n"
	if !e.RenewalTime.IsZero() {
		text += "  renewal: " + dates.Format(e.RenewalTime) + " (" + until(e.RenewalTime, now) + ")\n"
	}
	if e.Certificate != nil {
		text += "  certificate: " + diag.Plain(e.Certificate.String()) + "\n"
	}
	if len(e.UsedBy) > 0 {
		text += "  used by: " + strings.Join(e.UsedBy, ", ") + "\n"
	}
	text += describePolicies(e.Policies)
	text += describeTenants(e.Tenants)
	for _, below := range e.DependsOn {
		for line := range strings.Lines(below.Tree(now)) {
			text += "  " + line
		}
	}
	return text
}

// FirstNotReady returns the summary of the first entry that is not Ready, or "" if all are.
func FirstNotReady(entries []Entry) string {
	for _, entry := range entries {
		if !entry.Ready {
			return entry.Summary()
		}
	}
	return ""
}
