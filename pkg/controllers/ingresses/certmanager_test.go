package ingresses_test

import (
	"slices"
	"testing"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

func overrides(want spec.SolverOverride) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		if got := s.Object(objects.Certificate, "site").SolverOverride(); got != want {
			s.T.Errorf("the solver's override is %+v, want %+v", got, want)
		}
	}
}

func TestCertManagersAnnotations(t *testing.T) {
	const theirs, inPlace = "cert-manager.io/cluster-issuer: corp", ", acme.cert-manager.io/http01-edit-in-place: 'true'"
	created := controllertest.Want{Writes: []string{"create configmaps site.certificate"}, Events: []string{"Normal CertificateWritten"}}
	refused := func(message string) controllertest.Want {
		return controllertest.Want{Problem: "InvalidAnnotation", Error: message, Events: []string{"Warning InvalidAnnotation"}}
	}
	controllertest.Table{
		Controller: "ingresses",
		Flags:      []string{"--cert-manager-annotations"},
		Key:        "site",
		Cases: []controllertest.Case{{
			Name:  "a cluster-issuer is the Issuer of that name",
			Given: ingress(theirs+", kubernetes.io/tls-acme: 'true', cert-manager.io/issuer: '', cert-manager.io/email-sans: ''", oneHost),
			Want:  created,
			Check: isFor("corp", "a.test"),
		}, {
			Name:  "certlet's annotation wins",
			Given: ingress(theirs+", certlet.io/issuer: public", oneHost),
			Want:  created,
			Check: isFor("public", "a.test"),
		}, {
			Name:  "alt-names and ip-sans join the hosts",
			Given: ingress(theirs+", cert-manager.io/alt-names: 'C.test, a.test,b.test,', cert-manager.io/ip-sans: '192.0.2.1, ::1'", oneHost),
			Want:  created,
			Check: func(s *controllertest.Scene) {
				isFor("corp", "a.test", "b.test", "c.test")(s)
				if got := s.Object(objects.Certificate, "site").Certificate.IPAddresses; !slices.Equal(got, []string{"192.0.2.1", "::1"}) {
					s.T.Errorf("the addresses are %q", got)
				}
			},
		}, {
			Name:  "a bad alternative name is reported",
			Given: ingress(theirs+", cert-manager.io/alt-names: 'https://b.test'", oneHost),
			Want:  refused(`in cert-manager.io/alt-names, "https://b.test"`),
		}, {
			Name:  "a name in ip-sans is reported",
			Given: ingress(theirs+", cert-manager.io/ip-sans: b.test", oneHost),
			Want:  refused(`"b.test" is not an IP address`),
		}, {
			Name:    "an empty Issuer neither selects the built-in CA nor deletes the Certificate",
			Given:   ingress(theirs, oneHost),
			Prepare: syncedThen(ingress("cert-manager.io/cluster-issuer: ''", oneHost)),
			Want:    refused("is empty"),
			Check:   isFor("corp", "a.test"),
		}, {
			Name:  "two Issuers are reported",
			Given: ingress(theirs+", cert-manager.io/issuer: public", oneHost),
			Want:  refused("name two Issuers"),
		}, {
			Name:  "tls-acme alone is told to name an Issuer",
			Given: ingress("kubernetes.io/tls-acme: 'true'", oneHost),
			Want:  refused("no default Issuer"),
		}, {
			Name:  "edit-in-place names the Ingress to the solver",
			Given: ingress(theirs+inPlace, oneHost),
			Want:  created,
			Check: overrides(spec.SolverOverride{IngressName: "site"}),
		}, {
			Name:  "a class is passed to the solver",
			Given: ingress(theirs+", acme.cert-manager.io/http01-ingress-class: edge", oneHost),
			Want:  created,
			Check: overrides(spec.SolverOverride{IngressClass: "edge"}),
		}, {
			Name:    "the override goes with its annotation",
			Given:   ingress(theirs+inPlace, oneHost),
			Prepare: syncedThen(ingress(theirs, oneHost)),
			Want:    controllertest.Want{Writes: []string{"patch configmaps site.certificate"}, Events: created.Events},
			Check:   overrides(spec.SolverOverride{}),
		}, {
			Name:    "a second sync writes nothing",
			Given:   ingress(theirs+inPlace, oneHost),
			Prepare: syncedThen(ingress(theirs+inPlace, oneHost)),
		}},
	}.Run(t)
}
