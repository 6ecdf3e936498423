package manual

import (
	"time"

	"github.com/certlet/certlet/test/programs"
)

// setUp is what a page takes for granted. The zero value is certlet with its default flags in the namespace team.
type setUp struct {
	// namespaces are named as on the page, with at least three letters. The first is the kubeconfig's.
	namespaces []string
	// steps run in order before the page does. If there are any, they must install certlet unless the page does.
	steps []step
	// programs are on the PATH, beside certlet, kubectl and openssl.
	programs []programs.Program
	// clusterAdmin lets the reader do anything, and not only what the admin of the namespaces may.
	// Such a page must apply no webhook or APIService that points at a Service; see webhookOnLoopback.
	clusterAdmin bool
	// plainBlocks also runs the page's sh blocks and applies its yaml blocks. After each, every object must become Ready.
	plainBlocks bool
}

func setUpOf(path string) setUp {
	s := setUps[path]
	if s.namespaces == nil {
		s.namespaces = []string{"team"}
	}
	if s.steps == nil {
		s.steps = []step{install("")}
	}
	return s
}

var (
	notInstalled = []step{}
	webService   = sh("kubectl create service clusterip web --tcp=443")
	// corpCA is a CA that the user made, in the Secret corp-ca and the files corp.crt and corp.key, with its Issuer corp.
	corpCA = sh(
		"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=corp -days 3650 -keyout corp.key -out corp.crt",
		"kubectl create secret tls corp-ca --cert=corp.crt --key=corp.key",
		"kubectl create configmap corp.issuer --from-literal=spec='ca: {secretName: corp-ca}'",
		"kubectl label configmap corp.issuer certlet.io/kind=Issuer",
		"certlet status --wait")
	// parentCA is a CA in the files parent.crt and parent.key.
	parentCA = sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=parent -keyout parent.key -out parent.crt")
	// idleWebhook is the Service policy, and a webhook of that name. The webhook has no rules, so the API server never calls it.
	idleWebhook = sh("kubectl create service clusterip policy --tcp=443", `kubectl create -f - <<END
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks: [{name: policy.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1"}}]
END`)
	// certManagerObjects are the chart ./shop, and in cert-manager.yaml what it renders.
	certManagerObjects = []step{
		install(""), folder("test/integration/testdata/chart", "shop"), sh("helm template shop ./shop > cert-manager.yaml"),
	}
	helmAndKustomize = []programs.Program{programs.Helm, programs.Kustomize}
)

// setUps lists the pages that must show a run. A page that is not listed is run too, if it has a console block.
var setUps = map[string]setUp{
	"README.md":               {steps: []step{install(""), webService}},
	"docs/getting-started.md": {},
	"docs/certificates.md":    {plainBlocks: true, steps: []step{install(""), webService}},
	"docs/bundles.md":         {plainBlocks: true},
	"docs/kubeconfigs.md":     {plainBlocks: true, steps: notInstalled},
	"docs/cluster-trust.md":   {clusterAdmin: true, steps: []step{idleWebhook}},
	"docs/openshift.md":       {steps: []step{routeAPI}},
	"docs/policy.md":          {plainBlocks: true},
	"docs/rotation.md":        {plainBlocks: true, steps: []step{install(""), example("service-certificate"), corpCA}},
	"docs/signer.md":          {namespaces: []string{"pki", "shop"}, steps: []step{install(""), corpCA}},
	"docs/acme.md":            {steps: []step{internet, install("")}},
	"docs/dns-providers.md":   {steps: []step{internet, install("")}},
	"docs/vault.md":           {steps: []step{vaultServer, parentCA}},
	"docs/cert-manager.md":    {programs: helmAndKustomize, steps: certManagerObjects},
	"docs/gitops.md":          {programs: helmAndKustomize, steps: certManagerObjects},
	"docs/install.md":         {programs: helmAndKustomize, steps: notInstalled},
	"docs/upgrading.md":       {steps: []step{install(""), example("service-certificate")}},
	"docs/identities.md":      {steps: notInstalled},

	"docs/operating.md":    {},
	"docs/backup.md":       {},
	"docs/revocation.md":   {},
	"docs/run-once.md":     {steps: notInstalled},
	"docs/uninstalling.md": {steps: []step{install(""), example("mutual-tls")}},

	"docs/runbooks/leaked-key.md": {steps: []step{install(""), example("mutual-tls")}},
	"docs/runbooks/stolen-ca.md":  {steps: []step{install(""), example("service-certificate")}},
	"docs/runbooks/restore.md": {namespaces: []string{"team", "recovery"}, steps: []step{
		install(""), example("private-ca"),
	}},
	"docs/runbooks/ca-down.md": {steps: []step{
		vaultServer, install("--issuer-service-accounts=vault"), example("vault"), sealVault,
		sh("kubectl annotate secret api-tls certlet.io/request=renew"),
	}},
	"docs/runbooks/expired-certificate.md": {steps: []step{
		clockBack(91 * 24 * time.Hour), install(""), sh("kubectl apply -f examples/service-certificate"), ready("web-tls.certificate"),
		sh("kubectl scale deployment certlet --replicas=0"), clockBack(0),
	}},
	"docs/runbooks/other-alerts.md": {steps: []step{install(""), example("mutual-tls")}},

	"examples/admission-webhook/README.md": {clusterAdmin: true, steps: []step{
		webhookOnLoopback("examples/admission-webhook/webhook.yaml"),
	}},
	"examples/ci-kubeconfig/README.md":       {steps: notInstalled},
	"examples/cronjob/README.md":             {steps: notInstalled},
	"examples/java-keystore/README.md":       {programs: []programs.Program{programs.Keytool}},
	"examples/letsencrypt-ingress/README.md": {steps: []step{internet, install("")}},
	"examples/restart-on-renewal/README.md":  {steps: notInstalled},
	"examples/shared-issuer/README.md":       {namespaces: []string{"pki", "shop"}, steps: notInstalled},
	"examples/vault/README.md":               {steps: []step{vaultServer}},
	"examples/wildcard-dns01/README.md":      {steps: []step{internet, install("")}},
}
