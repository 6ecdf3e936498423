package listenersets_test

import (
	"slices"
	"testing"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

type step = func(*controllertest.Scene)

const (
	fromCorp   = "certlet.io/issuer: corp"
	local      = "{name: edge}"
	elsewhere  = "{name: edge, namespace: platform}"
	apiVersion = "apiVersion: gateway.networking.k8s.io/v1"
)

func gateway(annotations string) string {
	return "{" + apiVersion + ", kind: Gateway, metadata: {name: edge, annotations: {" + annotations + "}}}\n---\n"
}

func listenerSet(annotations, parentRef string) string {
	return "{" + apiVersion + ", kind: ListenerSet, metadata: {name: shop, annotations: {" + annotations + "}}, " +
		"spec: {parentRef: " + parentRef + ", listeners: [{name: https, hostname: a.test, tls: {certificateRefs: [name: shop]}}]}}\n---\n"
}

// apply installs the CRDs and applies the manifests, with a sync between each and the next.
func apply(manifests ...string) step {
	return func(s *controllertest.Scene) {
		s.API.Install(memoryapi.Gateways, memoryapi.ListenerSets)
		for i, manifest := range manifests {
			if i > 0 {
				s.Must(s.Sync("listenersets", "shop").Err)
			}
			s.Apply(manifest)
		}
	}
}

func has(issuer string, parent spec.ParentRef) step {
	return func(s *controllertest.Scene) {
		obj := s.Object(objects.Certificate, "shop")
		if got := obj.Certificate; got.IssuerRef.Name != issuer || !slices.Equal(got.DNSNames, []string{"a.test"}) {
			s.T.Errorf("the Certificate is from %s for %q, want from %s for a.test", got.IssuerRef.Name, got.DNSNames, issuer)
		}
		if got := obj.SolverOverride().Parent; got != parent {
			s.T.Errorf("challenges are routed through %+v, want %+v", got, parent)
		}
	}
}

func invalid(text string) controllertest.Want {
	return controllertest.Want{Problem: "InvalidAnnotation", Error: text, Events: []string{"Warning InvalidAnnotation"}}
}

func TestSync(t *testing.T) {
	created := controllertest.Want{Writes: []string{"create configmaps shop.certificate"}, Events: []string{"Normal CertificateWritten"}}
	itself := spec.ParentRef{Kind: "ListenerSet", Name: "shop"}
	theirs := []string{"--cert-manager-annotations"}
	inherits := gateway(fromCorp) + listenerSet("", local)
	controllertest.Table{
		Controller: "listenersets",
		Key:        "shop",
		Cases: []controllertest.Case{{
			Name: "nothing happens while the CRDs are missing",
		}, {
			Name:    "a ListenerSet that does not ask is left alone",
			Prepare: apply(listenerSet("", local)),
		}, {
			Name:    "a ListenerSet asks for itself, wherever its Gateway is",
			Prepare: apply(listenerSet(fromCorp, elsewhere)),
			Want:    created,
			Check:   has("corp", itself),
		}, {
			Name:    "it takes the Issuer of its Gateway, and no other annotation",
			Prepare: apply(gateway(fromCorp+", certlet.io/certificate-spec: 'dnsNames: [b.test]'") + listenerSet("", local)),
			Want:    created,
			Check:   has("corp", itself),
		}, {
			Name:    "its own Issuer wins",
			Flags:   theirs,
			Prepare: apply(gateway(fromCorp) + listenerSet("cert-manager.io/issuer: public", local)),
			Want:    created,
			Check:   has("public", itself),
		}, {
			Name:    "it takes cert-manager's annotation from its Gateway",
			Flags:   theirs,
			Prepare: apply(gateway("cert-manager.io/cluster-issuer: public") + listenerSet("", local)),
			Want:    created,
			Check:   has("public", itself),
		}, {
			Name:    "cert-manager's annotation is ignored by default",
			Prepare: apply(gateway("cert-manager.io/cluster-issuer: public") + listenerSet("", local)),
		}, {
			Name:    "a namesake of a Gateway in another namespace gives no Issuer",
			Prepare: apply(gateway(fromCorp) + listenerSet("", elsewhere)),
		}, {
			Name:    "challenges can go through the Gateway",
			Prepare: apply(listenerSet(fromCorp+", acme.cert-manager.io/http01-parentreffallback: 'true'", elsewhere)),
			Want:    created,
			Check:   has("corp", spec.ParentRef{Kind: "Gateway", Namespace: "platform", Name: "edge"}),
		}, {
			Name:    "a second sync writes nothing",
			Prepare: apply(inherits, inherits),
		}, {
			Name:    "the Certificate goes with the Gateway's annotation",
			Prepare: apply(inherits, gateway("")),
			Want:    controllertest.Want{Writes: []string{"delete configmaps shop.certificate"}},
		}, {
			Name:    "the Certificate stays while the Gateway is missing",
			Prepare: apply(inherits, listenerSet("", "{name: next}")),
			Want:    controllertest.Want{Problem: "NoCertificate", Error: "no Gateway next", Events: []string{"Warning NoCertificate"}},
			Check:   has("corp", itself),
		}, {
			Name:    "the Certificate stays while the Gateway's annotation is misspelt",
			Prepare: apply(inherits, gateway("certlet.io/isuer: corp")),
			Want:    invalid("on the Gateway from which it takes its Issuer"),
			Check:   has("corp", itself),
		}, {
			Name:  "a typo on the Gateway does not bring back the Issuer in cert-manager's annotation",
			Flags: theirs,
			Prepare: apply(gateway(fromCorp+", cert-manager.io/issuer: old")+listenerSet("", local),
				gateway("certlet.io/isuer: corp, cert-manager.io/issuer: old")),
			Want:  invalid("did you mean certlet.io/issuer?"),
			Check: has("corp", itself),
		}, {
			Name:    "a typo in its own annotation does not give it the Gateway's Issuer",
			Flags:   theirs,
			Prepare: apply(gateway(fromCorp)+listenerSet("cert-manager.io/issuer: public", local), listenerSet("cert-manager.io/isuer: x", local)),
			Want:    invalid("did you mean cert-manager.io/issuer?"),
			Check:   has("public", itself),
		}, {
			Name:    "a typo beside the Gateway's Issuer does not concern it",
			Prepare: apply(gateway(fromCorp+", certlet.io/extra-name: b.test") + listenerSet("", local)),
			Want:    created,
		}},
	}.Run(t)
}
