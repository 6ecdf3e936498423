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
	// routeIssuerAnnotation names an Issuer only on a Route, where openshift-routes reads it. On a Secret, cert-manager
	// uses the same key to record which Issuer signed.
	routeIssuerAnnotation = certmanager.Group + "/issuer-name"
	apiServerCAAnnotation = certmanager.Group + "/inject-apiserver-ca"

	// assumedIssuer is the Issuer for kubernetes.io/tls-acme, unless the input has exactly one ACME Issuer.
	assumedIssuer = "letsencrypt"
)

// parentKind returns the kind of obj if cert-manager creates Certificates for such an object, and "" otherwise.
func parentKind(obj documents.Node) string {
	kind := obj.Get("kind").Text()

	var groups []string
	switch kind {
	case "Ingress":
		groups = []string{"", "extensions", "networking.k8s.io"}
	case "Gateway", "ListenerSet":
		groups = []string{"", "gateway.networking.k8s.io"}
	case "Route":
		// A Route that OpenShift has generated from an Ingress has the Ingress's annotations, and gets its certificate.
		if owner(obj) == "Ingress" {
			return ""
		}
		groups = []string{"", "route.openshift.io"}
	}

	if !slices.Contains(groups, obj.Group()) {
		return ""
	}
	return kind
}

// reannotate rewrites cert-manager's annotations. An object without them passes through.
func (c *Converter) reannotate(obj documents.Node) (Result, error) {
	var result Result
	kind := parentKind(obj)
	before := obj.Get("metadata", "annotations").Strings()

	annotations := maps.Clone(before)
	if kind == "Route" {
		replaceRouteIssuer(annotations)
	}
	issuer := issuerOf(annotations)
	if kind != "" {
		c.replaceTLSACME(annotations, issuer, &result)
	}
	if err := c.replaceAPIServerCA(annotations); err != nil {
		return Result{}, err
	}

	namesIssuer := kind != "" && issuer.name != ""
	injected := annotations[certmanager.Group+"/inject-ca-from"] != "" || annotations[certmanager.Group+"/inject-ca-from-secret"] != ""
	if !namesIssuer && !injected && maps.Equal(annotations, before) {
		return Result{Object: obj}, nil
	}

	// An empty annotation is dropped, because under certlet's name it would select the built-in CA.
	maps.DeleteFunc(annotations, func(key, value string) bool { return certmanager.Renamed[key] != "" && value == "" })
	extra := takeExtras(annotations)
	annotations, notes, err := certmanager.Annotations(annotations)
	if err != nil {
		return Result{}, err
	}
	result.Notes = append(result.Notes, notes...)

	if namesIssuer {
		if err := c.checkReference(&result, obj, issuer.kind, issuer.name); err != nil {
			return Result{}, err
		}
	}
	if err := convertParent(obj, annotations, extra, &result); err != nil {
		return Result{}, err
	}
	if injected || annotations[names.InjectFromConfigMapAnnotation] != "" {
		result.notef("injection takes a cluster grant: run cainjector with --inject-targets=%s", strings.ToLower(obj.Name()))
	}

	result.Object = withAnnotations(obj, annotations)
	return validated(result)
}

// replaceRouteIssuer gives a Route the annotation with which other kinds name their Issuer.
func replaceRouteIssuer(annotations map[string]string) {
	if name := annotations[routeIssuerAnnotation]; name != "" {
		annotations[certmanager.Issuer] = cmp.Or(annotations[certmanager.Issuer], name)
		delete(annotations, routeIssuerAnnotation)
	}
}

// replaceTLSACME removes kubernetes.io/tls-acme, which selects cert-manager's default Issuer. certlet has no default for
// it, so an object that names no Issuer is given one.
func (c *Converter) replaceTLSACME(annotations map[string]string, issuer issuerName, result *Result) {
	if !strings.EqualFold(annotations[certmanager.TLSACME], "true") {
		return
	}
	delete(annotations, certmanager.TLSACME)

	if issuer.name == "" && annotations[names.IssuerAnnotation] == "" {
		annotations[names.IssuerAnnotation] = c.defaultIssuer()
		result.notef("certlet has no default Issuer for %s, so %s now names %s; see that an ACME Issuer has that name",
			certmanager.TLSACME, names.IssuerAnnotation, c.defaultIssuer())
	}
}

// replaceAPIServerCA takes the API server's CA from the ConfigMap that Kubernetes publishes in certlet's namespace.
func (c *Converter) replaceAPIServerCA(annotations map[string]string) error {
	if annotations[apiServerCAAnnotation] != "true" {
		return nil
	}
	if c.Namespace == "" {
		return errors.New("for " + apiServerCAAnnotation + ", give certlet's namespace with -n")
	}

	annotations[names.InjectFromConfigMapAnnotation] = c.Namespace + "/kube-root-ca.crt"
	delete(annotations, apiServerCAAnnotation)
	return nil
}

// convertParent does what an Ingress, Gateway, ListenerSet or Route needs besides renamed annotations.
func convertParent(obj documents.Node, annotations map[string]string, extra extras, result *Result) error {
	kind := parentKind(obj)
	switch {
	case kind == "":
		return nil
	case kind == "Route":
		result.notef("it needs the routes controller: run certlet with --controllers='*,routes'")
		return extra.addToRoute(obj, annotations)
	case kind == "ListenerSet" || !extra.empty():
		// A ListenerSet gets Certificates, because they need no controller that a cluster admin must allow.
		return extra.writeCertificates(obj, annotations, result)
	case kind == "Gateway" && obj.Get("spec", "allowedListeners").Node != nil:
		result.notef("it needs the gateways controller, and any ListenerSet that inherits its Issuer needs the listenersets controller: " +
			"run certlet with --controllers='*,gateways,listenersets'")
	case kind == "Gateway":
		result.notef("it needs the gateways controller: run certlet with --controllers='*,gateways'")
	}
	return nil
}

// validated checks a reannotated object as certlet validate would.
func validated(result Result) (Result, error) {
	result.Notes = append(result.Notes, validate.VariableNotes(result.Object)...)

	_, err := validate.Object(result.Object)
	if errors.Is(err, validate.ErrNoTLS) {
		// A patch may still add spec.tls. cert-manager also ignores the Ingress until then.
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

// withAnnotations returns a copy of obj with these annotations. The copy lacks the fields that the API server added,
// which would get in the way of applying it.
func withAnnotations(obj documents.Node, annotations map[string]string) documents.Node {
	obj = obj.Clone()
	obj.Delete("status")
	obj.Get("metadata").Delete("managedFields", "resourceVersion", "uid", "creationTimestamp", "generation")
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	setStrings(obj.Get("metadata"), "annotations", annotations)
	return obj
}
