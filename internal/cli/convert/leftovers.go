package convert

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/documents"
)

// maxPlaces is the number of places that one note lists before it only counts the rest.
const maxPlaces = 3

// leftover is one way in which a document can still depend on cert-manager.
type leftover struct {
	// signs is matched against each setting in the document, written as "path: value".
	signs *regexp.Regexp
	need  Need
	// note has a %s for the places where the signs were found.
	note string
}

// Parts of the signs.
const (
	// certManager matches the name as it is written in fields, flags and environment variables.
	certManager = `cert[-_]?manager`
	// switchedOn matches how charts and operators are told to use cert-manager: by a switch, or as one of several providers.
	switchedOn = `(?i:` + certManager + `(?:(?:[-_.]?|:\s+)(?:enabled?|create))?"?[:=] ?["']?(?:true|yes|enabled)\b` +
		`|--(?:enable|use|with)-` + certManager + `(?:\s|$)` +
		`|(?:provider|backend|type|mode|method|source|strategy|generator|manager|class)"?[:=] ?["']?` + certManager +
		`(?:\.io|\.certificate\.networking\.knative\.dev)?["']?(?:[\s,]|$))`
	// namesIssuer matches the fields and flags in which charts and operators take the Issuer for their Certificates.
	namesIssuer = `(?is:issuer[\w.-]*"?[:=].{0,200}?)\bClusterIssuer\b|(?i:issuer(?:Ref|Conf)\.(?:name: \S|kind: Issuer$)|` +
		`issuerRef:\s+(?:name|kind|group):` +
		`|cluster[-_]?issuer(?:[-_]?name)?[:=] ?["']?[a-z0-9$]|` + certManager + `[\w.-]*issuer[\w.-]*[:=] ?["']?[a-z0-9$])`
	// annotationKey matches cert-manager's annotations. In Helm's --set syntax, a dot in a key has a backslash before it.
	annotationKey = `cert-manager\\*\.io|tls-acme`
	// chartValues matches the fields in which Flux, Argo CD, k3s, Fleet, Crossplane, Cluster API and kustomize keep a chart's values.
	chartValues = `^(?:spec\.(?:forProvider\.)?(?:values|valuesContent|valuesTemplate|set|templatePatch)` +
		`|(?:spec\.)?helmCharts\[\d+\]\.values\w*|spec\.(?:\S+\.)?helm)\b`

	compatRemedy = "run certlet with --cert-manager-compat and keep cert-manager's CRDs"
)

// If several leftovers match a setting, only the first is reported.
var leftovers = []leftover{
	{
		regexp.MustCompile(`csi\.cert-manager\.io`),
		usesCSI,
		"a volume still needs cert-manager's CSI driver (%s); give convert --image to make it the pod's identity, " +
			"or write a Certificate and mount its Secret",
	},
	{
		regexp.MustCompile(`cert-manager-istio-csr`),
		certain("istio-csr"),
		"it uses istio-csr (%s), which creates CertificateRequests, and certlet serves none; " +
			"keep cert-manager, or give istiod a CA of its own",
	},
	{
		regexp.MustCompile(`(?s)^(spec\.)?(patches\w*|replacements|vars|varReference|nameReference|postRenderers)\[.*` +
			`(cert-manager\.io/v1|group: "?cert-manager\.io|kind: "?(Certificate|Issuer|ClusterIssuer)\b)`),
		certain("patch"),
		"a patch or replacement is about cert-manager's kinds (%s), and reaches no ConfigMap; convert what kustomize builds",
	},
	{
		regexp.MustCompile(`(?s)` + chartValues + `.*(?:` + annotationKey + `|\bClusterIssuer\b|` + switchedOn + `|` + namesIssuer + `)`),
		certain("chart values"),
		"a chart's values still ask for cert-manager (%s); have the chart rendered through certlet convert, " +
			"or run certlet with --cert-manager-annotations if they only annotate Ingresses or Gateways, " +
			"and otherwise with --cert-manager-compat",
	},
	{
		regexp.MustCompile(`^apiVersion: \S*(?:cert-?manager|issuer\.jetstack\.io)|^kind: \w*ClusterIssuer$`),
		certain("add-on of cert-manager"),
		"it is for an add-on of cert-manager (%s), such as an external issuer or approver-policy, which certlet does not run; " +
			"replace it with a ca Issuer or a policy",
	},
	{
		regexp.MustCompile(`^spec\.\S*[aA]nnotations\.\S*(?:` + annotationKey + `)`),
		certain("passes on annotations"),
		"it passes cert-manager's annotations on to the objects that are created from it (%s); " +
			"write certlet's annotations there, or run certlet with --cert-manager-annotations",
	},
	{
		regexp.MustCompile(`(?s)^(?:spec|data)\.(?:.*(?:` + switchedOn + `|` + namesIssuer + `)|\S*sslSecrets\.create: true$)`),
		makesCertificates,
		"it tells an operator to create cert-manager's Certificates while it runs (%s), which convert cannot rewrite; " +
			compatRemedy + ", or give the operator a Secret from a Certificate of yours",
	},
	{
		regexp.MustCompile(`^(?:spec\.dependsOn|dependencies)\[\d+\]\.name: (?:cert|trust)-manager$`),
		certain("depends on its installation"),
		"it still refers to cert-manager as a dependency (%s), and cannot be installed without it; remove that before cert-manager goes",
	},
	{
		regexp.MustCompile(regexp.QuoteMeta(legacyGroup)),
		possible("names " + legacyGroup),
		"it names " + legacyGroup + " (%s), cert-manager's API group before 0.11, which certlet does not read; " +
			"remove that, or write cert-manager.io there and convert it again",
	},
	{
		regexp.MustCompile(annotationKey + `|trust-manager\.io|\bClusterIssuer\b|` + switchedOn + `|` + namesIssuer +
			`|^spec\.(chart\.spec\.chart|source\.chart): (cert|trust)-manager$`),
		possible("refers to it"),
		"it still refers to cert-manager (%s), which certlet does not read there; change or remove that before cert-manager goes",
	},
}

