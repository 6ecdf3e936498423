package certmanager

import (
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/certlet/certlet/internal/api/names"
)

// These annotations name the Issuer of an Ingress, Gateway or ListenerSet.
const (
	Issuer        = Group + "/issuer"
	ClusterIssuer = Group + "/cluster-issuer"
	IssuerGroup   = Group + "/issuer-group"
	// TLSACME on an Ingress asks for cert-manager's default Issuer.
	TLSACME = "kubernetes.io/tls-acme"
)

// These annotations change which names an object's Certificates have.
const (
	AltNames         = Group + "/alt-names"
	IPSANs           = Group + "/ip-sans"
	IgnoredListeners = Group + "/ignore-tls-listeners"
)

// These annotations adjust an HTTP-01 solver.
const (
	EditInPlace      = "acme." + Group + "/http01-edit-in-place"
	IngressClass     = "acme." + Group + "/http01-ingress-class"
	IngressClassName = "acme." + Group + "/http01-ingress-ingressclassname"
	// ParentRefFallback sends a ListenerSet's challenges through its Gateway.
	ParentRefFallback = "acme." + Group + "/http01-parentreffallback"
)

// Parent is what cert-manager's annotations ask of an Ingress, Gateway, ListenerSet or Route.
type Parent struct {
	// Annotations are the object's annotations, translated into certlet's.
	Annotations map[string]string
	// Notes are about the annotations that have no effect.
	Notes []string

	// AltNames and IPAddresses go into each of the object's Certificates.
	AltNames, IPAddresses []string

	// EditInPlace means that HTTP-01 challenges are added to the object itself, which is an Ingress.
	EditInPlace bool
	// IngressClass and IngressClassName choose the class of the Ingress that is created for an HTTP-01 challenge.
	IngressClass, IngressClassName string
}

// ReadParent reads the annotations of an object of this kind for the daemon. Unlike Annotations, it also reads those of
// cert-manager's annotations that have no counterpart among certlet's.
func ReadParent(kind string, given map[string]string) (Parent, error) {
	if err := checkIssuer(kind, given); err != nil {
		return Parent{}, err
	}

	parent := Parent{
		AltNames:         List(given[AltNames]),
		IPAddresses:      List(given[IPSANs]),
		EditInPlace:      kind == "Ingress" && IsTrue(given[EditInPlace]),
		IngressClass:     strings.TrimSpace(given[IngressClass]),
		IngressClassName: strings.TrimSpace(given[IngressClassName]),
	}
	for _, address := range parent.IPAddresses {
		if net.ParseIP(address) == nil {
			return Parent{}, fmt.Errorf("in the annotation %s, %.80q is not an IP address; put DNS names in %s", IPSANs, address, AltNames)
		}
	}

	rest := maps.Clone(given)
	for _, key := range []string{EditInPlace, IngressClass, IngressClassName} {
		delete(rest, key)
	}
	// Charts write an empty annotation for a value that is not set. An empty certlet.io/issuer would select the built-in CA.
	maps.DeleteFunc(rest, func(key, value string) bool {
		return strings.HasPrefix(key, Group+"/") && strings.TrimSpace(value) == ""
	})

	var err error
	parent.Annotations, parent.Notes, err = Annotations(rest)
	return parent, err
}

// checkIssuer refuses annotations that ask for a certificate, and do not say from which Issuer.
func checkIssuer(kind string, given map[string]string) error {
	if _, overridden := given[names.IssuerAnnotation]; overridden {
		return nil
	}
	issuer := strings.TrimSpace(given[Issuer])
	clusterIssuer := strings.TrimSpace(given[ClusterIssuer])
	_, hasIssuer := given[Issuer]
	_, hasClusterIssuer := given[ClusterIssuer]

	switch {
	case issuer != "" && clusterIssuer != "" && issuer != clusterIssuer:
		return fmt.Errorf("the annotations %s and %s name two Issuers; remove one", Issuer, ClusterIssuer)
	case issuer != "" || clusterIssuer != "":
		return nil
	case hasIssuer || hasClusterIssuer:
		return fmt.Errorf("the annotation %s or %s is empty; give it an Issuer's name, or remove it", Issuer, ClusterIssuer)
	case kind == "Ingress" && IsTrue(given[TLSACME]):
		return fmt.Errorf("certlet has no default Issuer for %s; name an Issuer in the annotation %s", TLSACME, Issuer)
	}
	return nil
}

// List returns the comma-separated items of an annotation.
func List(annotation string) []string {
	var items []string
	for item := range strings.SplitSeq(annotation, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// IsTrue reports whether an annotation switches something on.
func IsTrue(annotation string) bool {
	on, _ := strconv.ParseBool(strings.TrimSpace(annotation))
	return on
}
