package convert

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
)

// How each of the three verdicts begins.
const (
	needed   = "do not uninstall"
	perhaps  = "check before you uninstall"
	unneeded = "nothing in this input needs"
)

// needCase is an input, how its verdict begins, and a part of its notes. An empty note means that there is none.
type needCase struct{ input, verdict, note string }

func checkNeeds(t *testing.T, converter Converter, cases []needCase) {
	t.Helper()
	for _, c := range cases {
		objects, err := documents.Read(strings.NewReader("---\n" + c.input))
		if err != nil {
			t.Fatal(c.input, err)
		}
		converter := converter
		converter.Survey(objects)
		var verdict Verdict
		var notes []string
		for _, obj := range objects {
			result, err := converter.Convert(obj)
			if err != nil {
				notes = append(notes, err.Error())
			}
			notes = append(notes, result.Notes...)
			verdict.Add(obj.Name(), result.Needs)
		}

		said := strings.Join(notes, "\n")
		if !strings.HasPrefix(verdict.String(), c.verdict) || !strings.Contains(said, c.note) || (said == "") != (c.note == "") {
			t.Errorf("%s\ngave %s\n%s\nwant %q and %q", c.input, said, &verdict, c.verdict, c.note)
		}
	}
}

func custom(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}, spec: {%s}}\n", apiVersion, kind, spec)
}

func TestOperatorsThatCreateCertificates(t *testing.T) {
	const told, byDefault = "tells an operator to create cert-manager's Certificates while it runs", "unless you have given it Secrets"
	database := func(spec string) string { return custom("example.com/v1", "Database", spec) }
	container := func(fields string) string {
		return custom("apps/v1", "Deployment", "template: {spec: {containers: [{"+fields+"}]}}")
	}
	collector := func(mtls string) string {
		return custom("opentelemetry.io/v1beta1", "OpenTelemetryCollector", "targetAllocator: {mtls: {"+mtls+"}}")
	}
	checkNeeds(t, Converter{}, []needCase{
		{database("mTLS: {provider: cert-manager}"), needed, "(spec.mTLS.provider in line 2), which convert cannot rewrite; " + compatRemedy},
		{database("tls: {certProvider: CertManager}"), needed, told},
		{database("tls: {issuerConf: {name: corp}}"), needed, told},
		{database("tls: {issuerRef: {name: corp}}"), needed, told},
		{database("tls: {clusterIssuerName: corp}"), needed, told},
		{database("certManager: {enabled: true}"), needed, told},
		{database("certManager: {issuerName: corp}"), needed, told},
		{database("useCertManager: true"), needed, told},
		{database("listenersConfig: {sslSecrets: {create: true}}"), needed, told},
		{database("ingress: {annotations: {cert-manager.io/cluster-issuer: corp}}"), needed, "write certlet's annotations there"},
		{container("args: [--enable-cert-manager]"), needed, told},
		{container("args: [--cert-provider=cert-manager]"), needed, told},
		{container("env: [{name: ENABLE_CERT_MANAGER, value: 'true'}]"), needed, told},
		{container("env: [{name: CA_ADDR, value: 'cert-manager-istio-csr.cert-manager.svc:443'}]"), needed, "uses istio-csr"},
		{`{kind: ConfigMap, data: {issuerRef: "kind: ClusterIssuer\nname: corp"}}`, needed, told},
		{"{kind: ConfigMap, data: {certificate-class: cert-manager.certificate.networking.knative.dev}}", needed, told},
		{custom("operator.cluster.x-k8s.io/v1alpha2", "CoreProvider", ""), needed, "--cert-manager-compat"},
		{custom("awspca.cert-manager.io/v1beta1", "AWSPCAIssuer", ""), needed, "an add-on of cert-manager"},
		{custom("certmanager.step.sm/v1beta1", "StepIssuer", ""), needed, "an add-on of cert-manager"},
		{resource("Issuer", "name: a, ownerReferences: [{kind: Database, controller: true}]", "selfSigned: {}"), needed, "will make it again"},

		{custom("pxc.percona.com/v1", "PerconaXtraDBCluster", ""), perhaps, byDefault},
		{custom("cluster.redpanda.com/v1alpha2", "Redpanda", ""), perhaps, byDefault},
		{collector("enabled: true"), perhaps, byDefault},

		{custom("cluster.redpanda.com/v1alpha2", "Redpanda", "clusterSpec: {tls: {enabled: false}}"), unneeded, ""},
		{custom("pxc.percona.com/v1", "PerconaXtraDBClusterBackup", ""), unneeded, ""},
		{custom("cert.gardener.cloud/v1alpha1", "Certificate", "issuerRef: {name: garden}"), unneeded, ""},
		{collector("enabled: true, useCertManager: false"), unneeded, ""},
		{database("certManager: {enabled: false, issuerRef: {kind: ClusterIssuer, name: corp}}"), unneeded, ""},
		{database("tls: {clusterIssuer: '', issuerRef: {name: ''}}"), unneeded, ""},
		{database("disableCertManager: true, oidc: {issuer: 'https://login.test'}, namespace: cert-manager"), unneeded, ""},
		{container("args: [--enable-cert-manager=false, --disable-cert-manager=true]"), unneeded, ""},
		{`{kind: ConfigMap, data: {_example: "kind: ClusterIssuer"}}`, unneeded, ""},
		{custom("apiextensions.k8s.io/v1", "CustomResourceDefinition", "versions: [schema: {openAPIV3Schema: {enum: [ClusterIssuer]}}]"),
			unneeded, ""},
	})
}

