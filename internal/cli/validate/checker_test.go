package validate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
)

func TestChecker(t *testing.T) {
	object := func(kind, metadata, spec string) string {
		return fmt.Sprintf("---\n{kind: ConfigMap, metadata: {labels: {certlet.io/kind: %s}, %s}, data: {spec: %q}}\n", kind, metadata, spec)
	}
	const leaf = "secretName: web\ndnsNames: [web.test]\nissuerRef: {name: corp}"
	web, issuer := object("Certificate", "name: dev-web.certificate, namespace: dev", leaf), func(metadata string) string {
		return object("Issuer", metadata, "ca: {secretName: corp-ca}")
	}
	for input, want := range map[string]string{
		web + issuer("name: corp.issuer"):                                           "",
		web + issuer("name: dev-corp.issuer, annotations: {certlet.io/name: corp}"): "",
		web:                                   "warning: it names the Issuer corp, which is not in these files; add it",
		web + issuer("name: dev-corp.issuer"): "if dev-corp is meant, give its ConfigMap the annotation certlet.io/name: corp",
		web + issuer("name: corp.issuer-v2"):  "if corp.issuer-v2 is meant",
		web + issuer("name: corp, namespace: prod"):                                       "for the namespace dev",
		issuer("name: a") + "---\n{kind: Secret, metadata: {name: dev-corp-ca}}":          "if dev-corp-ca is meant, write that name",
		issuer("name: a, annotations: {certlet.io/name: Corp}"):                           "error: the annotation certlet.io/name must be",
		"{kind: APIService, metadata: {annotations: {certlet.io/inject-ca-from: a/web}}}": "names the Certificate web",

		"{apiVersion: cert-manager.io/v1, kind: ClusterIssuer}":                       "warning: certlet does not read a ClusterIssuer",
		"{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle}":                  "warning: certlet does not read a Bundle",
		strings.Replace(web, "ConfigMap", "configmap", 1):                             "error: certlet's objects are ConfigMaps",
		strings.Replace(web, "kind: ConfigMap", "apiVersion: v2, kind: ConfigMap", 1): "error: certlet's objects are ConfigMaps",
		"{apiVersion: certlet.io/v1, kind: Certificate}":                              "error: certlet's objects are ConfigMaps",

		object("Certificate", "name: a", "{secretName: a, commonName: a, usages: [cert sign]}"):     "warning: usages: ",
		object("Certificate", "name: '${APP}'", "secretName: ${APP}\ndnsNames: [{{ .Host }}]"):      "note: what holds a variable",
		object("Certificate", "name: a", "secretName: ${APP}\ncommonName: a\nduration: 1m"):         "error: duration: must be at least",
		"{kind: Secret, metadata: {annotations: {certlet.io/policy: '[dnsNames: [a.${DOMAIN}]]'}}}": "note: what holds a variable",
	} {
		all, err := documents.Read(strings.NewReader(input))
		if err != nil {
			t.Fatal(input, err)
		}
		var said []string
		for _, obj := range all {
			result, err := NewChecker(all).Check(obj)
			for label, messages := range map[string][]string{"note: ": result.Notes, "warning: ": result.Warnings} {
				for _, message := range messages {
					said = append(said, label+message)
				}
			}
			if err != nil {
				said = append(said, "error: "+err.Error())
			}
		}
		if len(said) != min(len(want), 1) || !strings.Contains(strings.Join(said, ""), want) {
			t.Errorf("%s\ngave %q", input, said)
		}
	}
}
