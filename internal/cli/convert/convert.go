// Package convert turns cert-manager's and trust-manager's manifests into certlet's.
package convert

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/cli/inject"
	"github.com/certlet/certlet/internal/diag"
)

// Result is what became of one object.
type Result struct {
	// Object has no Node if it is left out.
	Object documents.Node
	// Added are the objects that it takes besides.
	Added []documents.Node
	Notes []string
}

// Objects returns all that there is to write.
func (r Result) Objects() []documents.Node {
	if r.Object.Node == nil {
		return nil
	}
	return append([]documents.Node{r.Object}, r.Added...)
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Converter converts the objects of one run.
type Converter struct {
	// Namespace, if set, is where ClusterIssuers go.
	Namespace string
	// Signer, if it has a Server, is where references to ClusterIssuers lead instead.
	Signer Signer
	// Sidecar, if it has an Image, takes the place of CSI volumes.
	Sidecar inject.Injector

	issuers issuers
	// converted has the namespace, kind and name of each of cert-manager's objects so far.
	converted sets.Set[string]
}

// Survey shows it all the objects, so that what it says of one does not depend on their order.
func (c *Converter) Survey(all []documents.Node) {
	for _, obj := range all {
		c.record(obj)
	}
}

// Convert returns the object as it is, along with an error, if it cannot be converted.
func (c *Converter) Convert(obj documents.Node) (result Result, err error) {
	c.record(obj)
	switch group, kind := obj.Group(), obj.Get("kind").Text(); {
	case group == "trust."+certmanager.Group && kind == "Bundle":
		result, err = c.bundle(obj)
	case group == "acme."+certmanager.Group || group == certmanager.Group && kind == "CertificateRequest" && owner(obj) != "":
		result.notef("left out, since it is a record of cert-manager's own work")
	case group != certmanager.Group:
		if result, err = c.reannotate(obj); err == nil {
			c.replaceCSI(&result)
			result.Notes = append(result.Notes, Leftovers(result.Object)...)
		}
	case obj.Get("apiVersion").Text() != certmanager.Group+"/v1":
		err = errors.New("only cert-manager.io/v1 can be converted; bring it up to that with cmctl convert")
	case kind == "Certificate" && slices.Contains([]string{"Ingress", "Gateway", "ListenerSet", "Route"}, owner(obj)):
		result.notef("left out, since certlet makes it from its %s; convert that too", owner(obj))
	case kind == "Certificate":
		result, err = c.certificate(obj)
	case kind == clusterIssuerKind && c.Signer.Server != "":
		result.notef("left out, since it belongs to the signer; convert it with -n for that namespace, and without --cluster-issuer-server")
	case kind == "Issuer" || kind == "ClusterIssuer":
		result, err = c.issuer(obj)
	case kind == "CertificateRequest":
		err = errors.New("certlet has no such kind; write a Certificate instead, and certlet makes the key too")
	default:
		nearest := diag.Nearest(kind, []string{"Certificate", issuerKind, clusterIssuerKind})
		err = fmt.Errorf("cert-manager has no such kind; did you mean %s?", nearest)
	}
	if err != nil {
		return Result{Object: obj}, err
	}
	if id := obj.Namespace() + "/" + obj.Name(); obj.Group() == certmanager.Group && result.Object.Node != nil {
		if c.converted.Has(id) {
			result.notef("another of this name came before it; %s", ifPatch)
		}
		c.converted.Insert(id)
	}
	return result, nil
}

func owner(obj documents.Node) string {
	for _, ref := range obj.Get("metadata", "ownerReferences").Items() {
		if ref.Get("controller").Text() == "true" {
			return ref.Get("kind").Text()
		}
	}
	return ""
}