func TestRBACRulesGiveOperatorsAway(t *testing.T) {
	rule := func(group, resource, verb string) string {
		return fmt.Sprintf("rules: [{apiGroups: ['%s'], resources: ['%s'], verbs: [get, '%s']}]", group, resource, verb)
	}
	role := func(group, resource, verb string) string {
		return "{kind: ClusterRole, " + rule(group, resource, verb) + "}"
	}
	const creates = "lets an operator create cert-manager's Certificates or Issuers while it runs"
	checkNeeds(t, Converter{}, []needCase{
		{role("cert-manager.io", "certificates", "create"), perhaps, creates + " (rules[0] in line 2)"},
		{role("cert-manager.io", "*", "*"), perhaps, creates},
		{role("cert-manager.io", "certificaterequests", "create"), perhaps, "does not serve, even with --cert-manager-compat"},
		{role("cert-manager.io", "certificates", "watch"), perhaps, "still starts without their CRDs"},
		{custom("operators.coreos.com/v1alpha1", "ClusterServiceVersion",
			"install: {spec: {permissions: [{"+rule("cert-manager.io", "issuers", "create")+"}]}}"), perhaps, creates},
		{role("networking.internal.knative.dev", "certificates", "create"), unneeded, ""},
		{role("*", "*", "*"), unneeded, ""},
	})
}

func TestQueriesOnCertManagersMetrics(t *testing.T) {
	alert := func(query string) string {
		return custom("monitoring.coreos.com/v1", "PrometheusRule", "groups: [rules: [expr: '"+query+"']]")
	}
	checkNeeds(t, Converter{}, []needCase{
		{alert(`certmanager_certificate_ready_status{condition="False"} == 1`), needed, `use certlet_object_ready{kind="Certificate"}`},
		{alert(`absent(up{job="cert-manager"})`), needed, "manifests/alerts.yaml"},
		{`{kind: ConfigMap, data: {a.json: '{"expr": "certmanager_certificate_expiration_timestamp_seconds"}'}}`,
			needed, "use certlet_object_expiry_timestamp_seconds"},
		{alert("certlet_object_ready == 0"), unneeded, ""},
	})

	manual, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, replacement := range metricReplacements {
		metric := strings.TrimSuffix(regexp.MustCompile(`^\w+`).FindString(replacement), "_count")
		if metric != "time" && !strings.Contains(string(manual), "| `"+metric+"` |") {
			t.Errorf("certlet has no metric %s", metric)
		}
	}
}

