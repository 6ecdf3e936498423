package convert

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/cli/validate"
)

func resource(kind, metadata, spec string) string {
	return fmt.Sprintf("---\n%skind: %s\nmetadata: {%s}\nspec: {%s}\n", header, kind, metadata, spec)
}

func certificate(fields string) string {
	return resource("Certificate", "name: web", "secretName: web, issuerRef: {name: corp}, "+fields)
}

func acme(fields string) string {
	return resource("Issuer", "name: corp", "acme: {server: 'https://ca.test', privateKeySecretRef: {name: account}, "+fields+"}")
}

func annotated(kind, annotations, spec string) string {
	group := map[string]string{"Ingress": "networking.k8s.io", "Route": "route.openshift.io"}[kind]
	if group == "" {
		group = "gateway.networking.k8s.io"
	}
	return fmt.Sprintf("---\n{apiVersion: %s/v1, kind: %s, metadata: {name: site, annotations: {%s}}, spec: {%s}}\n",
		group, kind, annotations, spec)
}

func bundle(spec string) string {
	return "{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots}, spec: {" + spec + "}}"
}

// outcome is what converting input gives: the output has and lacks some text, and something or nothing is said.
type outcome struct{ input, has, lacks, said string }

// check also holds that the output is valid, and that converting it again changes nothing.
func check(t *testing.T, outcomes []outcome) {
	t.Helper()
	oneLine := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, `"`, "")), " ") }
	for _, o := range outcomes {
		output, said := run(o.input)
		if !strings.Contains(oneLine(output), oneLine(o.has)) || o.lacks != "" && strings.Contains(output, o.lacks) ||
			!strings.Contains(said, o.said) || o.said == "" && said != "" || strings.Contains("\n"+said, "\nline ") {
			t.Errorf("%s\ngave %s\n%s", o.input, said, output)
		}
		objects, err := documents.Read(strings.NewReader(output))
		for _, obj := range objects {
			if err == nil {
				_, err = validate.Object(obj)
			}
		}
		if again, _ := run(output); err != nil || oneLine(again) != oneLine(output) {
			t.Errorf("%s\nis not valid (%v), or converts to\n%s", output, err, again)
		}
	}
}

func TestWhatCertManagerLetsPassIsRepaired(t *testing.T) {
	const name = "commonName: a, "
	check(t, []outcome{
		{certificate("dnsNames: [a.test], isCA: true"), "isCA: true", "", "a CA needs a subject"},
		{certificate("dnsNames: ['', a.test, 'b.test:443']"), "dnsNames: - a.test", "b.test", `"b.test:443" is not a DNS name`},
		{certificate(name + "uris: [web]"), "", "- web", "a value is left out: uris[0]"},
		{certificate(name + "subject: {organizations: ['', Shop]}"), "organizations: - Shop", "", "organizations[0] is left out"},
		{certificate(name + "renewBeforePercentage: 100"), "", "Percentage", "from 1 to 99"},
		{certificate(name + "renewal: {windows: [{cron: '@daily', windowDuration: 1h, timezone: Local}]}"), "@daily", "Local", "UTC"},
		{certificate(name + "keystores: {jks: {create: true, password: pw, alias: ca}}"), "", "alias", "alias of a root"},
		{certificate(name + "keystores: {pkcs12: {create: true, password: pw}}"), "", "profile", "from the next renewal it is Modern2023"},
		{certificate(name + "keystores: {pkcs12: {create: true, password: pw, profile: LegacyRC2}}"), "profile: LegacyRC2", "", ""},
		{certificate(name + "secretTemplate: {labels: {cert-manager.io/a: b, c: d}}"), "labels: c: d", "", "cert-manager.io/a is left out"},
		{certificate(name + "isCA: true, nameConstraints: {permitted: {dnsDomains: ['*.a.test']}}"), "'.a.test'", "", "is now"},
		{acme("solvers: [http01: {gatewayHTTPRoute: {}}]"), "gatewayHTTPRoute", "", "has no parentRefs"},
		{strings.Replace(acme("email: a@a.test"), "https:", "http:", 1), "http://ca.test", "", "has no TLS"},
		{resource("Issuer", "name: a", "vault: {server: 'https://a.test/v', path: pki/sign/a, auth: {aws: {role: a}}}"),
			"aws:", "", "--issuer-ambient-send-to=a.test/v"},
		{acme("email: nobody"), "", "nobody", "acme.email"},
		{acme("solvers: [{selector: {dnsZones: ['*.a.test']}, http01: {ingress: {}}}]"), "*.a.test", "", ""},
		{acme("solvers: [http01: {ingress: {name: a, ingressTemplate: {metadata: {labels: {a: b}}}}}]"), "", "Template", "existing Ingress"},
		{acme("solvers: [http01: {ingress: {ingressTemplate: {metadata: {annotations: {a/server-snippet: x}}}}}]"), "", "snippet", "is left out"},
		{acme("solvers: [http01: {gatewayHTTPRoute: {}}]") + annotated("Gateway", "cert-manager.io/issuer: corp", ""),
			"parentRefs: - kind: Gateway name: site", "", "had no parentRefs"},
		{resource("Issuer", "name: a", "ca: {secretName: a, ocspServers: [ocsp.test]}"), "", "ocsp.test", "ca.ocspServers[0]"},
		{resource("Issuer", "name: "+strings.Repeat("a", 253), "selfSigned: {}"), "certlet.io/name: " + strings.Repeat("a", 253), ".issuer", ""},
	})
}

