// Package validate finds what the daemon would refuse in a manifest. It works offline, with the daemon's parsers.
package validate

import (
	"cmp"
	"encoding/base64"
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
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/derived"
)

// ErrNoTLS is the error for an Ingress that asks for certificates, but has no spec.tls.
var ErrNoTLS = errors.New("it names an Issuer, and has no spec.tls; add hosts and secretName there")

// Object checks a single object, and reports whether certlet reads it. Variables for another tool to substitute are not an error.
func Object(obj documents.Node) (ours bool, err error) {
	annotations := obj.Get("metadata", "annotations").Strings()
	_, hasPolicy := annotations[names.PolicyAnnotation]

	switch {
	case hasWrongKind(obj):
		return true, fmt.Errorf("certlet's objects are ConfigMaps with the label %s; write apiVersion: v1 and kind: ConfigMap, in that spelling",
			names.KindLabel)
	case isCredential(obj):
		found, err := policyOn(obj, clusterdomain.Default)
		return hasPolicy || found != nil || err != nil, err
	case hasPolicy:
		return true, fmt.Errorf("%s has no effect here; put it on the Secret or ServiceAccount that the Issuer uses", names.PolicyAnnotation)
	case lacksKindLabel(obj):
		return true, fmt.Errorf("it lacks the label %s, so certlet would not see it", names.KindLabel)
	}

	asks, err := asksForCertificates(obj)
	if err != nil {
		return true, err
	}
	parsed, err := read(obj)
	return asks || parsed != nil || err != nil, err
}

func hasKindLabel(obj documents.Node) bool {
	return obj.Get("metadata", "labels", names.KindLabel).Node != nil
}

// hasWrongKind reports whether obj is meant to be one of certlet's objects, but is not a ConfigMap.
func hasWrongKind(obj documents.Node) bool {
	isConfigMap := obj.Get("kind").Text() == "ConfigMap" && cmp.Or(obj.Get("apiVersion").Text(), "v1") == "v1"
	inCertletsGroup := obj.Group()+"/" == names.Prefix
	return inCertletsGroup || (hasKindLabel(obj) && !isConfigMap)
}

// lacksKindLabel reports whether obj is a ConfigMap that looks like one of certlet's objects, but is not labelled as one.
func lacksKindLabel(obj documents.Node) bool {
	hasSpec := obj.Get("data", names.SpecKey).Node != nil
	if obj.Get("kind").Text() != "ConfigMap" || !hasSpec || hasKindLabel(obj) {
		return false
	}

	hasObjectName := obj.Get("metadata", "annotations").Strings()[names.ObjectName] != ""
	namedForKind := objects.ParseID(obj.Get("metadata", "name").Text(), objects.Unknown).Kind != objects.Unknown
	return hasObjectName || namedForKind
}

// asksForCertificates checks the annotations with which a Service, Ingress or the like asks for certificates.
func asksForCertificates(obj documents.Node) (bool, error) {
	kind := obj.Get("kind").Text()
	if kind == "ConfigMap" {
		return false, nil
	}

	asks, err := derived.Check(kind, obj.Get("metadata", "annotations").Strings())
	_, hasVariables := errors.AsType[*spec.UnsubstitutedError](err)
	if err != nil && !hasVariables {
		return asks, err
	}
	if asks && kind == "Ingress" && len(obj.Get("spec", "tls").Items()) == 0 {
		return asks, ErrNoTLS
	}
	return asks, nil
}

// servedByCompat reports whether obj is a cert-manager resource that certlet reads with --cert-manager-compat.
func servedByCompat(obj documents.Node) bool {
	kind := obj.Get("kind").Text()
	return obj.Get("apiVersion").Text() == certmanager.Group+"/v1" && (kind == "Issuer" || kind == "Certificate")
}

// read parses one of certlet's or cert-manager's objects. For anything else it returns nil, and no error.
func read(obj documents.Node) (*objects.Object, error) {
	kind := obj.Get("kind").Text()
	if kind == "ConfigMap" && hasKindLabel(obj) {
		return ConfigMap(obj)
	}
	if !servedByCompat(obj) {
		return nil, nil
	}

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

// ConfigMap parses the object that a ConfigMap holds.
func ConfigMap(configMap documents.Node) (*objects.Object, error) {
	text, err := specText(configMap)
	if err != nil {
		return nil, err
	}

	metadata := configMap.Get("metadata")
	label := metadata.Get("labels", names.KindLabel).Text()
	id := objects.ID{Kind: objects.ParseKind(label)}
	if id.Kind == objects.Unknown {
		return nil, fmt.Errorf("the label %s is %q; it must be one of %v", names.KindLabel, label, objects.Kinds)
	}

	name := metadata.Get("name").Text()
	if err := checkName("metadata.name", name); err != nil {
		return nil, err
	}
	// The ID has no name yet, so ConfigMapName returns only the suffix for its kind.
	id.Name = strings.TrimSuffix(name, id.ConfigMapName())

	if given := metadata.Get("annotations", names.ObjectName); given.Node != nil {
		id.Name = strings.TrimSpace(given.Text())
		if err := checkName("the annotation "+names.ObjectName, id.Name); err != nil {
			return nil, err
		}
	}
	return Spec(id, text)
}

// specText returns the spec as the daemon reads it. kubectl and kustomize put a UTF-16 file in binaryData.
func specText(configMap documents.Node) (string, error) {
	text := configMap.Get("data", names.SpecKey)
	if text.Node != nil && text.Kind != yaml.ScalarNode {
		return "", errors.New("data.spec must be text; write spec: | and indent the fields below it")
	}
	binary, err := base64.StdEncoding.DecodeString(configMap.Get("binaryData", names.SpecKey).Text())
	if err != nil {
		return "", errors.New("binaryData.spec is not base64; put the spec under data, as text")
	}
	return text.Text() + string(binary), nil
}

func checkName(what, name string) error {
	if problems := validation.IsDNS1123Subdomain(documents.ReplaceVariables(name, spec.StandIn)); len(problems) > 0 {
		return errors.New(what + " must be at most 253 lower-case letters, digits, '-' and '.'")
	}
	return nil
}

// Spec parses a spec into an object. Variables in the spec are replaced with stand-ins. If the stand-ins do not make a
// valid spec, the object has none.
func Spec(id objects.ID, text string) (obj *objects.Object, err error) {
	obj = &objects.Object{ID: id}
	switch id.Kind {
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
