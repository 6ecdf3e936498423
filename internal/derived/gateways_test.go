package derived

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestTheCertificatesOfAGateway(t *testing.T) {
	listener := func(host, ref string) string {
		return fmt.Sprintf("{name: l, hostname: %q, tls: {certificateRefs: [{%s}]}},", host, ref)
	}
	for _, c := range []struct{ listeners, want, problem string }{
		{listener("a", "name: s") + listener("*.b", "name: s") + "{name: http, hostname: c}", "s [a *.b];", ""},
		{listener("a", "name: s, group: core, kind: Secret, namespace: team"), "s [a];", ""},
		{listener("a", "name: s") + listener("b", "name: t, namespace: other"), "s [a];", "not a Secret in this namespace"},
		{listener("a", "name: s, kind: ConfigMap"), "", "not a Secret"},
		{listener("", "name: s"), "s [];", "listener l needs a hostname"},
		{"{hostname: a, tls: {mode: Passthrough, certificateRefs: [name: s]}}", "", "add a listener"},
	} {
		var obj unstructured.Unstructured
		if err := yaml.Unmarshal([]byte("metadata: {namespace: team}\nspec: {listeners: ["+c.listeners+"]}"), &obj.Object); err != nil {
			t.Fatal(err)
		}
		certificates, err := ReadListeners(&obj).certificates(nil)
		var got string
		for _, cert := range certificates {
			got += fmt.Sprintf("%s %v;", cert.SecretName, cert.DNSNames)
		}
		if got != c.want || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %q, %v", c.listeners, got, err)
		}
	}
}
