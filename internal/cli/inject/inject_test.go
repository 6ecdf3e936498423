package inject

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/documents"
)

var injector = Injector{Image: "certlet:v1", Namespace: "team"}

const (
	asking = `metadata: {annotations: {certlet.io/identity: "true"}}`
	plain  = asking + ", spec: {containers: [{name: app}]}"
)

func read(t *testing.T, text string) documents.Node {
	t.Helper()
	objects, err := documents.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func text(t *testing.T, node documents.Node) string {
	t.Helper()
	var out strings.Builder
	if err := documents.Write(&out, node); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func specOf(t *testing.T, obj documents.Node) (spec corev1.PodSpec) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text(t, PodTemplate(obj).Get("spec"))), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestEveryKindGetsTheSidecarOnce(t *testing.T) {
	manifests := []string{
		"{kind: Pod, " + plain + "}",
		"{kind: PodTemplate, template: {" + plain + "}}",
		"{kind: CronJob, spec: {jobTemplate: {spec: {template: {" + plain + "}}}}}",
		"{kind: Pod, metadata: {annotations: {certlet.io/identity: True}}, spec: {volumes: null, containers: [{name: app, env: ~}]}}",
	}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Rollout"} {
		manifests = append(manifests, "{kind: "+kind+", spec: {template: {"+plain+"}}}")
	}
	for _, manifest := range manifests {
		first, err := injector.Inject(read(t, manifest))
		if err != nil || !first.Injected {
			t.Fatalf("%s: %v", manifest, err)
		}
		spec, printed := specOf(t, first.Object), text(t, first.Object)
		if len(spec.InitContainers) != 1 || len(spec.Volumes) != 2 || len(spec.Containers[0].Env) != 1 ||
			!strings.Contains(printed, `certlet.io/identity: "true"`) {
			t.Errorf("%s became:\n%s", manifest, printed)
		}
		if second, err := injector.Inject(read(t, printed)); err != nil || text(t, second.Object) != printed {
			t.Errorf("%s: a second run gave %v:\n%s", manifest, err, text(t, second.Object))
		}
	}
}

func TestAPodOfRootKeepsItsUser(t *testing.T) {
	result, err := injector.Inject(read(t, "{kind: Pod, "+asking+", spec: {securityContext: {runAsUser: 0}, containers: [{name: app}]}}"))
	if err != nil || specOf(t, result.Object).InitContainers[0].SecurityContext.RunAsNonRoot != nil {
		t.Errorf("the kubelet would refuse this (%v):\n%s", err, text(t, result.Object))
	}
}

