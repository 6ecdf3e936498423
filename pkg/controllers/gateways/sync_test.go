package gateways_test

import (
	"slices"
	"testing"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const asks = "certlet.io/issuer: corp"

// putGateway installs the CRD, and applies the Gateway edge.
func putGateway(s *controllertest.Scene, annotations, listeners string) {
	s.API.Install(memoryapi.Gateways)
	s.Apply("{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, annotations: {" + annotations + "}}, " +
		"spec: {listeners: [" + listeners + "]}}")
}

func gateway(annotations, listeners string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) { putGateway(s, annotations, listeners) }
}

func https(hostname string) string {
	return "{name: https, hostname: '" + hostname + "', tls: {certificateRefs: [name: edge]}}"
}

// changedTo has a Certificate made for a.test, and then changes the Gateway.
func changedTo(annotations, listeners string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		putGateway(s, asks, https("a.test"))
		s.Must(s.Sync("gateways", "edge").Err)
		putGateway(s, annotations, listeners)
	}
}

func isFor(hosts ...string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		got := s.Object(objects.Certificate, "edge").Certificate
		if got.IssuerRef.Name != "corp" || !slices.Equal(got.DNSNames, hosts) {
			s.T.Errorf("the Certificate is from %s for %q, want from corp for %q", got.IssuerRef.Name, got.DNSNames, hosts)
		}
	}
}

func TestSync(t *testing.T) {
	const written, skipped = "Normal CertificateWritten", "Warning NoCertificate"
	create := []string{"create configmaps edge.certificate"}
	controllertest.Table{
		Controller: "gateways",
		Key:        "edge",
		Cases: []controllertest.Case{{
			Name: "nothing happens while the CRD is missing",
		}, {
			Name:    "a Gateway that does not ask is left alone",
			Prepare: gateway("", https("a.test")),
		}, {
			Name:    "listeners with one Secret share a Certificate",
			Prepare: gateway(asks, "{name: http}, "+https("a.test")+", "+https("*.b.test")),
			Want:    controllertest.Want{Writes: create, Events: []string{written}},
			Check:   isFor("a.test", "*.b.test"),
		}, {
			Name:    "a second sync writes nothing",
			Prepare: changedTo(asks, https("a.test")),
		}, {
			Name:    "the Certificate follows the hostname",
			Prepare: changedTo(asks, https("b.test")),
			Want:    controllertest.Want{Writes: []string{"patch configmaps edge.certificate"}, Events: []string{written}},
			Check:   isFor("b.test"),
		}, {
			Name:    "a Secret in another namespace is reported, and the other listeners are served",
			Prepare: gateway(asks, https("a.test")+", {name: far, hostname: far.test, tls: {certificateRefs: [{name: far, namespace: other}]}}"),
			Want: controllertest.Want{
				Problem: "NoCertificate",
				Error:   "listener far names far, which is not a Secret in this namespace",
				Writes:  create,
				Events:  []string{written, skipped},
			},
			Check: isFor("a.test"),
		}, {
			Name:    "a passthrough listener gets no Certificate",
			Prepare: gateway(asks, "{name: tls, hostname: a.test, tls: {mode: Passthrough, certificateRefs: [name: edge]}}"),
			Want:    controllertest.Want{Problem: "NoCertificate", Error: "add a listener", Events: []string{skipped}},
		}, {
			Name:  "cert-manager's annotations ask, and leave a listener out",
			Flags: []string{"--cert-manager-annotations"},
			Prepare: gateway("cert-manager.io/cluster-issuer: corp, cert-manager.io/ignore-tls-listeners: 'old, bought'",
				https("a.test")+", {name: bought, hostname: b.test, tls: {certificateRefs: [name: bought]}}"),
			Want:  controllertest.Want{Writes: create, Events: []string{written}},
			Check: isFor("a.test"),
		}, {
			Name:    "tls-acme is read only on an Ingress",
			Flags:   []string{"--cert-manager-annotations"},
			Prepare: gateway("kubernetes.io/tls-acme: 'true'", https("a.test")),
		}, {
			Name:    "with listenersets, a Gateway needs no TLS listener of its own",
			Flags:   []string{"--controllers=listenersets"},
			Prepare: gateway(asks, "{name: http}"),
		}, {
			Name:    "a listener that loses its hostname keeps its Certificate",
			Prepare: changedTo(asks, https("")),
			Want:    controllertest.Want{Problem: "NoCertificate", Error: "listener https needs a hostname", Events: []string{skipped}},
			Check:   isFor("a.test"),
		}, {
			Name:    "the Certificate goes with the annotation",
			Prepare: changedTo("", https("a.test")),
			Want:    controllertest.Want{Writes: []string{"delete configmaps edge.certificate"}},
		}, {
			Name: "a write that fails is reported",
			Prepare: func(s *controllertest.Scene) {
				putGateway(s, asks, https("a.test"))
				s.BreakRequests("create", "configmaps")
			},
			Want: controllertest.Want{
				Error:  controllertest.Broken,
				Writes: []string{"create configmaps edge.certificate: 500"},
				Events: []string{"Warning RequestFailed"},
			},
		}},
	}.Run(t)
}
