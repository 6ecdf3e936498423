package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestChartNamesItsImage(t *testing.T) {
	team := rig.Parallel(t)
	const repository = "registry.example.com:5000/certlet"
	for _, helm := range []programs.Program{programs.Helm3, programs.Helm} {
		for values, want := range map[string]string{
			"image=" + repository + ":v2":                      `image: "` + repository + `:v2"`,
			"image.repository=" + repository:                   `image: "` + repository + `:v1.0.0"`,
			"image.repository=" + repository + ",image.tag=v3": `image: "` + repository + `:v3"`,
			"image.repository=certlet,image.pullPolicy=Always": "imagePullPolicy: Always",

			"image.tag=v3":                "set image.repository",
			"image=":                      "set image.repository",
			"image.repository=certlet:v3": "move that to image.tag",
			"image.repository=certlet,image.pullPolicy=often": "pullPolicy",
			"image.name=certlet":                              "name",
		} {
			out, err := team.Try("", rig.Program(t, helm), "template", "certlet", inCheckout("manifests/chart"), "--set="+values)
			if err != nil {
				out = err.Error()
			}
			if wantsPod := strings.HasPrefix(want, "image"); wantsPod != (err == nil) || !strings.Contains(out, want) {
				t.Errorf("%s with %s: want %q in:\n%s", helm, values, want, out)
			}
		}
	}
}

func TestChartTakesAClustersOwnSettings(t *testing.T) {
	team := rig.Parallel(t)
	objects := decodeAll(team, mustHelm(team, "template", `
podSecurityContext: {fsGroup: 2000, seccompProfile: null}
containerSecurityContext: {runAsUser: 1000}
podDisruptionBudget: {minAvailable: 50%}
topologySpreadConstraints:
- {maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}
- {maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {tier: base}}}
extraContainers: [{name: own, image: own, securityContext: {runAsUser: 7}}]
extraVolumes: [{name: roots, configMap: {name: roots}}]
extraVolumeMounts: [{name: roots, mountPath: /roots}]`))
	pod := objects["Deployment/certlet"].(*appsv1.Deployment).Spec.Template.Spec
	budget := objects["PodDisruptionBudget/certlet"].(*policyv1.PodDisruptionBudget).Spec
	const certlets = `{"matchLabels":{"app.kubernetes.io/instance":"certlet","app.kubernetes.io/name":"certlet"}}`
	asJSON := func(part any) string { return string(rig.Must(json.Marshal(part))) }

	team.Contains(asJSON(pod.SecurityContext), `{"runAsNonRoot":true,"fsGroup":2000}`)
	team.Contains(asJSON(pod.Containers[0]), `"runAsUser":1000`, `"readOnlyRootFilesystem":true`, `"mountPath":"/roots"`)
	team.Contains(asJSON(pod.Containers[1]), `"securityContext":{"runAsUser":7}`)
	team.Contains(asJSON(pod.Volumes), `"configMap":{"name":"roots"}`)
	team.Contains(asJSON(pod.TopologySpreadConstraints[0]), `"zone"`, certlets)
	team.Contains(asJSON(pod.TopologySpreadConstraints[1]), `"rack"`, `{"matchLabels":{"tier":"base"}}`)
	team.Contains(asJSON(budget), `{"minAvailable":"50%","selector":`+certlets+`,"unhealthyPodEvictionPolicy":"AlwaysAllow"}`)

	bare := mustHelm(team, "template", "{podDisruptionBudget: {enabled: false}, topologySpreadConstraints: []}")
	if strings.Contains(bare, "kind: PodDisruptionBudget") || strings.Contains(bare, "topologySpreadConstraints") {
		t.Errorf("the budget or the spread is still there:\n%s", bare)
	}
}

// The chart's values are those of the manual.
func TestASidecarIsRestrictedAndGetsNoToken(t *testing.T) {
	team := rig.Parallel(t)
	_, values, _ := strings.Cut(string(checkoutFile("docs/install.md")), "# sidecar-values.yaml\n")
	values, _, _ = strings.Cut(values, "```")
	flags := []string{"manifests", "--image=" + testImage,
		"--sidecar-image=registry.example.com/dns-provider:v1", "--sidecar-env-secret=dns-provider"}

	deployed := team.Certlet(flags...)
	sameObjects(team, deployed, mustHelm(team, "template", values))
	scheduled := team.Certlet(append(flags, "--schedule=17 */6 * * *")...)
	sameObjects(team, scheduled, mustHelm(team, "template", values+"schedule: ' 17  */6 * * *'"))
	team.Apply(deployed + scheduled)

	team.Kubectl(team.AsClusterAdmin(), "label", "namespace", team.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	admit := func(spec corev1.PodSpec) (*corev1.Pod, error) {
		return team.Client.CoreV1().Pods(team.Namespace).Create(team.Context(),
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "certlet"}, Spec: spec}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	for _, spec := range []corev1.PodSpec{
		decodeAll(team, deployed)["Deployment/certlet"].(*appsv1.Deployment).Spec.Template.Spec,
		decodeAll(team, scheduled)["CronJob/certlet"].(*batchv1.CronJob).Spec.JobTemplate.Spec.Template.Spec,
	} {
		lax := spec
		lax.SecurityContext = nil
		team.Eventually(func() error {
			_, err := admit(lax)
			return rig.Holds(fmt.Sprint(err), "violates PodSecurity")
		})
		pod, err := admit(spec)
		team.Check(err)

		hasToken := map[string]bool{}
		for _, container := range append(pod.Spec.Containers, pod.Spec.InitContainers...) {
			hasToken[container.Name] = strings.Contains(fmt.Sprint(container.VolumeMounts), "kube-api-access")
		}
		if diff := cmp.Diff(map[string]bool{"certlet": true, "sidecar": false}, hasToken); diff != "" {
			t.Errorf("which containers have the token (-want +got):\n%s", diff)
		}
	}
}

func TestThePrometheusOperatorsCRDsTakeTheChartsObjects(t *testing.T) {
	team := rig.Parallel(t)
	rig.PrometheusOperator.Install(team)
	team.Apply(mustHelm(team, "template", `
name: certs
podMonitor: {enabled: true, interval: 1m, labels: {release: metrics}}
prometheusRule: {enabled: true, labels: {release: metrics}}`), team.AsClusterAdmin(), "--validate=strict")
	spec := func(kind string) string {
		return team.Kubectl(team.AsClusterAdmin(), "get", kind, "--selector=release=metrics", "--output=jsonpath={.items[0].spec}")
	}

	team.Contains(spec("podmonitors"), `"jobLabel":"app.kubernetes.io/name"`, `"interval":"1m"`, `"app.kubernetes.io/instance":"certs"`)

	// The alerts' own tests must pass with the rules as the API server has stored them.
	team.File("alerts.yaml", []byte(spec("prometheusrules")))
	team.Exec(programs.Promtool, "test", "rules", team.File("alerts_test.yaml", checkoutFile("manifests/alerts_test.yaml")))
}
