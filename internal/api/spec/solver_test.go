package spec

import (
	"strings"
	"testing"
)

const acmeIssuer = "acme:\n  server: https://ca.example/dir\n  privateKeySecretRef: {name: account}\n"

func TestTheMostSpecificSolverWins(t *testing.T) {
	issuer, err := ParseIssuer(acmeIssuer + `  solvers:
  - {http01: {ingress: {class: any}}}
  - {http01: {ingress: {class: labels}}, selector: {matchLabels: {tier: edge}}}
  - {http01: {ingress: {class: zone}}, selector: {dnsZones: [Example.COM.]}}
  - {http01: {ingress: {class: subzone}}, selector: {dnsZones: [eu.example.com]}}
  - {http01: {ingress: {class: name}}, selector: {dnsNames: [www.eu.example.com]}}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ name, tier, want string }{
		{"notexample.com", "", "any"}, {"notexample.com", "edge", "labels"}, {"example.com", "edge", "zone"},
		{"*.eu.example.com", "", "subzone"}, {"www.eu.example.com", "edge", "name"},
	} {
		got := issuer.ACME.SolverFor(test.name, map[string]string{"tier": test.tier}, func(*Solver) bool { return true })
		if got.HTTP01.Ingress.Class != test.want {
			t.Errorf("%+v: got %s", test, got.HTTP01.Ingress.Class)
		}
	}
}

func TestACMEMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"acme: {server: 'ftp://ca.example'}": "must be " +
			"an https URL",
		"acme: {server: 'https://ca.example'}": "privateKeySecretRef.name: is required",
		acmeIssuer +
			"  caBundle: nonsense": "acme.caBundle: holds no PEM",
		acmeIssuer + "  solvers: [http01: {ingress: {class: a, name: b}}]": "only one of",
		acmeIssuer + "  solvers: [http01: {ingress: {podTemplate: {}}}]":   "no solver pod",
		acmeIssuer +
			"  solvers: [http01: {gatewayHTTPRoute: {parentRefs: [{}]}}]": "parentRefs[0].name",
		acmeIssuer + "  solvers: [http01: {ingress: {ingressTemplate: {metadata: {annotations: {a/server-snippet: x}}}}}]": "configure the " +
			"ingress controller",
	} {
		if _, err := ParseIssuer(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
