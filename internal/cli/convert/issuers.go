package convert

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/diag"
)

const (
	issuerKind        = "Issuer"
	clusterIssuerKind = "ClusterIssuer"
)

// issuers is what the input says of cert-manager's Issuers and ClusterIssuers.
type issuers struct {
	// namespaces has the namespaces in which each Issuer will be applied. "" stands for any namespace.
	namespaces map[issuerName]sets.Set[string]
	// acme has the names of the ACME Issuers.
	acme sets.Set[string]
	// parents has, by the name of an Issuer, the Gateways through which it is asked to solve challenges.
	parents map[string][]parentRef
}

type issuerName struct{ kind, name string }

type parentRef struct{ kind, namespace, name string }

// record notes what obj says about Issuers. It may be called more than once for an object.
func (c *Converter) record(obj documents.Node) {
	if c.issuers.namespaces == nil {
		c.issuers = issuers{namespaces: map[issuerName]sets.Set[string]{}, acme: sets.New[string](), parents: map[string][]parentRef{}}
		c.converted = sets.New[string]()
	}
	c.recordParent(obj)
	c.recordIssuer(obj)
}

func (c *Converter) recordIssuer(obj documents.Node) {
	id := issuerName{obj.Get("kind").Text(), obj.Get("metadata", "name").Text()}
	isIssuer := id.kind == issuerKind || id.kind == clusterIssuerKind
	if obj.Group() != certmanager.Group || !isIssuer {
		return
	}

	namespace := c.Namespace
	if id.kind == issuerKind {
		namespace = cmp.Or(obj.Namespace(), c.Namespace)
	}
	if c.issuers.namespaces[id] == nil {
		c.issuers.namespaces[id] = sets.New[string]()
	}
	c.issuers.namespaces[id].Insert(namespace)

	if obj.Get("spec", "acme").Node != nil {
		c.issuers.acme.Insert(id.name)
	}
}

// recordParent notes the Gateway or ListenerSet that obj is, or that its annotations name for HTTP-01 challenges.
func (c *Converter) recordParent(obj documents.Node) {
	const prefix = "acme." + certmanager.Group + "/http01-parentref"
	annotations := obj.Get("metadata", "annotations").Strings()
	kind := parentKind(obj)

	var issuer string
	var parent parentRef
	switch {
	case kind == "Gateway" || kind == "ListenerSet":
		issuer = issuerOf(annotations).name
		parent = parentRef{kind: kind, name: obj.Get("metadata", "name").Text()}
	case obj.Group() == certmanager.Group:
		issuer = obj.Get("spec", "issuerRef", "name").Text()
		parent = parentRef{kind: annotations[prefix+"kind"], namespace: annotations[prefix+"namespace"], name: annotations[prefix+"name"]}
	}

	if issuer != "" && parent.name != "" && !slices.Contains(c.issuers.parents[issuer], parent) {
		c.issuers.parents[issuer] = append(c.issuers.parents[issuer], parent)
	}
}

// issuerOf returns the Issuer or ClusterIssuer that cert-manager's annotations name. The name is empty if they name none.
func issuerOf(annotations map[string]string) issuerName {
	if name := annotations[certmanager.Issuer]; name != "" {
		return issuerName{cmp.Or(annotations[certmanager.Group+"/issuer-kind"], issuerKind), name}
	}
	return issuerName{clusterIssuerKind, annotations[certmanager.ClusterIssuer]}
}

// has reports whether the input has an Issuer or ClusterIssuer of this name that can land in the namespace.
func (c *Converter) has(kind, name, namespace string) bool {
	found := c.issuers.namespaces[issuerName{kind, name}]
	namespace = cmp.Or(namespace, c.Namespace)
	if namespace == "" {
		return len(found) > 0
	}
	return found.HasAny(namespace, "")
}

// usesIssuer reports whether obj is a Certificate of cert-manager's, or asks for one with annotations.
func usesIssuer(obj documents.Node) bool {
	isCertificate := obj.Group() == certmanager.Group && obj.Get("kind").Text() == "Certificate"
	return isCertificate || (parentKind(obj) != "" && asksForCertificates(obj))
}

// clusterIssuersLandIn reports whether the input's ClusterIssuers become Issuers in this namespace. Helm does not tell a
// post-renderer the release's namespace. If all of a release's certificates are in one namespace, that is taken to be it.
func (c *Converter) clusterIssuersLandIn(namespace string) bool {
	if c.HelmRelease && c.Namespace == "" {
		return len(c.namespaces) == 1
	}
	return namespace == c.Namespace
}

// checkReference looks at obj's reference to an Issuer or ClusterIssuer. certlet has only Issuers, so it fails if a different
// signer of the same name would sign for obj. For a ClusterIssuer, it adds a remote Issuer or notes what the user must convert.
func (c *Converter) checkReference(result *Result, obj documents.Node, kind, name string) error {
	const changes = "it names the %s %s, and the %s of that name would sign it instead; rename one of the two, or correct the kind"
	namespace := obj.Namespace()

	if kind != clusterIssuerKind {
		if c.has(clusterIssuerKind, name, namespace) && !c.has(issuerKind, name, namespace) {
			return fmt.Errorf(changes, issuerKind, name, clusterIssuerKind)
		}
		return nil
	}

	switch {
	case c.has(issuerKind, name, namespace):
		return fmt.Errorf(changes, clusterIssuerKind, name, issuerKind)
	case c.Signer.Server != "":
		return c.addRemoteIssuer(result, namespace, name)
	case len(c.issuers.namespaces[issuerName{kind, name}]) == 0:
		result.needf(possible("its ClusterIssuer is not in this input"),
			"its ClusterIssuer must become an Issuer too: kubectl get clusterissuer %s -o yaml | certlet convert -", diag.ShellQuote(name))
	case namespace != "" && !c.clusterIssuersLandIn(namespace):
		result.notef("its ClusterIssuer %s must become an Issuer in its namespace: convert that with -n %s", name, diag.ShellQuote(namespace))
	}
	return nil
}
