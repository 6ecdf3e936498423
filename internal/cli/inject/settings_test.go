package inject

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func podWith(annotations, spec string) string {
	return fmt.Sprintf("{kind: Pod, metadata: {annotations: {certlet.io/identity: 'true', %s}}, spec: {%s}}", annotations, spec)
}

func as(name string, user int) string {
	return fmt.Sprintf("{name: %s, securityContext: {runAsUser: %d}}", name, user)
}

// summary has what the settings have changed in a pod.
func summary(spec corev1.PodSpec) string {
	agent := spec.InitContainers[0]
	words := slices.Clone(agent.Args[4:])
	if user := agent.SecurityContext.RunAsUser; user != nil {
		words = append(words, fmt.Sprint("user=", *user))
	}
	if agent.SecurityContext.RunAsNonRoot == nil {
		words = append(words, "root")
	}
	if spec.ShareProcessNamespace != nil && *spec.ShareProcessNamespace {
		words = append(words, "shared")
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/var/run/certlet-reload" }) {
			words = append(words, "marked="+container.Name)
		}
	}
	return strings.Join(words, " ")
}

func TestSettings(t *testing.T) {
	const ofPod = "securityContext: {runAsUser: 999}, "
	for _, c := range []struct{ annotations, spec, want, note string }{
		{spec: "containers: [{name: app}]", note: "container app has no runAsUser"},
		{spec: ofPod + "containers: [{name: app}, {name: b}]"},
		{spec: "containers: [" + as("app", 101) + "]", want: "user=101"},
		{spec: ofPod + "containers: [" + as("app", 101) + "]", want: "user=101"},
		{spec: ofPod + "initContainers: [" + as("init", 7) + "], containers: [{name: app}]", note: "init and app run as different users"},
		{spec: "containers: [" + as("app", 0) + "]", note: "container app runs as root"},
		{annotations: "certlet.io/identity-formats: PKCS12", spec: ofPod + "containers: [{name: app}]", want: "--formats=pkcs12"},
		{annotations: "certlet.io/reload: none", spec: ofPod + "containers: [{name: app}]", want: "--reload=none"},
		{annotations: "certlet.io/reload: 'http://localhost/?a=$(B)'", spec: ofPod + "containers: [{name: app}]",
			want: "--reload=http://localhost/?a=$$(B)"},
		{annotations: "certlet.io/reload: hup", spec: ofPod + "initContainers: [{name: init}], containers: [{name: app}]",
			want: "--reload=SIGHUP shared marked=app"},
		{annotations: "certlet.io/reload: 'SIGUSR1:b'", spec: "containers: [" + as("app", 1) + ", " + as("b", 2) + "]",
			want: "--reload=SIGUSR1 user=2 shared marked=b", note: "different users"},
		{annotations: "certlet.io/reload: 'SIGHUP:proxy'",
			spec: ofPod + "initContainers: [{name: proxy, restartPolicy: Always}], containers: [{name: app}]",
			want: "--reload=SIGHUP shared marked=proxy"},
		{annotations: "certlet.io/reload: SIGHUP", spec: "containers: [" + as("app", 0) + "]",
			want: "--reload=SIGHUP user=0 root shared marked=app", note: "runs as root"},
	} {
		manifest := podWith(c.annotations, c.spec)
		first, err := injector.Inject(read(t, manifest))
		if err != nil {
			t.Fatalf("%s: %v", manifest, err)
		}
		notes := strings.Join(first.Notes, "\n")
		if got := summary(specOf(t, first.Object)); got != c.want || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: got %q with the notes %q", manifest, got, notes)
		}
		printed := text(t, first.Object)
		if second, err := injector.Inject(read(t, printed)); err != nil || text(t, second.Object) != printed {
			t.Errorf("%s: a second run gave %v:\n%s", manifest, err, text(t, second.Object))
		}
	}
}

func TestTheMarkFollowsTheAnnotation(t *testing.T) {
	first, err := injector.Inject(read(t, podWith("certlet.io/reload: 'SIGHUP:a'", "containers: ["+as("a", 1)+", "+as("b", 1)+"]")))
	if err != nil {
		t.Fatal(err)
	}
	second, err := injector.Inject(read(t, strings.Replace(text(t, first.Object), "SIGHUP:a", "SIGHUP:b", 1)))
	if got := summary(specOf(t, second.Object)); err != nil || got != "--reload=SIGHUP user=1 shared marked=b" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSettingsThatCannotWork(t *testing.T) {
	const hup = "certlet.io/reload: SIGHUP"
	one := "containers: [" + as("app", 1) + "]"
	for manifest, want := range map[string]string{
		podWith(hup, "containers: [{name: app}]"):            "set that container's securityContext.runAsUser",
		podWith(hup, "containers: [{name: a}, {name: b}]"):   "several containers; write SIGHUP:a or SIGHUP:b",
		podWith("certlet.io/reload: 'SIGHUP:web'", one):      `no container "web" that keeps running; write SIGHUP:app`,
		podWith(hup, "hostPID: true, "+one):                  "could signal another pod",
		podWith(hup, "shareProcessNamespace: false, "+one):   "only with shareProcessNamespace: true",
		podWith("certlet.io/reload: 'http://other/'", one):   "only its own pod",
		podWith("certlet.io/identity-formats: jks", one):     "write pkcs12",
		podWith("certlet.io/identity-duration: 10s", one):    "write 1m or more",
		podWith("certlet.io/identity-duration: a week", one): "is not a length of time",

		"{kind: Job, metadata: {annotations: {" + hup + "}}, spec: {template: {" + plain + "}}}": "put it in the annotations of the pod template",
		"{kind: Pod, metadata: {annotations: {" + hup + "}}, spec: {" + one + "}}":               "is for a pod's identity",
	} {
		if _, err := injector.Inject(read(t, manifest)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", manifest, err, want)
		}
	}
}
