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

	// CertManagers means that it is one of cert-manager's resources, and no ConfigMap.
	CertManagers bool
	// Served means that such a resource has a status from certlet.
	Served bool
	// Contested is set if cert-manager has written it since, and says so.
	Contested error

	// DerivedFrom is the Kind/name of what it stands for, if certlet wrote it.
	DerivedFrom string
	// ParentLabels are that object's, as JSON.
	ParentLabels string
	status       string
	// annotated means that its name is that of the annotation.
	annotated bool
}

// FromConfigMap reads the object in a ConfigMap that has the kind label.
func FromConfigMap(cm *corev1.ConfigMap) *Object { return reread(cm, nil) }

// reread is FromConfigMap for an object of which an earlier version may be known.
func reread(cm *corev1.ConfigMap, known *Object) *Object {
	// A key is in one or the other. kubectl puts a UTF-16 file in the second.
	kind, text := ParseKind(cm.Labels[names.KindLabel]), cm.Data[names.SpecKey]+string(cm.BinaryData[names.SpecKey])
	name, annotated, err := nameOf(cm.ObjectMeta, kind)
	if kind == Unknown {
		err = fmt.Errorf("the label %s is %q; it must be one of %v", names.KindLabel, cm.Labels[names.KindLabel], Kinds)
	}
	obj := parse(cm.ObjectMeta, ID{kind, name}, text, err, known)
	obj.DerivedFrom, obj.ParentLabels = cm.Annotations[names.DerivedFromAnnotation], cm.Annotations[names.ParentLabelsAnnotation]
	obj.status, obj.annotated = cm.Annotations[names.StatusAnnotation], annotated
	return obj
}

// parse reads a spec, unless there is already an error.
func parse(meta metav1.ObjectMeta, id ID, text string, err error, known *Object) *Object {
	obj := &Object{ObjectMeta: meta, ID: id, SpecHash: names.Hash([]byte(text))}
	obj.Annotations = nil
	switch kind := id.Kind; {
	case err != nil:
	case kind == Issuer:
		obj.Issuer, err = spec.ParseIssuer(text)
	case kind == Certificate && known != nil && known.Certificate != nil && known.SpecHash == obj.SpecHash:
		// Most changes are to the status.
		obj.Certificate = known.Certificate
	case kind == Certificate:
		obj.Certificate, err = spec.ParseCertificate(text)
	case kind == Bundle:
		obj.Bundle, err = spec.ParseBundle(text)
	case kind == Kubeconfig:
		if obj.Kubeconfig, err = spec.ParseKubeconfig(text); err != nil {
			err = fmt.Errorf("%w. Any permissions that it had stay until this is fixed", err)
		}
	}
	if err != nil {
		obj.Invalid = controllers.Problemf("InvalidSpec", "%v", err)
	}
	return obj
}

// Ref identifies the object to a Recorder.
func (o *Object) Ref() corev1.ObjectReference {
	if o.CertManagers {
		return controllers.Ref(o.ID.Kind.Resource().GroupVersion().String(), string(o.ID.Kind), o)
	}
	return controllers.Ref("v1", "ConfigMap", o)
}

// SelectorLabels are those that an ACME solver's selector sees.
func (o *Object) SelectorLabels() map[string]string {
	var inherited map[string]string
	// Anything else there selects nothing.
	_ = json.Unmarshal([]byte(o.ParentLabels), &inherited)
	all := labels.Merge(inherited, o.Labels)
	delete(all, names.ReadyLabel)
	return all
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

// Older orders objects by age, which settles who keeps what two of them want.
func Older(a, b *Object) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}