// switchedOff matches the name of a switch that turns cert-manager off when it is true.
var switchedOff = regexp.MustCompile(`(?i)(?:disable|skip|without|\bno)[-_]?` + certManager)

// informational matches the fields that only record or describe something, and so ask nothing of cert-manager.
var informational = regexp.MustCompile(`^(status|metadata\.(managedFields|ownerReferences)|metadata\.annotations\.` +
	regexp.QuoteMeta(corev1.LastAppliedConfigAnnotation) + `)\b|\.(description|runbook_url|_example)$|\.openAPIV3Schema\.`)

// Leftovers returns the notes and needs of a document that convert leaves as it is.
func Leftovers(document documents.Node) (result Result) {
	// Gardener's certificate controller has fields with the same names as cert-manager's.
	if document.Group() == "cert.gardener.cloud" {
		return Result{}
	}

	places := make([][]string, len(leftovers))
	var rules rbacRules
	var metrics metricUses
	for s := range settings(document) {
		if isRBACRule(s.node) {
			rules.add(s)
			continue
		}
		if !mayMatter(s.text) || informational.MatchString(s.path) {
			continue
		}

		metrics.add(s)
		text := switchedOff.ReplaceAllString(s.text, "")
		if i := slices.IndexFunc(leftovers, func(l leftover) bool { return l.signs.MatchString(text) }); i >= 0 {
			places[i] = append(places[i], s.place())
		}
	}

	for i, found := range places {
		if len(found) > 0 {
			result.needf(leftovers[i].need, leftovers[i].note, firstOf(found, maxPlaces))
		}
	}
	rules.report(&result)
	metrics.report(&result)
	if rendersChart(document) {
		result.Needs = append(result.Needs, possible("its chart is not rendered in this input"))
	}
	if !slices.Contains(result.Needs, makesCertificates) {
		reportKnownOperator(document, &result)
	}
	return result
}

// rendersChart reports whether a GitOps tool renders a Helm chart for the document. Many charts use cert-manager by default.
func rendersChart(document documents.Node) bool {
	switch document.Get("kind").Text() {
	case "HelmRelease", "HelmChart":
		return true
	case "Application", "ApplicationSet":
		for path := range document.Walk() {
			if strings.HasSuffix(path, ".chart") || strings.HasSuffix(path, ".helm") {
				return true
			}
		}
	}
	return false
}

// mayMatter is a cheap test that keeps most of a large file away from the regular expressions.
func mayMatter(text string) bool {
	words := []string{"anager", "ANAGER", "ssuer", "SSUER", "tls-acme", "Certificate", "sslSecrets"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
