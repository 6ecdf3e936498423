package spec

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestSolverOverride(t *testing.T) {
	read := func(text string) (solver Solver) {
		if err := yaml.UnmarshalStrict([]byte(text), &solver); err != nil {
			t.Fatal(err)
		}
		return solver
	}
	ingress := func(fields string) string { return "http01: {ingress: {" + fields + "}}" }
	route := func(refs string) string { return "http01: {gatewayHTTPRoute: {parentRefs: [" + refs + "]}}" }
	const template, edge = "ingressTemplate: {metadata: {labels: {a: b}}}", "{kind: Gateway, name: edge}"
	gateway := SolverOverride{Parent: ParentRef{Kind: "Gateway", Name: "edge"}, Namespace: "team"}

	for _, c := range []struct {
		override SolverOverride
		// want is empty if the solver stays as it is.
		solver, want string
	}{
		{SolverOverride{IngressName: "site", IngressClass: "b"}, ingress("class: a, " + template), ingress("name: site")},
		{SolverOverride{IngressClassName: "b"}, ingress("class: a, " + template), ingress("ingressClassName: b, " + template)},
		{SolverOverride{IngressClass: "b"}, ingress("name: site"), ingress("class: b")},
		{SolverOverride{IngressName: "site"}, "dns01: {}", ""},
		{SolverOverride{IngressName: "site"}, route(edge), ""},
		{gateway, ingress("class: a"), ""},
		{gateway, route(""), route(edge)},
		{gateway, route("{name: edge, sectionName: http}"), ""},
		{gateway, route("{name: edge, namespace: team}"), ""},
		{gateway, route("{name: edge, namespace: platform}"), route("{name: edge, namespace: platform}, " + edge)},
		{gateway, route("{name: edge, kind: ListenerSet}"), route("{name: edge, kind: ListenerSet}, " + edge)},
	} {
		solver, want := read(c.solver), read(c.solver)
		if c.want != "" {
			want = read(c.want)
		}
		if got := c.override.Apply(solver); !reflect.DeepEqual(got, want) {
			text, _ := yaml.Marshal(got)
			t.Errorf("%+v on %s gives:\n%s", c.override, c.solver, text)
		}
		if !reflect.DeepEqual(solver, read(c.solver)) {
			t.Errorf("%+v changed the Issuer's own solver %s", c.override, c.solver)
		}
	}
}