func TestRefusals(t *testing.T) {
	pod := func(spec string) string { return "{kind: Pod, " + asking + ",\n spec: {" + spec + "}}" }
	mounting := func(name, path string) string {
		return pod(fmt.Sprintf("containers: [{name: app, volumeMounts: [{name: %s, mountPath: %s}]}]", name, path))
	}
	annotated := func(annotations string) string {
		return "{kind: Pod, metadata: {annotations: {" + annotations + "}}, spec: {containers: [{name: app}]}}"
	}
	for _, c := range [][2]string{
		{pod("containers: [{name: certlet-agent, command: [/certlet-agent]}]"), "line 2: the sidecar needs the name certlet-agent"},
		{pod("initContainers: [{name: certlet-agent}], containers: [{name: app}]"), "line 2: the sidecar needs the name certlet-agent"},
		{pod("volumes: [{name: certlet-identity}], containers: [{name: app}]"), "line 2: the sidecar needs the name certlet-identity"},
		{pod("volumes: {name: a}, containers: [{name: app}]"), "line 2: volumes must be a list"},
		{pod("containers: [app]"), "line 2: a container must be a mapping"},
		{pod("containers: [{name: app, env: {A: b}}]"), "line 2: env must be a list"},
		{pod("containers: [{name: app, env: [{name: SPIFFE_ENDPOINT_SOCKET, value: 'unix:///spire'}]}]"), "another Workload API"},
		{pod("os: {name: windows}, containers: [{name: app}]"), "only on Linux"},
		{pod(""), "no containers"},
		{mounting("tls", "/var/run/certlet/"), "line 2: container app mounts the volume tls at /var/run/certlet,"},
		{mounting("tls", "/var/run/certlet/more"), "where its certificate goes"},
		{mounting("tls", "/run/certlet"), "where its certificate goes"},
		{mounting("certlet-agent", "/token"), "for the sidecar alone"},
		{annotated("certlet.io/identity: please"), `is "please"; write "true" or "false"`},
		{annotated("certlet.io/identity: 'true', certlet.io/federates-with: a/b"), `"a/b" is not a trust domain`},
		{"{kind: Deployment, " + asking + ", spec: {template: {spec: {containers: [{name: app}]}}}}", "has no effect here"},
		{"{kind: Pod, metadata: {labels: {certlet.io/identity: 'true'}}}", "has no effect here"},
		{"{kind: Job, metadata: {namespace: '${NS}'}, spec: {template: {" + plain + "}}}", "substitute it first"},
	} {
		obj := read(t, c[0])
		before := text(t, obj)
		result, err := injector.Inject(obj)
		if err == nil || !strings.Contains(err.Error(), c[1]) || text(t, result.Object) != before {
			t.Errorf("%s: got %v, want %q and no change", c[0], err, c[1])
		}
	}
	if _, err := injector.Inject(read(t, mounting("other", "/var/run/certlet-other"))); err != nil {
		t.Error(err)
	}
}

func withCSI(driver, attributes string) string {
	var prefixed []string
	for attribute := range strings.SplitSeq(attributes, "; ") {
		key, value, _ := strings.Cut(attribute, "=")
		prefixed = append(prefixed, fmt.Sprintf("%s/%s: %q", driver, key, value))
	}
	return `{kind: Deployment, spec: {template: {spec: {serviceAccountName: web,
		containers: [{name: app, volumeMounts: [{name: tls, mountPath: /tls}]}],
		volumes: [{name: tls, csi: {driver: ` + driver + `, readOnly: true, volumeAttributes: {` + strings.Join(prefixed, ", ") + `}}}]}}}}`
}

func TestFromCSI(t *testing.T) {
	for manifest, note := range map[string]string{
		withCSI(csiDriver, "issuer-name=corp; issuer-kind=ClusterIssuer; issuer-group=cert-manager.io"):     "--identity-issuer=corp",
		withCSI(csiDriver, "duration=2h; is-ca=False; fs-group=2000; key-encoding=PKCS8; ip-sans="):         "certlet.io/identity-duration: 2h",
		withCSI(csiDriver, "dns-names=web, web.${POD_NAMESPACE}.svc,api.team.svc.cluster.local"):            "select its pods: api, web",
		withCSI(csiDriver, "uri-sans=spiffe://corp.example/ns/${POD_NAMESPACE}/sa/$SERVICE_ACCOUNT_NAME"):   "--trust-domain=corp.example",
		withCSI(csiDriver, "common-name=${SERVICE_ACCOUNT_NAME}; key-usages=server auth, key encipherment"): "ECDSA",
		withCSI(spiffeDriver, "fs-group=2000"):                                                              "identities",
	} {
		result, err := injector.FromCSI(read(t, manifest))
		if err != nil || !strings.Contains(strings.Join(result.Notes, "\n"), note) {
			t.Fatalf("%s: got %v and %q, want a note with %q", manifest, err, result.Notes, note)
		}
		spec, printed := specOf(t, result.Object), text(t, result.Object)
		want := []corev1.VolumeMount{
			{Name: "certlet-identity", MountPath: "/tls", SubPath: "files", ReadOnly: true},
			{Name: "certlet-identity", MountPath: "/var/run/certlet", SubPath: "files", ReadOnly: true},
		}
		if fmt.Sprint(spec.Containers[0].VolumeMounts) != fmt.Sprint(want) || len(spec.InitContainers) != 1 ||
			slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.CSI != nil }) {
			t.Errorf("%s became:\n%s", manifest, printed)
		}
		if again, err := injector.Inject(read(t, printed)); err != nil || text(t, again.Object) != printed {
			t.Errorf("%s: inject then gave %v:\n%s", manifest, err, text(t, again.Object))
		}
	}
	if result, err := injector.FromCSI(read(t, withCSI("secrets-store.csi.k8s.io", "a=b"))); err != nil || result.Injected {
		t.Errorf("another driver's volume: got %v, %v", result, err)
	}
}

