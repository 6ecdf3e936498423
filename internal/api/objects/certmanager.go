package objects

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/pkg/controllers"
)

// CertManagerKinds are the kinds that --cert-manager-compat also reads from cert-manager's resources.
var CertManagerKinds = []Kind{Issuer, Certificate}

// servedBy is a condition that cert-manager leaves alone, so that certlet always has a managed field with a time.
const servedBy = "ServedByCertlet"

// Resource returns cert-manager's resource for the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: certmanager.Group, Version: "v1", Resource: k.plural()}
}

// resource is the part of cert-manager's objects that certlet reads and writes.
type resource struct {
	Kind              string `json:"kind,omitempty"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            resourceStatus  `json:"status"`
}

type resourceStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
	*Dates
}

// Dates are the dates in a Certificate's status. An Issuer's status has no place for them.
type Dates struct {
	NotAfter    metav1.Time `json:"notAfter"`
	RenewalTime metav1.Time `json:"renewalTime"`
}

// FromCertManager reads one of cert-manager's Issuers or Certificates.
func FromCertManager(u *unstructured.Unstructured) *Object {
	r, text, err := readResource(u)
	obj := parse(r.ObjectMeta, ID{ParseKind(u.GetKind()), u.GetName()}, text, err, nil)
	obj.CertManagers = true
	obj.ManagedFields = nil
	obj.Served = meta.FindStatusCondition(r.Status.Conditions, servedBy) != nil
	if obj.Served && contested(r) {
		obj.Contested = leftToCertManager(obj)
	}

	// What was read from JSON can be written as JSON.
	stored, _ := json.Marshal(r.status(obj.SpecHash))
	obj.status = string(stored)
	return obj
}

// readResource returns a resource, and its spec as certlet spells it. Beside an error it returns as much as it could read.
func readResource(u *unstructured.Unstructured) (r resource, specText string, _ error) {
	data, err := u.MarshalJSON()
	if err != nil {
		return r, "", err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, "", err
	}

	var spec yaml.Node
	if err := yaml.Unmarshal(r.Spec, &spec); err != nil {
		return r, "", err
	}
	if len(spec.Content) == 0 {
		return r, "", nil
	}
	specText, _, err = certmanager.Spec(documents.Node{Node: spec.Content[0]})
	return r, specText, err
}

// status returns the resource's status in certlet's form. It has the hash only if certlet wrote it for the present generation.
func (r resource) status(specHash string) Status {
	var status Status
	for _, c := range r.Status.Conditions {
		switch {
		case c.Type != servedBy:
			c.ObservedGeneration = 0
			status.Conditions = append(status.Conditions, c)
		case c.ObservedGeneration == r.Generation:
			status.SpecHash = specHash
		}
	}
	if r.Status.Dates != nil {
		status.NotAfter = r.Status.NotAfter.UTC()
		status.RenewalTime = r.Status.RenewalTime.UTC()
	}
	return status
}

// contested reports whether cert-manager has written the status since certlet did.
func contested(r resource) bool {
	ours := slices.IndexFunc(r.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == names.FieldManager && e.Subresource == "status"
	})
	if ours < 0 {
		return false
	}

	ourTime := r.ManagedFields[ours].Time
	return slices.ContainsFunc(r.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		if !strings.HasPrefix(e.Manager, "cert-manager") || e.Subresource != "status" || e.FieldsV1 == nil {
			return false
		}
		if ourTime.Equal(e.Time) {
			// Times are in whole seconds. Within a second, whoever owns a message wrote last, since certlet rewrites every message.
			return bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:message"`))
		}
		return ourTime.Before(e.Time)
	})
}

func leftToCertManager(obj *Object) error {
	return controllers.Problemf("ServedByCertManager", "cert-manager has written the status of %s since certlet did, "+
		"so certlet leaves it alone. Once no cert-manager serves this namespace, hand it back: "+
		`kubectl patch -n %s %s %s --subresource=status --type=merge -p '{"status":{"conditions":null}}'`,
		obj.ID, obj.Namespace, obj.ID.Kind.Resource().GroupResource(), obj.Name)
}

func (s *Store) patchResource(ctx context.Context, obj *Object, status Status) error {
	served := metav1.Condition{
		Type:               servedBy,
		Status:             metav1.ConditionTrue,
		Reason:             "CertManagerCompat",
		Message:            "certlet serves this object",
		LastTransitionTime: metav1.NewTime(s.clock.Now()),
	}
	change := resource{ObjectMeta: metav1.ObjectMeta{ResourceVersion: obj.ResourceVersion}}
	for _, c := range append(slices.Clone(status.Conditions), served) {
		c.ObservedGeneration = obj.Generation
		change.Status.Conditions = append(change.Status.Conditions, c)
	}
	if obj.ID.Kind == Certificate {
		change.Status.Dates = &Dates{NotAfter: metav1.NewTime(status.NotAfter), RenewalTime: metav1.NewTime(status.RenewalTime)}
	}

	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	patched, err := s.dynamic.Resource(obj.ID.Kind.Resource()).Namespace(obj.Namespace).Patch(ctx, obj.Name,
		types.MergePatchType, body, metav1.PatchOptions{FieldManager: names.FieldManager}, "status")
	if err != nil {
		return err
	}
	s.certManagers[obj.ID.Kind].Wrote(FromCertManager(patched))
	return nil
}
