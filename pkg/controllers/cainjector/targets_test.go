package cainjector

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestWhereATargetKeepsItsCABundle(t *testing.T) {
	for _, c := range []struct{ target, object, want string }{
		{"validatingwebhookconfiguration/a", "webhooks: [clientConfig: {caBundle: b2xk}, {}]",
			"/webhooks/0/clientConfig/caBundle=old /webhooks/1/clientConfig/caBundle="},
		{"MutatingWebhookConfigurations/a", "{}", ""},
		{"customresourcedefinition.apiextensions.k8s.io/a.b", "spec: {conversion: {webhook: {}}}",
			"/spec/conversion/webhook/clientConfig/caBundle="},
		{"customresourcedefinition/a.b", "spec: {conversion: {strategy: None}}", ""},
		{" apiservice/v1.a ", "spec: {caBundle: b2xk}", "/spec/caBundle=old"},
	} {
		var obj injectable
		if err := yaml.Unmarshal([]byte(c.object), &obj); err != nil {
			t.Fatal(err)
		}
		parsed, err := parseTarget(c.target)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, p := range parsed.places(&obj) {
			got = append(got, fmt.Sprintf("%s=%s", p.path, p.value))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.target, got, c.want)
		}
	}
}

func TestATargetIsOneObjectOfAKnownKind(t *testing.T) {
	for _, text := range []string{"", "apiservice", "apiservice/", "apiservice/*", "apiservice/a/b", "apiservice/..", "secret/a"} {
		if got, err := parseTarget(text); err == nil {
			t.Errorf("%q: got %s", text, got)
		}
	}
}
