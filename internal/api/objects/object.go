// Package objects reads certlet's objects from the ConfigMaps that carry them,
// or from cert-manager's resources, and writes their status.
package objects

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// Object is one of certlet's objects. Its metadata is its ConfigMap's.
type Object struct {
	metav1.ObjectMeta
	ID       ID
	SpecHash string

	// Exactly one of these is set.
	Invalid     error
	Issuer      *spec.Issuer
	Certificate *spec.Certificate
	Bundle      *spec.Bundle
	Kubeconfig  *spec.Kubeconfig

	// CertManagers means that it is one of cert-manager's resources, and not a ConfigMap.
	CertManagers bool
	// Served means that such a resource has a status from certlet.
	Served bool
	// Contested is the Problem to report if cert-manager has written the resource's status after certlet did.
	Contested error

	// DerivedFrom is the Kind/name of the object's Parent, if certlet made the object for one.
	DerivedFrom string
	// ParentLabels are the Parent's labels, as JSON.
	ParentLabels string
	// ParentSolver is the Parent's spec.SolverOverride as JSON, or empty.
	ParentSolver string
	status       string
	// annotated means that the object's name comes from an annotation, and not from the ConfigMap's name.
	annotated bool
}

// FromConfigMap reads the object in a ConfigMap that has the kind label.
func FromConfigMap(cm *corev1.ConfigMap) *Object { return reread(cm, nil) }

// reread is FromConfigMap for an object of which an earlier version may be known.
func reread(cm *corev1.ConfigMap, known *Object) *Object {
	kind := ParseKind(cm.Labels[names.KindLabel])
	// A key is in either Data or BinaryData. kubectl puts a UTF-16 file in BinaryData.
	text := cm.Data[names.SpecKey] + string(cm.BinaryData[names.SpecKey])
	name, annotated, err := nameOf(cm.ObjectMeta, kind)
	if kind == Unknown {
		err = fmt.Errorf("the label %s is %q; it must be one of %v", names.KindLabel, cm.Labels[names.KindLabel], Kinds)
	}

	obj := parse(cm.ObjectMeta, ID{kind, name}, text, err, known)
	obj.DerivedFrom = cm.Annotations[names.DerivedFromAnnotation]
	obj.ParentLabels = cm.Annotations[names.ParentLabelsAnnotation]
	obj.ParentSolver = cm.Annotations[names.ParentSolverAnnotation]
	obj.status = cm.Annotations[names.StatusAnnotation]
	obj.annotated = annotated
	return obj
}

// parse reads a spec, unless there is already an error.
func parse(meta metav1.ObjectMeta, id ID, text string, err error, known *Object) *Object {
	obj := &Object{ObjectMeta: meta, ID: id, SpecHash: names.Hash([]byte(text))}
	obj.Annotations = nil
	if err == nil {
		err = obj.parseSpec(text, known)
	}
	if err != nil {
		obj.Invalid = controllers.Problemf("InvalidSpec", "%v", err)
	}
	if metav1.HasAnnotation(meta, names.PolicyAnnotation) && obj.Invalid == nil {
		obj = &Object{ObjectMeta: obj.ObjectMeta, ID: id, SpecHash: obj.SpecHash, Invalid: misplacedPolicy(obj)}
	}
	return obj
}

// misplacedPolicy is the Problem for an object that has a policy. Whoever put it there relies on a guard that would not hold.
func misplacedPolicy(obj *Object) error {
	place := "the Secret or ServiceAccount that an Issuer signs or logs in with"
	if obj.Issuer != nil && len(obj.Issuer.Credentials().Sources()) > 0 {
		place = obj.Issuer.Credentials().Sources()[0]
	} else if obj.Certificate != nil && obj.Certificate.IsCA {
		place = "Secret/" + obj.Certificate.SecretName
	}
	return controllers.Problemf("InvalidPolicy", "the annotation %s has no effect on %s, since whoever may edit that could remove it; "+
		"move it to %s", names.PolicyAnnotation, obj.ID, place)
}

// parseSpec sets the spec of the object's kind. known is an earlier version of the object, or nil.
func (o *Object) parseSpec(text string, known *Object) error {
	if o.ID.Kind == Certificate && known != nil && known.Certificate != nil && known.SpecHash == o.SpecHash {
		// Most changes are to the status, and leave the spec as it was.
		o.Certificate = known.Certificate
		return nil
	}
	err := o.setSpec(text)
	if err != nil && o.ID.Kind == Kubeconfig {
		return fmt.Errorf("%w. Any permissions that it had stay until this is fixed", err)
	}
	return err
}

func (o *Object) setSpec(text string) (err error) {
	switch o.ID.Kind {
	case Issuer:
		o.Issuer, err = spec.ParseIssuer(text)
	case Certificate:
		o.Certificate, err = spec.ParseCertificate(text)
	case Bundle:
		o.Bundle, err = spec.ParseBundle(text)
	case Kubeconfig:
		o.Kubeconfig, err = spec.ParseKubeconfig(text)
	}
	return err
}

// CheckSpec returns what is wrong with a spec of this kind. Unlike Object.Invalid, the error still wraps any spec.FieldError.
func CheckSpec(kind Kind, text string) error {
	obj := Object{ID: ID{Kind: kind}}
	return obj.setSpec(text)
}

// Ref identifies the object to a Recorder.
func (o *Object) Ref() corev1.ObjectReference {
	if o.CertManagers {
		return controllers.Ref(o.ID.Kind.Resource().GroupVersion().String(), string(o.ID.Kind), o)
	}
	return controllers.Ref("v1", "ConfigMap", o)
}

// SelectorLabels returns the labels that an ACME solver's selector sees.
func (o *Object) SelectorLabels() map[string]string {
	var inherited map[string]string
	// If the annotation is not valid JSON, no labels are inherited.
	_ = json.Unmarshal([]byte(o.ParentLabels), &inherited)
	all := labels.Merge(inherited, o.Labels)
	delete(all, names.ReadyLabel)
	return all
}

// SolverOverride returns how the object's Parent wants HTTP-01 challenges to be routed.
func (o *Object) SolverOverride() (override spec.SolverOverride) {
	// If the annotation is not valid JSON, nothing is overridden.
	_ = json.Unmarshal([]byte(o.ParentSolver), &override)
	return override
}

// Issuers returns the names of the Issuers that the object uses.
func (o *Object) Issuers() []string {
	var issuers []string
	switch {
	case o.Certificate != nil:
		issuers = append(issuers, o.Certificate.IssuerRef.Name)
		if fallback := o.Certificate.FallbackIssuerRef; fallback != nil {
			issuers = append(issuers, fallback.Name)
		}
	case o.Kubeconfig != nil && o.Kubeconfig.ClientCertificate != nil:
		issuers = append(issuers, o.Kubeconfig.ClientCertificate.IssuerRef.Name)
	case o.Bundle != nil:
		for _, source := range o.Bundle.Sources {
			if source.Issuer != "" {
				issuers = append(issuers, source.Issuer)
			}
		}
	}
	return issuers
}

// OwnerReference makes something a dependent of ref. It does not block the
// owner's deletion, which would take a permission that admin cannot grant.
func OwnerReference(ref corev1.ObjectReference) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID, Controller: new(true)}
}

// Older orders objects by age, which settles which of two objects keeps something that both want.
func Older(a, b *Object) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}