func TestChartValuesWhereverTheyAreKept(t *testing.T) {
	const chart, values = "a chart's values still ask", "{ingress: {annotations: {cert-manager.io/issuer: corp}}}"
	argo := func(kind, spec string) string { return custom("argoproj.io/v1alpha1", kind, spec) }
	checkNeeds(t, Converter{}, []needCase{
		{argo("Application", "source: {helm: {valuesObject: "+values+"}}"), needed, "--cert-manager-annotations"},
		{argo("ApplicationSet", "template: {spec: {source: {helm: {valuesObject: "+values+"}}}}"), needed, chart},
		{argo("ApplicationSet", "template: {spec: {sources: [helm: {values: '"+values+"'}]}}"), needed, chart},
		{argo("Application", "source: {helm: {parameters: [{name: certManager.enabled, value: 'true'}]}}"), needed, chart},
		{argo("Application", `source: {helm: {parameters: [{name: annotations.cert-manager\.io/issuer, value: a}]}}`), needed, chart},
		{custom("helm.crossplane.io/v1beta1", "Release", "forProvider: {values: "+values+"}"), needed, chart},
		{custom("helm.cattle.io/v1", "HelmChart", "set: {tls.provider: cert-manager}"), needed, chart},
		{custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", "values: {certManager: {enabled: true}}"), needed, chart},
		{argo("Application", "source: {helm: {parameters: [{name: certManager.enabled, value: 'false'}]}}"), perhaps, ""},
	})
}

func TestWhatIsNotConverted(t *testing.T) {
	owned := func(kind, owner string) string {
		return resource(kind, "name: a, ownerReferences: [{kind: "+owner+", name: site, controller: true}]", "")
	}
	const issued = "{kind: Secret, metadata: {name: web, annotations: {cert-manager.io/certificate-name: web}}}\n"
	checkNeeds(t, Converter{}, []needCase{
		{custom("certmanager.k8s.io/v1alpha1", "Certificate", ""), needed, "rewrite it as cert-manager.io/v1"},
		{annotated("Ingress", "certmanager.k8s.io/cluster-issuer: corp", ""), perhaps, "API group before 0.11"},
		{resource("Issuer", "name: a", "venafi: {}"), needed, "venafi"},
		{owned("CertificateRequest", "Pod"), needed, "CSI driver"},
		{owned("CertificateRequest", "Certificate"), unneeded, "left out"},
		{owned("Certificate", "Ingress"), perhaps, "convert that too"},
		{owned("Certificate", "Ingress") + annotated("Ingress", "cert-manager.io/issuer: corp", "tls: [{}]"), unneeded, "left out"},
		{annotated("Ingress", "cert-manager.io/cluster-issuer: corp", "tls: [{}]"), perhaps, "kubectl get clusterissuer corp"},
		{issued, perhaps, "or nothing will renew it"},
		{issued + certificate("commonName: a"), unneeded, ""},
	})
}

func TestCertManagersOwnObjectsAreLeftAsTheyAre(t *testing.T) {
	const injected = "metadata: {name: a, annotations: {cert-manager.io/inject-ca-from-secret: cert-manager/ca}}"
	const labels = "metadata: {labels: {app.kubernetes.io/name: cert-manager, app.kubernetes.io/component: controller}}"
	const goes = "goes with cert-manager"
	own := []needCase{
		{"{kind: ValidatingWebhookConfiguration, " + injected + ", webhooks: [name: webhook.cert-manager.io]}", unneeded, goes},
		{"{kind: MutatingWebhookConfiguration, " + injected + ", webhooks: [name: webhook.cert-manager.io]}", unneeded, goes},
		{"{kind: APIService, " + injected + ", spec: {group: webhook.certmanager.k8s.io}}", unneeded, goes},
		{"{kind: CustomResourceDefinition, " + injected + ", spec: {group: acme.cert-manager.io}}", unneeded, "--cert-manager-compat"},
		{"{kind: ClusterRole, " + labels + ", rules: [{apiGroups: [cert-manager.io], resources: ['*'], verbs: ['*']}]}", unneeded, ""},
		{"{kind: HelmRelease, spec: {chart: {spec: {chart: cert-manager}}, values: {defaultIssuerKind: ClusterIssuer}}}", unneeded, goes},
	}
	checkNeeds(t, Converter{}, own)
	for _, c := range own {
		if output, _ := run(c.input); strings.Contains(output, "certlet.io") {
			t.Errorf("%s\nwas rewritten to %s", c.input, output)
		}
	}

	checkNeeds(t, Converter{}, []needCase{
		{"{kind: APIService, " + injected + ", spec: {group: acme.example.com}}", unneeded, "--inject-targets=apiservice/a"},
		{"{kind: PrometheusRule, " + labels + ", spec: {expr: certmanager_clock_time_seconds}}", needed, "use time()"},
		{"{kind: HelmRelease, spec: {chart: {spec: {chart: cert-manager}}, values: {extraObjects: ['kind: ClusterIssuer']}}}",
			needed, "a chart's values"},
	})
}

func TestAMountedSecretThatNothingCreates(t *testing.T) {
	workload := func(volume, container string) string {
		return custom("apps/v1", "Deployment", "template: {spec: {containers: [{"+container+"}], volumes: [{name: v, "+volume+"}]}}")
	}
	const secret, missing = "secret: {secretName: web-tls}", "which nothing in this input creates"
	mounts := workload(secret, "") + "---\n"
	checkNeeds(t, Converter{}, []needCase{
		{mounts, perhaps, "helm template --api-versions=cert-manager.io/v1"},
		{workload("projected: {sources: [secret: {name: web, items: [key: tls.crt]}]}", ""), perhaps, "the Secret web, " + missing},
		{workload("secret: {secretName: web}", "volumeMounts: [{name: v, mountPath: /tmp/serving-certs}]"), perhaps, missing},
		{workload(secret, "args: [--folder=/etc/web-tls]"), perhaps, missing},
		{custom("batch/v1", "CronJob", "jobTemplate: {spec: {template: {spec: {volumes: [{"+secret+"}]}}}}"), perhaps, missing},
		{mounts + annotated("Ingress", "", "tls: [secretName: web-tls]"), perhaps, missing},

		{workload("secret: {secretName: passwords}", ""), unneeded, ""},
		{workload("secret: {secretName: web-tls, optional: true}", ""), unneeded, ""},
		{mounts + "{kind: Secret, metadata: {name: web-tls}}", unneeded, ""},
		{mounts + resource("Certificate", "name: a", "secretName: web-tls, commonName: a, issuerRef: {name: corp}"), unneeded, ""},
		{mounts + strings.Replace(converted, "secretName: shop", "secretName: web-tls", 1), unneeded, ""},
		{mounts + annotated("Ingress", "cert-manager.io/issuer: corp", "tls: [{secretName: web-tls, hosts: [a.test]}]"), unneeded, ""},
		{mounts + "{kind: Service, metadata: {annotations: {certlet.io/serving-cert-secret: web-tls}}}", unneeded, ""},
		{mounts + custom("external-secrets.io/v1", "ExternalSecret", "target: {name: web-tls}"), unneeded, ""},
		{mounts + custom("batch/v1", "Job", "template: {spec: {containers: [args: [create, --secret-name=web-tls]]}}"), unneeded, ""},
	})
}

func TestAClusterIssuerLandsInTheNamespaceOfAHelmRelease(t *testing.T) {
	in := func(namespace string) string {
		return resource("Certificate", "name: a, namespace: "+namespace,
			"secretName: a, commonName: a, issuerRef: {name: b, kind: ClusterIssuer}")
	}
	release := resource("ClusterIssuer", "name: b", "selfSigned: {}") + in("team")
	checkNeeds(t, Converter{HelmRelease: true}, []needCase{
		{release, unneeded, ""},
		{release + in("other"), unneeded, "convert that with -n other"},
	})
	checkNeeds(t, Converter{HelmRelease: true, Namespace: "other"}, []needCase{{release, unneeded, "convert that with -n team"}})
	checkNeeds(t, Converter{}, []needCase{{release, unneeded, "convert that with -n team"}})
}

func TestTheVerdictCountsEachObjectOnce(t *testing.T) {
	var verdict Verdict
	for i := range maxNamed + 2 {
		verdict.Add(fmt.Sprint("Pod/", i), []Need{possible("refers to it"), usesCSI, notConverted})
	}
	verdict.Add("Service/web", nil)
	verdict.AddUnread("a.yaml")

	const want = "do not uninstall cert-manager yet; it is still needed by 7: Pod/0 (CSI volume), Pod/1 (CSI volume), Pod/2 (CSI volume), " +
		"Pod/3 (CSI volume), Pod/4 (CSI volume), and 2 more; and it may be needed by 1: a.yaml (no objects were read)"
	if got := verdict.String(); got != want {
		t.Errorf("got %s", got)
	}
}
