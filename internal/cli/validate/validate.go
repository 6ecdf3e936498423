// Package validate finds, offline and with the daemon's own code, what it would refuse in a manifest.
package validate

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/controllers/derived"
)

// Object checks one, and reports whether certlet has any use for the object.
func Object(obj documents.Node) (ours bool, err error) {
	kind, name, annotations := obj.Get("kind").Text(), obj.Get("metadata", "name").Text(), obj.Get("metadata", "annotations").Strings()
	if isCredential(obj) {
		found, err := policyOn(obj)
		return found != nil || err != nil, err
	} else if _, misplaced := annotations[names.PolicyAnnotation]; misplaced {
		return true, fmt.Errorf("%s has no effect here; put it on the Secret or ServiceAccount that the Issuer uses", names.PolicyAnnotation)
	} else if kind != "ConfigMap" {
		if ours, err = derived.Check(kind, annotations); err != nil {
			return true, err
		}
	}
	switch {
	case kind == "Ingress" && ours && len(obj.Get("spec", "tls").Items()) == 0:
		err = errors.New("it names an Issuer, and has no spec.tls; add hosts and secretName there")
	case kind == "ConfigMap" && obj.Get("metadata", "labels", names.KindLabel).Node == nil &&
		obj.Get("data", names.SpecKey).Node != nil && objects.ParseID(name, objects.Unknown).Kind != objects.Unknown:
		err = fmt.Errorf("it lacks the label %s, so certlet would not see it", names.KindLabel)
	default:
		parsed, err := read(obj)
		return ours || parsed != nil || err != nil, err
	}
	return true, err
}

// read returns nil, and no error, for what is neither certlet's object nor cert-manager's.
func read(obj documents.Node) (*objects.Object, error) {
	switch kind := obj.Get("kind").Text(); {
	case kind == "ConfigMap" && obj.Get("metadata", "labels", names.KindLabel).Node != nil:
		return ConfigMap(obj)
	case obj.Get("apiVersion").Text() == certmanager.Group+"/v1" && (kind == "Issuer" || kind == "Certificate"):
		text, _, err := certmanager.Spec(obj.Get("spec"))
		if err != nil {
			return nil, err
		}
		return carried(obj.Get("metadata", "name").Text(), kind, text)
	}
	return nil, nil
}

// ConfigMap returns the object that one carries.
func ConfigMap(configMap documents.Node) (*objects.Object, error) {
	spec := configMap.Get("data", names.SpecKey)
	if spec.Node != nil && spec.Kind != yaml.ScalarNode {
		return nil, errors.New("data.spec must be text; write spec: | and indent the fields below it")
	}
	return carried(configMap.Get("metadata", "name").Text(), configMap.Get("metadata", "labels", names.KindLabel).Text(), spec.Text())
}

func carried(name, kind, spec string) (*objects.Object, error) {
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return nil, errors.New("metadata.name must be at most 253 lower-case letters, digits, '-' and '.'")
	}
	obj := objects.FromConfigMap(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{names.KindLabel: kind}},
		Data:       map[string]string{names.SpecKey: spec},
	})
	return obj, obj.Invalid
}
