package convert

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
)

// run returns the output, and every note and error.
func run(input string) (output, said string) {
	objects, err := documents.Read(strings.NewReader(input))
	if err != nil {
		return "", err.Error()
	}
	var converter Converter
	converter.Survey(objects)
	var converted []documents.Node
	for _, obj := range objects {
		result, err := converter.Convert(obj)
		converted = append(converted, result.Objects()...)
		said += strings.Join(append(result.Notes, ""), "\n")
		if err != nil {
			said += fmt.Sprintf("line %d: %v\n", obj.Line, err)
		}
	}
	var out strings.Builder
	if err := documents.Write(&out, converted...); err != nil {
		return "", err.Error()
	}
	return out.String(), said
}

const (
	header = "apiVersion: cert-manager.io/v1\n"
	clean  = header + `kind: Certificate
metadata:
  name: shop
spec:
  secretName: shop
  dnsNames:
  - shop.example.com
  issuerRef:
    name: corp
    kind: Issuer
`
	converted = `apiVersion: v1
kind: ConfigMap
metadata:
  name: shop.certificate
  labels:
    certlet.io/kind: Certificate
  annotations:
    certlet.io/name: shop
data:
  spec: |
    secretName: shop
    dnsNames:
    - shop.example.com
    issuerRef:
      name: corp
`
	asJSON = `{"apiVersion": "cert-manager.io/v1", "kind": "Certificate",
	"metadata": {"name": "shop", "uid": "1", "managedFields": [{}],
		"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}},
	"spec": {"secretName": "shop", "dnsNames": ["shop.example.com"], "issuerRef": {"name": "corp"}}, "status": {"revision": 1}}`
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, input := range map[string]string{
		"clean":    clean,
		"windows":  "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n"),
		"helm":     "---\n# Source: a.yaml\n---\n\n---\n# Source: b.yaml\n" + strings.ReplaceAll(clean, "shop\n", "shop # why\n") + "---\n",
		"anchors":  strings.NewReplacer("name: shop", "name: &n shop", "secretName: shop", "<<: {secretName: *n}").Replace(clean),
		"json":     asJSON,
		"get list": `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
	} {
		if output, said := run(input); output != converted || said != "" {
			t.Errorf("%s: %s\n%s", name, said, output)
		}
	}
}

func TestEachOutcomeIsNamed(t *testing.T) {
	ingress := func(annotations string) string {
		return "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site, annotations: {" +
			annotations + "}}, spec: {tls: [{}]}}"
	}
	issuer := func(kind, spec string) string {
		return header + "kind: " + kind + "\nmetadata: {name: corp}\nspec: " + spec + "\n"
	}
	const acme = "{acme: {server: 'https://ca.example', privateKeySecretRef: {name: account}, solvers: [%s]}}"
	for _, test := range []struct{ input, output, said string }{
		{"{kind: ConfigMap, data: {a: 'yes', b: '007', c: on, d: 'true'}}", "a: 'yes'\n  b: '007'\n  c: on\n  d: \"true\"", ""},
		{clean + "  revisionHistoryLimit: 1\n", converted, "revisionHistoryLimit is left out"},
		{"\n" + issuer("Issuer", "{venafi: {}}"), "kind: Issuer", "line 2: venafi: is not supported: have it sign an intermediate"},
		{issuer("ClusterIssuer", "{ca: {secretName: root}}"), "name: corp.issuer",
			"copy these Secrets from cert-manager's namespace to yours: root"},
		{issuer("ClusterIssuer", "{selfSigned: {}}") + "---\n" + issuer("Issuer", "{selfSigned: {}}"), "", "would become one"},
		{issuer("Issuer", fmt.Sprintf(acme, "dns01: {rfc2136: {nameserver: ns.example, tsigKeyName: k, tsigSecretSecretRef: "+
			"{name: tsig, key: k}}}")), "", "kubectl annotate secret tsig certlet.io/send-to=ns.example"},
		{issuer("Issuer", fmt.Sprintf(acme, "http01: {ingress: {podTemplate: {}}}")), "ingress: {}", "podTemplate is left out"},
		{issuer("Issuer", fmt.Sprintf(acme, "http01: {ingress: {serviceType: NodePort}}")),
			"ingress: {}", "--http01-service-type=NodePort"},
		{strings.Replace(clean, "kind: Issuer", "group: awspca.example.com", 1), "kind: Certificate", "issuerRef.group"},
		{strings.Replace(clean, "shop\n", "shop\n  ownerReferences: [{kind: Ingress, controller: true}]\n", 1),
			"", "certlet makes it from its Ingress"},
		{ingress(`cert-manager.io/issuer: corp, cert-manager.io/subject-organizations: '"A, Inc.", B', ` +
			`cert-manager.io/private-key-size: '4096'`),
			"size: 4096\n      subject:\n        organizations:\n        - \"A, Inc.\"\n        - \"B\"", ""},
		{ingress("cert-manager.io/issuer: corp, cert-manager.io/duration: soon"), "cert-manager.io/duration", "is not a length of time"},
		{ingress("cert-manager.io/issuer: corp, cert-manager.io/alt-names: a.test"), "", "list all the names"},
		{ingress("kubernetes.io/tls-acme: 'true'"), "", "no default Issuer"},
		{"{kind: APIService, metadata: {name: v1.a, annotations: {cert-manager.io/inject-ca-from: a/b}}}",
			"certlet.io/inject-ca-from", "--inject-targets=apiservice/v1.a"},
		{strings.Replace(clean, "kind: Issuer", "kind: ClusterIssuer", 1), converted, "kubectl get clusterissuer corp"},
		{"{kind: ListenerSet, metadata: {annotations: {cert-manager.io/issuer: corp}}}",
			"cert-manager.io/issuer", "no listener has the hostname"},
		{"{kind: Gateway, metadata: {annotations: {cert-manager.io/issuer: corp}}, spec: {allowedListeners: {namespaces: {from: Same}}}}",
			"certlet.io/issuer", "--controllers='*,gateways,listenersets'"},
		{"kind: X\na: >\n  one\n  two\n\n    indented\n  three\n", "|\n  one two\n\n    indented\n  three\n", ""},
		{`{"kind": "X", "a": "\/\ud83d\ude00"}`, "/", ""},
		{clean + clean, "", "put --- before it"},
		{"just text", "", "it has no kind"},
		{"&a {kind: X, b: *a}", "", "nested deeper than the limit"},
	} {
		if output, said := run(test.input); !strings.Contains(output, test.output) ||
			!strings.Contains(said, test.said) || test.said == "" && said != "" {
			t.Errorf("%s\ngave %s\n%s", test.input, said, output)
		}
	}
}

// FuzzConvert holds that what was converted without a word converts to itself.
func FuzzConvert(f *testing.F) {
	for _, seed := range []string{clean, asJSON,
		"{kind: Ingress, metadata: {annotations: {cert-manager.io/issuer: a, cert-manager.io/secret-template: '{}'}}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		once, said := run(input)
		if _, again := run(once); said == "" && strings.HasPrefix(once, "apiVersion: v1\nkind: ConfigMap") && again != "" {
			t.Errorf("%s\nthen gives: %s", once, again)
		}
	})
}
