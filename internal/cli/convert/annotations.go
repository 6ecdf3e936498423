package convert

import (
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/validate"
)

// reannotate rewrites cert-manager's annotations. An object without them passes through.
func reannotate(obj documents.Node) (Result, error) {
	before := obj.Get("metadata", "annotations").Strings()
	if !slices.ContainsFunc(slices.Collect(maps.Keys(before)), func(key string) bool {
		return certmanager.Renamed[key] != "" || key == certmanager.Group+"/inject-apiserver-ca"
	}) {
		if before["kubernetes.io/tls-acme"] == "true" && before[names.IssuerAnnotation] == "" {
			return Result{}, errors.New("certlet has no default Issuer for kubernetes.io/tls-acme; name one in the annotation " +
				names.IssuerAnnotation)
		}
		return Result{Object: obj}, nil
	}
	after, notes, err := certmanager.Annotations(before)
	if err != nil {
		return Result{}, err
	}
	switch kind := obj.Get("kind").Text(); {
	case after[names.IssuerAnnotation] == "" || kind == "Ingress":
	case kind == "Gateway":
		notes = append(notes, "it needs the gateways controller: run certlet with --controllers='*,gateways'")
	default:
		return Result{}, errors.New("certlet reads an Issuer's name only on Ingresses and Gateways; write a Certificate for it")
	}
	if after[names.InjectFromAnnotation]+after[names.InjectFromSecretAnnotation] != "" {
		notes = append(notes, "injection takes a cluster grant: run cainjector with --inject-targets="+strings.ToLower(obj.Name()))
	}
	// What the API server added would only be in the way of applying it.
	obj = obj.Clone()
	obj.Delete("status")
	obj.Get("metadata").Delete("managedFields", "resourceVersion", "uid", "creationTimestamp", "generation")
	delete(after, corev1.LastAppliedConfigAnnotation)
	setStrings(obj.Get("metadata"), "annotations", after)
	_, err = validate.Object(obj)
	return Result{obj, notes}, err
}
