package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

const testImage = "registry.example.com/certlet:v1"

func inCheckout(path string) string { return filepath.Join(rig.Must(programs.Root()), path) }

// helm runs a verb on the chart, as the release certlet.
func helm(team *rig.Team, verb, values string) (string, error) {
	return team.Try(values, rig.Program(team.TB, programs.Helm), verb, "certlet", inCheckout("manifests/chart"),
		"--namespace="+team.Namespace, "--set=image="+testImage, "--values=-")
}

func mustHelm(team *rig.Team, verb, values string) string {
	team.Helper()
	out, err := helm(team, verb, values)
	team.Check(err)
	return out
}

// overlay returns a folder with the overlay that the manual shows.
func overlay(team *rig.Team) string {
	team.Check(os.CopyFS(filepath.Join(team.Dir, "certlet", "manifests"), os.DirFS(inCheckout("manifests"))))
	_, example, _ := strings.Cut(string(checkoutFile("docs/install.md")), "# kustomization.yaml\n")
	example, _, _ = strings.Cut(example, "```")
	team.File("kustomization.yaml", []byte(strings.Replace(example, "namespace: team", "namespace: "+team.Namespace, 1)))
	return team.Dir
}

// decodeAll returns the objects in a YAML stream by kind and name, and fails on a field that Kubernetes lacks.
func decodeAll(team *rig.Team, stream string) map[string]runtime.Object {
	team.Helper()
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	all := map[string]runtime.Object{}
	for document := range strings.SplitSeq("\n"+stream, "\n---") {
		if !strings.Contains(document, "kind:") {
			continue
		}
		obj, kind, err := decoder.Decode([]byte(document), nil, nil)
		team.Check(err)
		switch workload := obj.(type) {
		case *appsv1.Deployment:
			slices.Sort(workload.Spec.Template.Spec.Containers[0].Args)
		case *batchv1.CronJob:
			slices.Sort(workload.Spec.JobTemplate.Spec.Template.Spec.Containers[0].Args)
		}
		all[kind.Kind+"/"+obj.(metav1.Object).GetName()] = obj
	}
	return all
}

func sameObjects(team *rig.Team, want, got string) {
	team.Helper()
	if diff := cmp.Diff(decodeAll(team, want), decodeAll(team, got)); diff != "" {
		team.Errorf("the objects differ from those that certlet prints (-certlet +other):\n%s", diff)
	}
}