func TestFromCSIRefusals(t *testing.T) {
	fine := withCSI(csiDriver, "issuer-name=corp")
	for _, c := range [][2]string{
		{withCSI(csiDriver, "dns-names=${POD_NAME}.${POD_NAMESPACE}.svc"), `line 3: csi.cert-manager.io/dns-names: an identity has only`},
		{withCSI(csiDriver, "dns-names=web,www.example.com"), `"www.example.com" is none`},
		{withCSI(csiDriver, "dns-names=web.other.svc"), "is none"},
		{withCSI(csiDriver, "dns-names=localhost"), "is none"},
		{withCSI(csiDriver, "uri-sans=spiffe://corp.example/pod/${POD_NAME}"), "one URI"},
		{withCSI(csiDriver, "common-name=shop"), "its ServiceAccount's, web"},
		{withCSI(csiDriver, "key-usages=code signing"), `not for "code signing"`},
		{withCSI(csiDriver, "is-ca=true"), "always false"},
		{withCSI(csiDriver, "key-algorithm=RSA"), "always ECDSA"},
		{withCSI(csiDriver, "certificate-file=TLS.crt"), "always tls.crt"},
		{withCSI(csiDriver, "issuer-group=awspca.cert-manager.io"), "always cert-manager.io"},
		{withCSI(csiDriver, "organizations=Shop"), "no such setting; remove that attribute, or replace the volume tls"},
		{strings.Replace(fine, "mountPath: /tls", "mountPath: /tls, subPath: tls.crt", 1), "never be renewed"},
		{strings.Replace(fine, "volumes: [", "volumes: [{name: b, csi: {driver: csi.cert-manager.io}}, ", 1), "one identity"},
		{strings.Replace(fine, "name: app", "name: certlet-agent", 1), "rename this container"},
	} {
		obj := read(t, c[0])
		before := text(t, obj)
		if result, err := injector.FromCSI(obj); err == nil || !strings.Contains(err.Error(), c[1]) || text(t, result.Object) != before {
			t.Errorf("%s: got %v, want %q and no change", c[0], err, c[1])
		}
	}
	if _, err := (Injector{Namespace: "team"}).FromCSI(read(t, fine)); err == nil || !strings.Contains(err.Error(), "--image") {
		t.Errorf("without an image: got %v", err)
	}
}

func TestTheSidecarNamesASeccompProfileOnlyIfThePodNeedsThat(t *testing.T) {
	const profile = "securityContext: {seccompProfile: {type: RuntimeDefault}}"
	for pod, want := range map[string]bool{
		"containers: [{name: app}]":                              false,
		profile + ", containers: [{name: app}]":                  false,
		profile + ", containers: [{name: app, " + profile + "}]": false,
		"containers: [{name: app, " + profile + "}]":             true,
	} {
		result, err := injector.Inject(read(t, "{kind: Pod, "+asking+", spec: {"+pod+"}}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := specOf(t, result.Object).InitContainers[0].SecurityContext.SeccompProfile != nil; got != want {
			t.Errorf("%s: the sidecar has a profile: %t", pod, got)
		}
	}
}
