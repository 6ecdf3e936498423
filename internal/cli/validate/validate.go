// Package validate finds, offline and with the daemon's own code, what it would refuse in a manifest.
package validate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/controllers/derived"
)

// ErrNoTLS is that of an Ingress that asks for certificates, and has no place for any.
var ErrNoTLS = errors.New("it names an Issuer, and has no spec.tls; add hosts and secretName there")

// Object checks one, and reports whether certlet has any use for the object. A tool's variables pass.
func Object(obj documents.Node) (ours bool, err error) {
	kind, annotations := obj.Get("kind").Text(), obj.Get("metadata", "annotations").Strings()
	_, hasPolicy := annotations[names.PolicyAnnotation]
	switch labelled := obj.Get("metadata", "labels", names.KindLabel).Node != nil; {
	case labelled && (kind != "ConfigMap" || cmp.Or(obj.Get("apiVersion").Text(), "v1") != "v1"), obj.Group()+"/" == names.Prefix:
		return true, fmt.Errorf("certlet's objects are ConfigMaps with the label %s; write apiVersion: v1 and kind: ConfigMap, in that spelling",
			names.KindLabel)
	case isCredential(obj):
		found, err := policyOn(obj)
		return hasPolicy || found != nil || err != nil, err
	case hasPolicy:
		return true, fmt.Errorf("%s has no effect here; put it on the Secret or ServiceAccount that the Issuer uses", names.PolicyAnnotation)
	case kind == "ConfigMap" && !labelled && obj.Get("data", names.SpecKey).Node != nil &&
		(annotations[names.ObjectName] != "" || objects.ParseID(obj.Get("metadata", "name").Text(), objects.Unknown).Kind != objects.Unknown):
		return true, fmt.Errorf("it lacks the label %s, so certlet would not see it", names.KindLabel)
	case kind != "ConfigMap":
		ours, err = derived.Check(kind, annotations)
		if _, unsubstituted := errors.AsType[*spec.UnsubstitutedError](err); err != nil && !unsubstituted {
			return true, err
		}
	}
	if kind == "Ingress" && ours && len(obj.Get("spec", "tls").Items()) == 0 {
		return true, ErrNoTLS
	}
	parsed, err := read(obj)
	return ours || parsed != nil || err != nil, err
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
		name := obj.Get("metadata", "name").Text()
		if err := checkName("metadata.name", name); err != nil {
			return nil, err
		}
		return Spec(objects.ID{Kind: objects.Kind(kind), Name: name}, text)
	}
	return nil, nil
}

// ConfigMap returns the object that one carries.
func ConfigMap(configMap documents.Node) (*objects.Object, error) {
	metadata, text := configMap.Get("metadata"), configMap.Get("data", names.SpecKey)
	if text.Node != nil && text.Kind != yaml.ScalarNode {
		return nil, errors.New("data.spec must be text; write spec: | and indent the fields below it")
	}
	label, name := metadata.Get("labels", names.KindLabel).Text(), metadata.Get("name").Text()
	id := objects.ID{Kind: objects.ParseKind(label)}
	if id.Kind == objects.Unknown {
		return nil, fmt.Errorf("the label %s is %q; it must be one of %v", names.KindLabel, label, objects.Kinds)
	}
	id.Name = strings.TrimSuffix(name, id.ConfigMapName())
	err := checkName("metadata.name", name)
	if given := metadata.Get("annotations", names.ObjectName); given.Node != nil {
		id.Name = strings.TrimSpace(given.Text())
		err = cmp.Or(err, checkName("the annotation "+names.ObjectName, id.Name))
	}
	if err != nil {
		return nil, err
	}
	return Spec(id, text.Text())
}

func checkName(what, name string) error {
	if problems := validation.IsDNS1123Subdomain(documents.ReplaceVariables(name, spec.StandIn)); len(problems) > 0 {
		return errors.New(what + " must be at most 253 lower-case letters, digits, '-' and '.'")
	}
	return nil
}

// Spec returns the object with this spec. Where that has variables, it holds stand-ins for them or else no spec.
func Spec(id objects.ID, text string) (obj *objects.Object, err error) {
	switch obj = (&objects.Object{ID: id}); id.Kind {
	case objects.Issuer:
		obj.Issuer, err = spec.Draft(spec.ParseIssuer(text))
	case objects.Certificate:
		obj.Certificate, err = spec.Draft(spec.ParseCertificate(text))
	case objects.Bundle:
		obj.Bundle, err = spec.Draft(spec.ParseBundle(text))
	case objects.Kubeconfig:
		obj.Kubeconfig, err = spec.Draft(spec.ParseKubeconfig(text))
	}
	return obj, err
}