func TestVariablesPassThrough(t *testing.T) {
	const helm = header + `kind: Certificate
metadata:
  name: {{ include "name" . }}
spec:
  secretName: "{{ include "name" . }}-tls"
  dnsNames:
  - {{ .Release.Name }}.{{ .Release.Namespace }}.svc
  privateKey: {size: {{ .Values.size }}}
  issuerRef: {name: corp}
`
	check(t, []outcome{
		{certificate(`dnsNames: ["app.${DOMAIN}"]`), "- app.${DOMAIN}", "", "was not checked: ${DOMAIN}"},
		{certificate(`dnsNames: [app.${DOMAIN}], duration: ${LIFE}`), "duration: ${LIFE}", "", "${DOMAIN}, ${LIFE}"},
		{certificate(`dnsNames: [$(SERVICE).svc]`), "$(SERVICE).svc", "", "kustomize's vars do not reach"},
		{acme("email: $EMAIL, externalAccountBinding: {keyID: a, keySecretRef: {name: eab, key: k}}"),
			"email: $EMAIL", "", "kubectl annotate secret eab certlet.io/send-to=ca.test"},
		{helm, "- {{ .Release.Name }}.{{ .Release.Namespace }}.svc privateKey: size: {{ .Values.size }}", `\`, `{{ include "name" . }}`},
		{annotated("Ingress", "cert-manager.io/issuer: $ISSUER, cert-manager.io/private-key-size: '${BITS}'", "tls: [{}]"),
			"size: ${BITS}", "", "$ISSUER, ${BITS}"},
		{certificate("commonName: a, keystores: {jks: {create: true, password: $ecret}}"), "$ecret", "", ""},
		{"{kind: ConfigMap, data: {a: $masked-0a$}}", "a: $masked-0a$", "", ""},
	})
}

func TestBundles(t *testing.T) {
	const source, target = "sources: [useDefaultCAs: true], ", "target: {configMap: {key: ca.pem}"
	check(t, []outcome{
		{bundle(source + target + ", namespaceSelector: {}}"), "configMap: key: ca.pem name: roots", "Selector", "in one namespace"},
		{bundle("sources: [secret: {selector: {}, key: a}, secret: {name: b, key: c}], " + target + "}"),
			"sources: - secret: name: b", "", "sources[0] is left out, since certlet takes no selector"},
		{bundle("sources: [configMap: {name: a, includeAllKeys: true}], " + target + "}"), "name: a", "include", "a source for each key"},
		{bundle(source + target + ", secret: {key: a, metadata: {}}}"), "name: roots-secret.bundle", "", "target.secret.metadata"},
		{bundle(source + target + ", additionalFormats: {jks: {key: a.jks}, pkcs12: {key: a.p12, password: pw}}}"),
			"jks: key: a.jks pkcs12: key: a.p12 password: pw", "profile", "so it becomes Modern2023"},
		{bundle(source + target + ", additionalFormats: {pkcs12: {key: a.p12, password: '', profile: LegacyDES}}}"), "", "Legacy", "namespace"},
	})
}

func TestAnnotations(t *testing.T) {
	const issuer, tlsACME = "cert-manager.io/issuer: corp, ", "kubernetes.io/tls-acme: 'true'"
	const listeners = "listeners: [{name: a, hostname: a.test, tls: {certificateRefs: [name: one]}}, " +
		"{name: b, hostname: b.test, tls: {certificateRefs: [name: two]}}]"
	check(t, []outcome{
		{annotated("Route", tlsACME, ""), "certlet.io/issuer: letsencrypt", "tls-acme", "--controllers='*,routes'"},
		{annotated("Route", tlsACME, "") + acme(""), "certlet.io/issuer: corp", "", "now names corp"},
		{annotated("Route", "cert-manager.io/issuer-name: corp, cert-manager.io/duration: 24h, cert-manager.io/alt-names: 'b.test, c.test', "+
			"cert-manager.io/uri-sans: 'spiffe://a/b'", "host: a.test"),
			"duration: 24h dnsNames: - a.test - b.test - c.test uris: - spiffe://a/b certlet.io/issuer: corp", "cert-manager", "routes"},
		{annotated("Ingress", issuer+tlsACME, "tls: [{}]"), "certlet.io/issuer: corp", "tls-acme", ""},
		{annotated("Ingress", issuer+"cert-manager.io/ip-sans: 192.0.2.1", "tls: [{secretName: one, hosts: [a.test]}]"),
			"dnsNames: - a.test ipAddresses: - 192.0.2.1 secretName: one issuerRef: name: corp", "io/issuer", "Certificates of its own"},
		{annotated("Gateway", issuer+"cert-manager.io/ignore-tls-listeners: a", listeners), "name: two.certificate", "one.certificate", ": two"},
		{annotated("ListenerSet", issuer, listeners), "name: one.certificate", "io/issuer", ": one, two"},
		{annotated("ListenerSet", issuer, listeners), "", "io/issuer", "--cert-manager-annotations --controllers='*,listenersets'"},
		{annotated("Ingress", "cert-manager.io/cluster-issuer: ''", ""), "", "certlet.io", "still refers to cert-manager"},
		{"{kind: Secret, metadata: {annotations: {cert-manager.io/issuer-name: corp, cert-manager.io/alt-names: a}}}", "", "certlet", ""},
	})
}

func TestWhatStillNeedsCertManagerGetsANote(t *testing.T) {
	const chart, patch, other = "a chart's values still ask", "a patch or replacement", "still refers to cert-manager"
	for input, said := range map[string]string{
		"{kind: HelmRelease, spec: {values: {ingress: {annotations: {cert-manager.io/issuer: a}}}}}":    chart,
		"{kind: HelmRelease, spec: {values: {webhook: {certManager: {enabled: true}}}}}":                chart,
		"{kind: HelmRelease, spec: {values: {webhook: {certManager: {enabled: false}}}}}":               "",
		`{kind: Application, spec: {source: {helm: {values: "a:\n  kubernetes.io/tls-acme: 'true'"}}}}`: chart,

		"kind: Pod\nspec:\n  volumes:\n  - csi: {driver: csi.cert-manager.io}": "driver (spec.volumes[0].csi.driver in line 4)",

		"{kind: Kustomization, patches: [{target: {kind: Certificate}}]}":               patch,
		`{kind: Kustomization, spec: {patches: [patch: "kind: Issuer\nspec: {}"]}}`:     patch,
		"{kind: Kustomization, spec: {dependsOn: [name: cert-manager]}}":                other,
		"{kind: Role, rules: [apiGroups: [cert-manager.io]]}":                           other,
		"{kind: Service, metadata: {annotations: {cert-manager.io/issuer: a}}}":         other,
		"{kind: Database, spec: {tls: {issuerRef: {kind: Issuer}}}}":                    "tells an operator",
		"{apiVersion: policy.cert-manager.io/v1alpha1, kind: CertificateRequestPolicy}": "an add-on of cert-manager",
		"{kind: Pod, status: {message: cert-manager.io}}":                               "",
		resource("Certificate", "name: a", "commonName: a, secretName: a"):              "if this is a patch",
		certificate("commonName: a") + certificate("commonName: b"):                     "another of this name",
	} {
		check(t, []outcome{{input: input, said: said}})
	}
}

func TestRefusals(t *testing.T) {
	selfSigned := func(kind, namespace string) string {
		return resource(kind, "name: main, namespace: "+namespace, "selfSigned: {}")
	}
	naming := func(kind string) string {
		return resource("Certificate", "name: a, namespace: team", "secretName: a, commonName: a, issuerRef: {name: main, kind: "+kind+"}")
	}
	const changes = "the Issuer of that name would sign it instead"
	for input, want := range map[string]string{
		naming("ClusterIssuer") + selfSigned("Issuer", "team"): changes,
		naming("Issuer") + selfSigned("ClusterIssuer", "any"):  "the ClusterIssuer of that name would sign it instead",

		annotated("Ingress", "cert-manager.io/cluster-issuer: main", "tls: [{}]") + selfSigned("Issuer", "team"): changes,

		resource("Certificate", "name: a", "duration: 24h"):                  "secretName: is required; if this is a patch",
		resource("Issuer", "name: a", "acme: {email: a@b.test}"):             "if this is a patch",
		certificate("dnsNames: ['a b']"):                                     `"a b" is not a DNS name`,
		certificate("commonName: a, renewBeforePercentage: '50'"):            "without quotes",
		certificate("dnsNames: [$A], usage: [any]"):                          "did you mean usages?",
		strings.Replace(certificate(""), "corp", "corp, group: pca.test", 1): "have it sign an intermediate CA",
		resource("CertificateRequest", "name: a", ""):                        "write a Certificate instead",
		resource("certificate", "name: a", ""):                               "did you mean Certificate?",

		bundle("sources: [secret: {selector: {}}], target: {configMap: {key: a}}"):              "chosen by selector",
		annotated("Route", "cert-manager.io/issuer-name: a", "tls: {termination: passthrough}"): "write a Certificate",
	} {
		if _, said := run(input); !strings.Contains(said, "line ") || !strings.Contains(said, want) {
			t.Errorf("%s\ngave %s", input, said)
		}
	}
	check(t, []outcome{{input: naming("ClusterIssuer") + selfSigned("Issuer", "other"), said: "kubectl get clusterissuer main"}})
}
