package convert

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/validate"
)

const (
	issuerAnnotation        = certmanager.Group + "/issuer"
	clusterIssuerAnnotation = certmanager.Group + "/cluster-issuer"
	// routeIssuerAnnotation is for openshift-routes. On a Secret it is cert-manager's record.
	routeIssuerAnnotation = certmanager.Group + "/issuer-name"
	apiServerCAAnnotation = certmanager.Group + "/inject-apiserver-ca"
	tlsACMEAnnotation     = "kubernetes.io/tls-acme"

	// assumedIssuer is for kubernetes.io/tls-acme, unless the input has one ACME Issuer.
	assumedIssuer = "letsencrypt"
)

// parentKind is the kind of an object for which cert-manager makes Certificates, or "".
func parentKind(obj documents.Node) string {
	switch kind, group := obj.Get("kind").Text(), obj.Group(); {
	case kind == "Ingress" && slices.Contains([]string{"", "extensions", "networking.k8s.io"}, group),
		(kind == "Gateway" || kind == "ListenerSet") && (group == "" || group == "gateway.networking.k8s.io"),
		// One that OpenShift has made of an Ingress has that one's annotations, and gets its certificate.
		kind == "Route" && (group == "" || group == "route.openshift.io") && owner(obj) != "Ingress":
		return kind
	}
	return ""
}

// reannotate rewrites cert-manager's annotations. An object without them passes through.
func (c *Converter) reannotate(obj documents.Node) (result Result, err error) {
	kind, before := parentKind(obj), obj.Get("metadata", "annotations").Strings()
	annotations := maps.Clone(before)
	if kind == "Route" && annotations[routeIssuerAnnotation] != "" {
		annotations[issuerAnnotation] = cmp.Or(annotations[issuerAnnotation], annotations[routeIssuerAnnotation])
		delete(annotations, routeIssuerAnnotation)
	}
	issuer := issuerOf(annotations)
	if kind != "" && strings.EqualFold(annotations[tlsACMEAnnotation], "true") {
		if delete(annotations, tlsACMEAnnotation); issuer.name+annotations[names.IssuerAnnotation] == "" {
			annotations[names.IssuerAnnotation] = c.defaultIssuer()
			result.notef("certlet has no default Issuer for %s, so %s now names %s; see that an ACME Issuer has that name",
				tlsACMEAnnotation, names.IssuerAnnotation, c.defaultIssuer())
		}
	}
	if annotations[apiServerCAAnnotation] == "true" {
		if c.Namespace == "" {
			return Result{}, errors.New("for " + apiServerCAAnnotation + ", give certlet's namespace with -n")
		}
		annotations[names.InjectFromConfigMapAnnotation] = c.Namespace + "/kube-root-ca.crt"
		delete(annotations, apiServerCAAnnotation)
	}
	injected := annotations[certmanager.Group+"/inject-ca-from"]+annotations[certmanager.Group+"/inject-ca-from-secret"] != ""
	if maps.Equal(annotations, before) && !injected && (issuer.name == "" || kind == "") {
		return Result{Object: obj}, nil
	}
	// An empty one would come to mean the built-in CA.
	maps.DeleteFunc(annotations, func(key, value string) bool { return certmanager.Renamed[key] != "" && value == "" })

	extra := takeExtras(annotations)
	annotations, notes, err := certmanager.Annotations(annotations)
	if err != nil {
		return Result{}, err
	}
	if result.Notes = append(result.Notes, notes...); kind != "" && issuer.name != "" {
		if err := c.checkReference(&result, obj, issuer.kind, issuer.name); err != nil {
			return Result{}, err
		}
	}
	switch {
	case kind == "Route":
		err = extra.addToRoute(obj, annotations)
		result.notef("it needs the routes controller: run certlet with --controllers='*,routes'")
	case kind == "ListenerSet" || kind != "" && !extra.empty():
		err = extra.writeCertificates(obj, annotations, &result)
	case kind == "Gateway":
		result.notef("it needs the gateways controller: run certlet with --controllers='*,gateways'")
	}
	if err != nil {
		return Result{}, err
	}
	if injected || annotations[names.InjectFromConfigMapAnnotation] != "" {
		result.notef("injection takes a cluster grant: run cainjector with --inject-targets=%s", strings.ToLower(obj.Name()))
	}

	result.Object = withAnnotations(obj, annotations)
	result.Notes = append(result.Notes, validate.VariableNotes(result.Object)...)
	if _, err = validate.Object(result.Object); errors.Is(err, validate.ErrNoTLS) {
		// A patch may add it, and cert-manager too does nothing until then.
		result.notef("%v", err)
		return result, nil
	}
	return result, err
}

func (c *Converter) defaultIssuer() string {
	if len(c.issuers.acme) == 1 {
		return sets.List(c.issuers.acme)[0]
	}
	return assumedIssuer
}

// withAnnotations returns a copy without what the API server added, which would only be in the way of applying it.
func withAnnotations(obj documents.Node, annotations map[string]string) documents.Node {
	obj = obj.Clone()
	obj.Delete("status")
	obj.Get("metadata").Delete("managedFields", "resourceVersion", "uid", "creationTimestamp", "generation")
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	setStrings(obj.Get("metadata"), "annotations", annotations)
	return obj
}