// runDeployed checks a Deployment's pod, and starts a process as a kubelet would start its container.
func runDeployed(team *rig.Team, name string) *rig.Replica {
	team.Helper()
	team.Kubectl(team.AsClusterAdmin(), "label", "namespace", team.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	pod := rig.Must(team.Client.AppsV1().Deployments(team.Namespace).Get(team.Context(), name, metav1.GetOptions{})).Spec.Template.Spec
	admit := func(spec corev1.PodSpec) error {
		_, err := team.Client.CoreV1().Pods(team.Namespace).Create(team.Context(),
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	lax := pod
	lax.SecurityContext = nil
	team.Eventually(func() error { return rig.Holds(fmt.Sprint(admit(lax)), "violates PodSecurity") })
	team.Eventually(func() error { return admit(pod) })
	container := pod.Containers[0]
	if pod.SecurityContext.RunAsUser != nil || container.SecurityContext.RunAsUser != nil || container.Image != testImage {
		team.Errorf("the pod fixes its user, or has another image: %v", pod)
	}

	// OpenShift's restricted-v2 admits these only with the values that it gave the namespace.
	if pod.SecurityContext.FSGroup != nil || pod.SecurityContext.SELinuxOptions != nil || container.SecurityContext.SELinuxOptions != nil {
		team.Errorf("the pod fixes its fsGroup or its SELinux context: %v", pod)
	}

	instance := team.Installed(pod.ServiceAccountName)
	for _, arg := range container.Args {
		instance.Args = append(instance.Args, strings.ReplaceAll(arg, "$$", "$"))
	}
	replica := instance.Start()
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		_, err := replica.Get(probe.HTTPGet.Path)
		team.Check(err)
	}
	return replica
}

func TestEachFormInstallsForANamespaceAdmin(t *testing.T) {
	t.Parallel()
	for form, install := range map[string]func(*rig.Team){
		"manifests": func(team *rig.Team) {
			team.Shell("certlet manifests --network-policy --controllers='*,rollouts' --image=" + testImage + " | kubectl apply -f -")
		},
		"kustomize": func(team *rig.Team) { team.Kubectl("apply", "-k", overlay(team)) },
		"helm":      func(team *rig.Team) { mustHelm(team, "install", "networkPolicy: {enabled: true}") },
	} {
		t.Run(form, func(t *testing.T) {
			team := rig.Parallel(t)
			install(team)
			team.Kubectl("get", "poddisruptionbudget/certlet", "networkpolicy/certlet", "service/certlet-http01")
			runDeployed(team, "certlet")
			issue(team, "web")
		})
	}
}

func TestHelmUpgradeAndUninstall(t *testing.T) {
	team := rig.Parallel(t)
	mustHelm(team, "install", "{name: certs, controllers: [bundles]}")
	mustHelm(team, "upgrade",
		"{name: certs, controllers: ['*', kubeconfigs], grantableRoles: [view], extraArgs: [--cluster-domain=corp.test]}")
	certlet := runDeployed(team, "certs")
	issue(team, "web")
	team.Put("ci.kubeconfig", "{secretName: ci, roles: [view]}")
	team.Ready("ci.kubeconfig")

	certlet.Stop()
	team.Exec(programs.Helm, "uninstall", "certlet")
	if left := team.Kubectl("get", "deployments,services,roles,rolebindings", "-o", "name"); strings.Contains(left, "/certs") {
		t.Errorf("uninstalling left:\n%s", left)
	}
	team.Kubectl("get", "secret", "web", "certlet-ca")
}

func TestKustomizeEqualsManifests(t *testing.T) {
	team := rig.Parallel(t)
	sameObjects(team, team.Certlet("manifests", "--network-policy", "--image="+testImage), team.Kubectl("kustomize", overlay(team)))
}

// Since the Role is among the objects, this holds the chart to certlet rbac too.
func TestChartEqualsManifests(t *testing.T) {
	const everything = "*,rollouts,kubeconfigs,gateways,routes"
	flagsFor := map[string]string{
		"{}":                                            "",
		"{networkPolicy: {enabled: true}}":              "--network-policy",
		"{http01ServiceType: NodePort}":                 "--http01-service-type=NodePort",
		"{name: 'no'}":                                  "--name=no",
		"{leaderElect: false, replicas: 1}":             "--leader-elect=false",
		"{enableGatewayAPI: true}":                      "--enable-gateway-api",
		"{controllers: [routes], routesCopyKeys: true}": "--controllers=routes --routes-copy-keys",
		"{certManagerCompat: true}":                     "--cert-manager-compat",
		"{grantableRoles: [view]}":                      "--grantable-roles=view",

		"{controllers: '" + everything + "'}":                          "--controllers=" + everything,
		"{controllers: '" + everything + "', certManagerCompat: true}": "--controllers=" + everything + " --cert-manager-compat",
		"{controllers: ['*', gateways], enableGatewayAPI: false}":      "--controllers=*,gateways --enable-gateway-api=false",
		"{extraArgs: ['--csr-dns-pattern=^node$', --v=2]}":             "--csr-dns-pattern=^node$ --v=2",

		"{controllers: ['*', listenersets], certManagerAnnotations: true}": "--controllers=*,listenersets --cert-manager-annotations",

		"{extraArgs: [--leader-elect-lease-duration=20s]}":        "--leader-elect-lease-duration=20s",
		"{extraArgs: [--v=2, --leader-election-retry-period=1s]}": "--v=2 --leader-election-retry-period=1s",

		"{schedule: '@daily', controllers: [issuers], leaderElect: false}": "--schedule=@daily --controllers=issuers --leader-elect=false",
		"{schedule: '@hourly', extraArgs: [--once-timeout=1h30m0s]}":       "--schedule=@hourly --once-timeout=90m",
		"{issuerAmbientCredentials: true, issuerAmbientSendTo: [a.test, b.test]}": "--issuer-ambient-credentials " +
			"--issuer-ambient-send-to=a.test,b.test",

		"{controllers: ['*', -orders, -challenges], networkPolicy: {enabled: true}}": "--controllers=*,-orders,-challenges " +
			"--network-policy",
		"{controllers: ['*', signer, identities], networkPolicy: {enabled: true}}": "--controllers=*,signer,identities --network-policy",
		"{issuerServiceAccounts: [vault, transit]}":                                "--issuer-service-accounts=vault,transit",
		"{controllers: [kubeconfigs], issuerServiceAccounts: vault}":               "--controllers=kubeconfigs --issuer-service-accounts=vault",
		"{controllers: [kubeconfigs], grantableRoles: [view, Role/ci, ClusterRole/view]}": "--controllers=kubeconfigs " +
			"--grantable-roles=view,Role/ci,ClusterRole/view",
	}
	for name := range strings.FieldsSeq("issuers certificates services ingresses orders challenges bundles rollouts kubeconfigs gateways " +
		"listenersets signer identities") {
		flagsFor["{controllers: ["+name+"]}"] = "--controllers=" + name
		flagsFor["{controllers: ["+name+"], certManagerCompat: true}"] = "--cert-manager-compat --controllers=" + name
	}
	team := rig.Parallel(t)
	for values, flags := range flagsFor {
		printed := team.Certlet(append([]string{"manifests", "--image=" + testImage}, strings.Fields(flags)...)...)
		sameObjects(team, printed, mustHelm(team, "template", values))
		if t.Failed() {
			t.Fatalf("the values were %s", values)
		}
	}
}

func TestChartPassesOnPodSettings(t *testing.T) {
	team := rig.Parallel(t)
	rendered := mustHelm(team, "template", `
imagePullSecrets: [{name: pull}]
serviceAccountAnnotations: {example.com/role: dns}
env: [{name: HTTPS_PROXY, value: proxy.example.com}]
podAnnotations: {example.com/scrape: "true"}
podLabels: {tier: base, app.kubernetes.io/name: other}
nodeSelector: {pool: small}
tolerations: [{key: spot, operator: Exists}]
affinity: {nodeAffinity: {}}
priorityClassName: high
networkPolicy: {enabled: true, metricsFrom: [{podSelector: {matchLabels: {app: scraper}}}], egress: [{ports: [{port: 6443}]}]}`)
	team.Contains(rendered, "name: pull", "role: dns", "HTTPS_PROXY", "scrape:", "pool: small",
		"key: spot", "nodeAffinity", "app: scraper", "port: 6443")
	pod := decodeAll(team, rendered)["Deployment/certlet"].(*appsv1.Deployment).Spec.Template
	if pod.Labels["tier"] != "base" || pod.Labels["app.kubernetes.io/name"] != "certlet" || pod.Spec.PriorityClassName != "high" {
		t.Errorf("the pod has the labels %v and the priority class %q", pod.Labels, pod.Spec.PriorityClassName)
	}
}

func TestChartRefusals(t *testing.T) {
	team := rig.Parallel(t)
	for values, want := range map[string]string{
		"controllers: ['*', cainjector]":                       "certlet rbac",
		"controllers: [csrapprover]":                           "certlet rbac",
		"extraArgs: [--dns01-webhook-groups=acme.example.com]": "certlet rbac",
		"extraArgs: [--leader-elect-resource-name=other]":      "certlet rbac",
		"extraArgs: [--controllers=rollouts]":                  "the value controllers",
		"extraArgs: [--cert-manager-compat]":                   "the value certManagerCompat",
		"extraArgs: [--http-address=:80]":                      "certlet manifests",
		"extraArgs: [--once]":                                  "certlet manifests --once",
		"extraArgs: [-n, other]":                               "--flag=value",
		"controllers: [certificate]":                           "choose from",
		"controllers: [bundles, -bundles]":                     "names both",
		"controllers: [-bundles]":                              "enables nothing",
		"{controllers: [kubeconfigs], grantableRoles: ['*']}":  "neither a ClusterRole",
		"leaderElect: false":                                   "replicas=1",
		"name: a.b":                                            "cannot name certlet",
		"replicaCount: 3":                                      "replicaCount",

		"extraArgs: [--schedule=@daily]":                    "the value schedule",
		"extraArgs: [--once-timeout=1m]":                    "the value schedule",
		"schedule: '@every 1h'":                             "not a minute",
		"schedule: 'TZ=UTC 0 0 * * *'":                      "not a minute",
		"{schedule: '@daily', controllers: [signer]}":       "cannot run on a schedule",
		"{schedule: '@daily', podMonitor: {enabled: true}}": "between runs",
		"podDisruptionBudget: null":                         "--reset-then-reuse-values",
		"podDisruptionBudget: {minAvailable: half}":         "minAvailable",
		"extraContainers: [{name: provider}]":               "image",
	} {
		if _, err := helm(team, "template", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal with %q", values, err, want)
		}
	}
}

func TestChartLeavesAClusterGrantToCertletRBAC(t *testing.T) {
	team := rig.Parallel(t)
	values := "controllers: ['*', cainjector]\nextraArgs: [--inject-targets=validatingwebhookconfiguration/" + team.Namespace + "]\n"
	_, refusal := helm(team, "install", values)
	_, remedy, _ := strings.Cut(fmt.Sprint(refusal), "applied with:\n")
	remedy, _, _ = strings.Cut(remedy, "\n")
	team.Contains(team.Shell(remedy+" "+team.AsClusterAdmin()), "clusterrolebinding")

	team.Contains(mustHelm(team, "install", values+"rbac: {create: false}"), remedy)
	// The rig allows requests at cluster scope to an instance with such a binding.
	runDeployed(team, "certlet").RBAC = "kind: ClusterRoleBinding"
	issue(team, "web")
}
