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

// CertManagerKinds are those that --cert-manager-compat also reads from cert-manager's resources.
var CertManagerKinds = []Kind{Issuer, Certificate}

// servedBy is a condition that cert-manager leaves alone, so that certlet always has a managed field with a time.
const servedBy = "ServedByCertlet"

// Resource is cert-manager's for the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: certmanager.Group, Version: "v1", Resource: strings.ToLower(string(k)) + "s"}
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

// Dates are those in a Certificate's status. An Issuer's has no place for them.
type Dates struct {
	NotAfter    metav1.Time `json:"notAfter"`
	RenewalTime metav1.Time `json:"renewalTime"`
}

// FromCertManager reads one of cert-manager's Issuers or Certificates.
func FromCertManager(u *unstructured.Unstructured) *Object {
	var r resource
	var spec yaml.Node
	var text string
	data, err := u.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil {
		err = yaml.Unmarshal(r.Spec, &spec)
	}
	if err == nil && len(spec.Content) > 0 {
		text, _, err = certmanager.Spec(documents.Node{Node: spec.Content[0]})
	}
	obj := parse(r.ObjectMeta, ID{ParseKind(u.GetKind()), u.GetName()}, text, err, nil)
	if obj.CertManagers, obj.ManagedFields = true, nil; contested(r) {
		obj.Contested = leftToCertManager(obj)
	}

	obj.Served = meta.FindStatusCondition(r.Status.Conditions, servedBy) != nil
	status := Status{}
	for _, c := range r.Status.Conditions {
		if c.Type == servedBy && c.ObservedGeneration == r.Generation {
			status.SpecHash = obj.SpecHash
		} else if c.ObservedGeneration = 0; c.Type != servedBy {
			status.Conditions = append(status.Conditions, c)
		}
	}
	if r.Status.Dates != nil {
		status.NotAfter, status.RenewalTime = r.Status.NotAfter.UTC(), r.Status.RenewalTime.UTC()
	}
	// What was read from JSON can be written as JSON.
	stored, _ := json.Marshal(status)
	obj.status = string(stored)
	return obj
}

// contested reports whether cert-manager has written the status since certlet did.
func contested(r resource) bool {
	ours := slices.IndexFunc(r.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == names.FieldManager && e.Subresource == "status"
	})
	if ours < 0 || meta.FindStatusCondition(r.Status.Conditions, servedBy) == nil {
		return false
	}
	return slices.ContainsFunc(r.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		if !strings.HasPrefix(e.Manager, "cert-manager") || e.Subresource != "status" || e.FieldsV1 == nil {
			return false
		}
		// Times are in seconds. Within one, whoever owns a message wrote last, since certlet rewrites them all.
		mine := r.ManagedFields[ours].Time
		return mine.Before(e.Time) || mine.Equal(e.Time) && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:message"`))
	})
}

func leftToCertManager(obj *Object) error {
	return controllers.Problemf("ServedByCertManager", "cert-manager has written the status of %s since certlet did, "+
		"so certlet leaves it alone. Once no cert-manager serves this namespace, hand it back: "+
		`kubectl patch -n %s %s %s --subresource=status --type=merge -p '{"status":{"conditions":null}}'`,
		obj.ID, obj.Namespace, obj.ID.Kind.Resource().GroupResource(), obj.Name)
}

func (s *Store) patchResource(ctx context.Context, obj *Object, status Status) error {
	change := resource{ObjectMeta: metav1.ObjectMeta{ResourceVersion: obj.ResourceVersion}}
	for _, c := range append(slices.Clone(status.Conditions), metav1.Condition{
		Type: servedBy, Status: metav1.ConditionTrue, Reason: "CertManagerCompat", Message: "certlet serves this object",
		LastTransitionTime: metav1.NewTime(s.clock.Now()),
	}) {
		c.ObservedGeneration = obj.Generation
		change.Status.Conditions = append(change.Status.Conditions, c)
	}
	if obj.ID.Kind == Certificate {
		change.Status.Dates = &Dates{metav1.NewTime(status.NotAfter), metav1.NewTime(status.RenewalTime)}
	}
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	patched, err := s.dynamic.Resource(obj.ID.Kind.Resource()).Namespace(obj.Namespace).Patch(ctx, obj.Name,
		types.MergePatchType, body, metav1.PatchOptions{FieldManager: names.FieldManager}, "status")
	if err == nil {
		s.certManagers[obj.ID.Kind].Wrote(FromCertManager(patched))
	}
	return err
}
