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
	// namespaces are those in which each lands. "" can be any.
	namespaces map[issuerName]sets.Set[string]
	acme       sets.Set[string]
	// parents has the Gateways through which each is asked to solve challenges.
	parents map[string][]parentRef
}

type issuerName struct{ kind, name string }

type parentRef struct{ kind, namespace, name string }

func (c *Converter) record(obj documents.Node) {
	if c.issuers.namespaces == nil {
		c.issuers = issuers{map[issuerName]sets.Set[string]{}, sets.New[string](), map[string][]parentRef{}}
		c.converted = sets.New[string]()
	}
	id, namespace := issuerName{obj.Get("kind").Text(), obj.Get("metadata", "name").Text()}, c.Namespace
	c.recordParent(obj)
	switch {
	case obj.Group() != certmanager.Group || id.kind != issuerKind && id.kind != clusterIssuerKind:
		return
	case id.kind == issuerKind:
		namespace = cmp.Or(obj.Namespace(), c.Namespace)
	}
	if c.issuers.namespaces[id] == nil {
		c.issuers.namespaces[id] = sets.New[string]()
	}
	if c.issuers.namespaces[id].Insert(namespace); obj.Get("spec", "acme").Node != nil {
		c.issuers.acme.Insert(id.name)
	}
}

func (c *Converter) recordParent(obj documents.Node) {
	const prefix = "acme." + certmanager.Group + "/http01-parentref"
	annotations := obj.Get("metadata", "annotations").Strings()
	issuer, parent := obj.Get("spec", "issuerRef", "name").Text(), parentRef{}
	if kind := parentKind(obj); kind == "Gateway" || kind == "ListenerSet" {
		issuer, parent = issuerOf(annotations).name, parentRef{kind: kind, name: obj.Get("metadata", "name").Text()}
	} else if obj.Group() == certmanager.Group {
		parent = parentRef{annotations[prefix+"kind"], annotations[prefix+"namespace"], annotations[prefix+"name"]}
	}
	if issuer != "" && parent.name != "" && !slices.Contains(c.issuers.parents[issuer], parent) {
		c.issuers.parents[issuer] = append(c.issuers.parents[issuer], parent)
	}
}

// issuerOf returns the one that cert-manager's annotations name.
func issuerOf(annotations map[string]string) issuerName {
	if name := annotations[issuerAnnotation]; name != "" {
		return issuerName{cmp.Or(annotations[certmanager.Group+"/issuer-kind"], issuerKind), name}
	}
	return issuerName{clusterIssuerKind, annotations[clusterIssuerAnnotation]}
}

// has reports whether the input has one of this kind and name that can land in the namespace.
func (c *Converter) has(kind, name, namespace string) bool {
	found, namespace := c.issuers.namespaces[issuerName{kind, name}], cmp.Or(namespace, c.Namespace)
	return found.HasAny(namespace, "") || namespace == "" && len(found) > 0
}

// checkReference returns an error if obj would get another signer, now that there is one kind of Issuer.
func (c *Converter) checkReference(result *Result, obj documents.Node, kind, name string) error {
	const changes = "it names the %s %s, and the %s of that name would sign it instead; rename one of the two, or correct the kind"
	namespace, quoted := obj.Namespace(), diag.ShellQuote(name)
	switch {
	case kind != clusterIssuerKind:
		if c.has(clusterIssuerKind, name, namespace) && !c.has(issuerKind, name, namespace) {
			return fmt.Errorf(changes, issuerKind, name, clusterIssuerKind)
		}
	case c.has(issuerKind, name, namespace):
		return fmt.Errorf(changes, clusterIssuerKind, name, issuerKind)
	case c.Signer.Server != "":
		return c.addRemoteIssuer(result, namespace, name)
	case len(c.issuers.namespaces[issuerName{kind, name}]) == 0:
		result.notef("its ClusterIssuer must become an Issuer too: kubectl get clusterissuer %s -o yaml | certlet convert -", quoted)
	case namespace != "" && namespace != c.Namespace:
		result.notef("its ClusterIssuer %s must become an Issuer in its namespace: convert that with -n %s", name, diag.ShellQuote(namespace))
	}
	return nil
}
