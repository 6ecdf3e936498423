package integration

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// hooks is a server with certlet's certificate, and one target of each kind that leads to it.
type hooks struct {
	team            *rig.Team
	server          *httptest.Server
	cert            atomic.Pointer[tls.Certificate]
	admitted, asked atomic.Int64
	group           string
	targets         []string
}

func newHooks(team *rig.Team) *hooks {
	h := &hooks{team: team, group: team.Namespace + ".example.com"}
	h.server = httptest.NewUnstartedServer(h)
	h.server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return h.cert.Load(), nil }}, nil
	}}
	// Each call makes a handshake of its own.
	h.server.Config.SetKeepAlivesEnabled(false)
	h.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	h.server.StartTLS()
	team.Cleanup(h.server.Close)
	h.targets = []string{
		"validatingwebhookconfiguration/" + h.group, "mutatingwebhookconfiguration/" + h.group,
		"customresourcedefinition/widgets." + h.group, "apiservice/v1alpha1.api." + h.group,
	}
	return h
}

func (h *hooks) flags() []string { return []string{"--inject-targets=" + strings.Join(h.targets, ",")} }

// ServeHTTP admits and converts whatever it is asked to.
func (h *hooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review struct {
		metav1.TypeMeta
		Request struct {
			UID, DesiredAPIVersion string
			Objects                []*unstructured.Unstructured
		} `json:"request,omitzero"`
		Response struct {
			UID              string                       `json:"uid"`
			Allowed          bool                         `json:"allowed"`
			Result           metav1.Status                `json:"result"`
			ConvertedObjects []*unstructured.Unstructured `json:"convertedObjects"`
		} `json:"response"`
	}
	// Discovery has no body.
	_ = json.NewDecoder(r.Body).Decode(&review)
	switch review.Kind {
	case "AdmissionReview":
		h.admitted.Add(1)
	case "ConversionReview":
		h.asked.Add(1)
	}
	for _, obj := range review.Request.Objects {
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
	}
	review.Response.UID, review.Response.Allowed, review.Response.ConvertedObjects = review.Request.UID, true, review.Request.Objects
	review.Response.Result.Status = metav1.StatusSuccess
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (h *hooks) webhookConfiguration(kind, annotation string) string {
	hook := func(name string) string {
		return fmt.Sprintf(`{name: %s.%s, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}},
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]}`,
			name, h.group, h.server.URL, h.team.Namespace)
	}
	return fmt.Sprintf("---\n{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %s, "+
		"annotations: {%s}}, webhooks: [%s, %s]}\n",
		kind, h.group, annotation, hook("a"), hook("b"))
}

// create makes the targets, each with another kind of source, and waits for their bundles.
func (h *hooks) create() {
	team, ns := h.team, h.team.Namespace
	team.Put(
		"hook.certificate", "secretName: hook\nipAddresses: [127.0.0.1]\ndnsNames: [aggregated."+ns+".svc]\nprivateKey: {algorithm: ECDSA}")
	h.cert.Store(&team.Pair("hook").Certificate)
	version := "{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}"
	team.Apply(h.webhookConfiguration("Validating", "certlet.io/inject-ca-from: "+ns+"/hook")+
		h.webhookConfiguration("Mutating", "certlet.io/inject-ca-from-secret: "+ns+"/hook/ca.crt")+
		fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: widgets.%s, annotations: {certlet.io/inject-ca-from-configmap: %s/certlet-ca-bundle}},
 spec: {group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [%[3]s, %[4]s],
   conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %[5]q}}}}}`,
			h.group, ns, fmt.Sprintf(version, "v1", true), fmt.Sprintf(version, "v2", false), h.server.URL), team.AsClusterAdmin())
	aggregate(team, "api."+h.group, h.server, "certlet.io/inject-ca-from: "+ns+"/hook", "")
	h.awaitBundles(team.Roots(), h.targets...)
}

func (h *hooks) awaitBundles(roots []byte, targets ...string) {
	h.team.Helper()
	h.team.Eventually(func() error {
		bundles := strings.Fields(h.team.Kubectl(append([]string{"get", "-o", "jsonpath={..clientConfig.caBundle} {..spec.caBundle}",
			h.team.AsClusterAdmin()}, targets...)...))
		want := len(targets) + strings.Count(strings.Join(targets, ""), "webhookconfiguration/")
		for _, bundle := range bundles {
			if rig.Pool(rig.Must(base64.StdEncoding.DecodeString(bundle))).Equal(rig.Pool(roots)) {
				want--
			}
		}
		if want > 0 {
			return fmt.Errorf("%d caBundles of %v are not current", want, targets)
		}
		return nil
	})
}

func useInjector(team *rig.Team) ([]string, func()) {
	h := newHooks(team)
	return h.flags(), func() {
		team.AwaitEvent("Warning TargetNotFound", h.targets[0])
		h.create()
		validating, root := h.targets[0], team.AsClusterAdmin()
		team.Kubectl("patch", validating, "--type=json", `--patch=[{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]`, root)
		h.awaitBundles(team.Roots(), validating)

		for annotation, event := range map[string]string{"other/hook": `OtherNamespace`, team.Namespace + "/gone": "SourceNotFound"} {
			team.Kubectl("annotate", "--overwrite", validating, "certlet.io/inject-ca-from="+annotation, root)
			team.AwaitEvent("Warning "+event, validating+" was left as it is")
			h.awaitBundles(team.Roots(), validating)
		}

		own := team.CA("own")
		team.PutSecret("own", own)
		team.Kubectl("create", "configmap", "own", "--from-file=ca.crt=own.crt")
		for _, source := range []string{"secret: " + team.Namespace + "/own/tls.crt", "configmap: " + team.Namespace + "/own"} {
			team.Kubectl("delete", validating, root)
			team.Apply(h.webhookConfiguration("Validating", "certlet.io/inject-ca-from-"+source), root)
			h.awaitBundles(own["tls.crt"], validating)
		}
	}
}

func TestWebhooksAreCalledThroughRotations(t *testing.T) {
	team := rig.Parallel(t)
	h := newHooks(team)
	team.InstallAsClusterAdmin(append(h.flags(), "--controllers=*,cainjector")...).Start()
	h.create()
	team.Apply("{apiVersion: "+h.group+"/v1, kind: Widget, metadata: {name: one}}", team.AsClusterAdmin())
	team.Kubectl("wait", h.targets[3], "--for=condition=Available", team.AsClusterAdmin())

	api, template := rig.Cluster.Client.CoreV1(), &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
	template.Template.Spec.Containers = []corev1.Container{{Name: "main", Image: "none"}}
	call := func() error {
		_, err := api.PodTemplates(team.Namespace).Create(t.Context(), template, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		get := func(path ...string) error {
			return api.RESTClient().Get().AbsPath(path...).SetHeader("Accept", "application/json").MaxRetries(0).Do(t.Context()).Error()
		}
		return errors.Join(err, get("/apis", h.group, "v2/namespaces", team.Namespace, "widgets/one"), get("/apis", "api."+h.group, "v1alpha1"))
	}
	team.Eventually(call)

	var calling sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer calling.Wait()
	defer stop()
	calling.Go(func() {
		for ctx.Err() == nil {
			if err := call(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	awaitCalls := func() {
		admitted, asked := h.admitted.Load(), h.asked.Load()
		team.Eventually(func() error {
			if h.admitted.Load() < admitted+20 || h.asked.Load() < asked+5 {
				return errors.New("the webhooks are not being called")
			}
			return nil
		})
	}
	for range 3 {
		team.Certlet("rotate-ca")
		h.awaitBundles(team.Roots(), h.targets...)
		awaitCalls()
		h.cert.Store(&team.Pair("hook").Certificate)
		awaitCalls()
	}
}

func TestTheInjectorsTokenCanChangeOnlyCABundle(t *testing.T) {
	team := rig.Parallel(t)
	h := newHooks(team)
	certlet := team.InstallAsClusterAdmin(append(h.flags(), "--controllers=*,cainjector")...).Start()
	h.create()
	certlet.Stop()
	token, kubectl := "--kubeconfig="+team.Kubeconfig("stolen", certlet.Config), rig.Program(t, programs.Kubectl)
	patch := func(target, operations string) error {
		_, err := team.Try("", kubectl, "patch", target, "--type=json", "--dry-run=server", "--patch=["+operations+"]", token)
		return err
	}
	set := func(path, value string) string {
		return fmt.Sprintf(`{"op": "add", "path": %q, "value": %s}`, path, value)
	}
	redirect := func(config string) []string {
		return []string{set(config+"/url", `"https://127.0.0.1:1"`), set(config, `{"service": {"namespace": "a", "name": "b"}}`)}
	}
	ofWebhooks := append(redirect("/webhooks/1/clientConfig"),
		set("/webhooks/0/rules/0/resources/-", `"secrets"`), set("/webhooks/0/failurePolicy", `"Ignore"`),
		`{"op": "remove", "path": "/webhooks/0"}`, `{"op": "remove", "path": "/webhooks"}`,
		`{"op": "copy", "from": "/webhooks/0", "path": "/webhooks/-"}, `+set("/webhooks/2/name", `"c.example.com"`))
	const conversion = "/spec/conversion/webhook/clientConfig"
	for i, test := range []struct {
		caBundle string
		changes  []string
		other    string
	}{
		{"/webhooks/0/clientConfig/caBundle", ofWebhooks, "validatingwebhookconfiguration/other"},
		{"/webhooks/1/clientConfig/caBundle", ofWebhooks, "mutatingwebhookconfiguration/other"},
		{conversion + "/caBundle", append(redirect(conversion), set("/spec/conversion", `{"strategy": "None"}`),
			set("/spec/versions/1/served", "false")), "customresourcedefinition/other.example.com"},
		{"/spec/caBundle", []string{set("/spec/service/name", `"other"`), set("/spec/versionPriority", "1"),
			`{"op": "remove", "path": "/spec/caBundle"}, ` + set("/spec/insecureSkipTLSVerify", "true")}, "apiservice/v1.apps"},
	} {
		target := h.targets[i]
		// The policy takes a moment to come into force.
		team.Eventually(func() error {
			return rig.Holds(fmt.Sprint(patch(target, set("/metadata/labels", `{"a": "b"}`))), "caBundle and nothing else")
		})
		team.Check(patch(target, set(test.caBundle, string(rig.Must(json.Marshal(rig.Cluster.ClientCA.CertPEM))))))
		for _, change := range append(test.changes, set("/metadata/annotations/a", `"b"`), set("/metadata/finalizers", `["example.com/hold"]`)) {
			if err := patch(target, change); !strings.Contains(fmt.Sprint(err), "caBundle and nothing else") {
				t.Errorf("%s: %s: %v", target, change, err)
			}
		}
		team.Contains(fmt.Sprint(patch(test.other, set(test.caBundle, `""`))), "Forbidden")
	}
}
