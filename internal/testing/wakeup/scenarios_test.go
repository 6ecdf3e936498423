package wakeup

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const (
	year     = 365 * 24 * time.Hour
	fromCorp = "certlet.io/issuer: corp, certlet.io/certificate-spec: 'privateKey: {algorithm: ECDSA}'"
)

func scenarios() []scenario {
	return []scenario{
		certificateWithKeystore(), bundleOfThree(), kubeconfigWithRole(), acmeChallenge(), tenantsCertificate(), podsIdentity(),
		annotated("services", nil, manifest("services.v1.", "web", "{apiVersion: v1, kind: Service, metadata: {name: web, annotations: "+
			"{"+names.ServingCertAnnotation+": web, "+fromCorp+"}}, spec: {ports: [port: 443]}}")),
		annotated("ingresses", nil, manifest("ingresses.v1.networking.k8s.io", "web", "{apiVersion: networking.k8s.io/v1, kind: Ingress, "+
			"metadata: {name: web, annotations: {"+fromCorp+"}}, spec: {tls: [{secretName: web, hosts: [web.example]}]}}")),
		annotated("gateways", installs(memoryapi.Gateways), manifest("gateways.v1.gateway.networking.k8s.io", "web",
			"{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: web, annotations: {"+fromCorp+"}}, "+
				"spec: {listeners: [{name: https, hostname: web.example, tls: {certificateRefs: [name: web]}}]}}")),
		annotated("listenersets", installs(memoryapi.Gateways, memoryapi.ListenerSets), manifest("listenersets.v1.gateway.networking.k8s.io",
			"web", "{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {name: web, annotations: {"+fromCorp+"}}, "+
				"spec: {parentRef: {name: edge}, listeners: [{name: https, hostname: web.example, tls: {certificateRefs: [name: web]}}]}}")),
		routeWithCopy(), injected("configmap"), injected("secret"), injectedFromCertificate(), restartedWorkload(), exportedExpiry(),
		kubeletRequest(), probedPod(),
	}
}

func manifest(resource, name, text string) input {
	return input{resource: resource, name: name, deliver: func(s story) { s.Apply(text) }}
}

func object(kind objects.Kind, name, spec string) input {
	return manifest("configmaps.v1.", objects.ID{Kind: kind, Name: name}.ConfigMapName(), inprocess.Object(kind, name, spec))
}

func secret(name string, deliver func(story)) input {
	return input{resource: "secrets.v1.", name: name, deliver: deliver}
}

// roots is a ConfigMap or Secret that has a new root each time it is delivered.
func roots(kind, name string) input {
	text := map[string]string{
		"configmap": "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {ca.crt: %q}}",
		"secret":    "{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {ca.crt: %q}}",
	}[kind]
	deliver := func(s story) { s.Apply(fmt.Sprintf(text, name, s.SelfSignedPEM(name, year))) }
	return input{resource: kind + "s.v1.", name: name, deliver: deliver}
}

func corpsKey() input {
	return secret("corp", func(s story) { s.PutForeign("corp", s.ForeignRoot("corp", year)) })
}

func corp() input { return object(objects.Issuer, "corp", "ca: {secretName: corp}") }

func installs(resources ...memoryapi.Custom) func(story) {
	return func(s story) { s.API.Install(resources...) }
}

func hasKey(name, key string) func(story) bool {
	return func(s story) bool {
		found := s.Secret(name)
		return found != nil && len(found.Data[key]) > 0
	}
}

func deletes(name string) func(story) {
	return func(s story) {
		if s.Secret(name) != nil {
			s.RemoveSecret(name)
		}
	}
}

func certificateWithKeystore() scenario {
	const keystore = "keystores: {pkcs12: {create: true, passwordSecretRef: {name: password, key: password}}}"
	return scenario{
		controllers: []string{"issuers", "certificates"},
		inputs: []input{
			corpsKey(), corp(), object(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: corp}", keystore)),
			manifest("secrets.v1.", "password", "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {password: changeit}}"),
		},
		done: hasKey("web", "keystore.p12"),
		undo: deletes("web"),
	}
}

func bundleOfThree() scenario {
	const spec = "{sources: [configMap: {name: first}, secret: {name: second}, issuer: corp], target: {secret: {name: trust, key: ca.crt}}}"
	return scenario{
		controllers: []string{"bundles"},
		prepare:     corpsKey().deliver,
		inputs:      []input{roots("configmap", "first"), roots("secret", "second"), corp(), object(objects.Bundle, "trust", spec)},
		done: func(s story) bool {
			bundle := s.Object(objects.Bundle, "trust")
			return bundle != nil && bundle.IsReady() && controllertest.CountCertificates(s.Secret("trust").Data["ca.crt"]) == 3
		},
		undo: deletes("trust"),
	}
}

func kubeconfigWithRole() scenario {
	return scenario{
		controllers: []string{"kubeconfigs"},
		flags:       []string{"--controllers=*,kubeconfigs", "--grantable-roles=Role/deployer"},
		prepare: func(s story) {
			s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer}, ` +
				`rules: [{apiGroups: [""], resources: [configmaps], verbs: [list]}]}`)
		},
		inputs: []input{object(objects.Kubeconfig, "ci", "{secretName: ci, roles: [Role/deployer]}")},
		done: func(s story) bool {
			kubeconfig := s.Object(objects.Kubeconfig, "ci")
			return kubeconfig != nil && kubeconfig.IsReady() && s.Secret("ci") != nil
		},
		undo: deletes("ci"),
	}
}

// acmeServer answers as far as an order's challenge.
func acmeServer(s story) {
	const address = "127.0.0.1:14000"
	order := `{"status": "pending", "expires": "2040-01-01T00:00:00Z", "identifiers": [{"type": "dns", "value": "web.example"}],
		"authorizations": ["URL/authorization"], "finalize": "URL/finalize"}`
	answers := map[string]string{
		"/directory": `{"newNonce": "URL/nonce", "newAccount": "URL/account", "newOrder": "URL/order"}`,
		"/account":   `{"status": "valid"}`,
		"/order":     order,
		"/authorization": `{"status": "pending", "identifier": {"type": "dns", "value": "web.example"},
			"challenges": [{"type": "http-01", "url": "URL/challenge", "token": "token", "status": "pending"}]}`,
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Replay-Nonce", rand.Text())
		w.Header().Set("Location", "http://"+address+r.URL.Path)
		_, _ = io.WriteString(w, strings.ReplaceAll(answers[r.URL.Path], "URL/", "http://"+address+"/"))
	})}
	listener := s.Network.Listen(address)
	go func() { _ = server.Serve(listener) }()
	s.T.Cleanup(func() { _ = server.Close() })
}

func acmeChallenge() scenario {
	const issuer = "acme: {server: 'http://127.0.0.1:14000/directory', privateKeySecretRef: {name: account}, " +
		"disableAccountKeyGeneration: true, solvers: [{http01: {ingress: {}}, waitInsteadOfSelfCheck: 1h}]}"
	return scenario{
		controllers: []string{"orders", "challenges"},
		prepare:     acmeServer,
		inputs: []input{
			secret("account", func(s story) { s.PutForeign("account", s.ForeignLeaf(nil)) }),
			object(objects.Issuer, "public", issuer),
			object(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: public}")),
		},
		done: func(s story) bool {
			return len(memoryapi.List[*networkingv1.Ingress](s.API, controllertest.Namespace)) == 1
		},
		undo: deletes("certlet-order.web"),
	}
}

func tenantsCertificate() scenario {
	shops := func(s story) *corev1.Secret { return memoryapi.Get[*corev1.Secret](s.API, "shop", "web") }
	return scenario{
		controllers: []string{"signer"},
		flags:       []string{"--controllers=*,signer"},
		prepare: func(s story) {
			s.Pass(atOnce)
			remote := fmt.Sprintf("remote: {server: 'https://certlet-signer.team.svc', issuer: corp, caBundle: %q}", s.BuiltinRoots())
			s.Must(s.Cluster.Apply(s.Context(), "shop", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: client}}\n---\n"+
				inprocess.Object(objects.Issuer, "shared", remote)+
				inprocess.Object(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: shared}"))))
			s.StartAnother("shop", "--issuer-service-accounts=client")
		},
		inputs: []input{corp(), secret("corp", func(s story) {
			corpsKey().deliver(s)
			s.AnnotateSecret("corp", names.PolicyAnnotation, "[{namespaces: [shop], dnsNames: [web.example]}]")
		})},
		done: func(s story) bool { return shops(s) != nil },
		undo: func(s story) {
			s.Must(s.Client.CoreV1().Secrets("shop").Delete(s.Context(), "web", metav1.DeleteOptions{}))
		},
		// The tenant polls.
		within: 5 * atOnce,
	}
}

func podsIdentity() scenario {
	return scenario{
		controllers: []string{"identities"},
		flags:       []string{"--controllers=*,identities", "--identity-issuer=corp"},
		prepare: func(s story) {
			s.Put(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: controllertest.Namespace, Name: "web", Labels: map[string]string{"app": "web"}},
				Spec:       corev1.PodSpec{ServiceAccountName: "web"},
				Status:     corev1.PodStatus{PodIP: "192.0.2.1"},
			})
		},
		inputs: []input{corpsKey(), corp(), manifest("services.v1.", "web",
			"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [port: 443]}}")},
		done: func(s story) bool {
			request := signing.IdentityRequest{CSR: s.CSR(x509.CertificateRequest{})}
			caller := s.Caller(controllertest.Namespace, "web", "web")
			answer, err := signing.Call[signing.Certificate](s.Context(), caller, signing.IdentityPath, request)
			return err == nil && slices.Contains(s.Leaf(answer).DNSNames, "web")
		},
		undo: func(story) {},
	}
}

// annotated is for a parent that asks for the Secret web.
func annotated(controller string, prepare func(story), parent input) scenario {
	return scenario{
		controllers: []string{controller},
		flags:       []string{"--controllers=*," + controller},
		prepare:     prepare,
		inputs:      []input{corpsKey(), corp(), parent},
		done:        hasKey("web", corev1.TLSCertKey),
		undo:        deletes("web"),
	}
}

func routeWithCopy() scenario {
	route := manifest("routes.v1.route.openshift.io", "web", "{apiVersion: route.openshift.io/v1, kind: Route, "+
		"metadata: {name: web, annotations: {"+fromCorp+"}}, spec: {host: web.example, tls: {termination: edge}}}")
	sc := annotated("routes", installs(memoryapi.Routes), route)
	sc.flags = append(sc.flags, "--routes-copy-keys")
	sc.undo = deletes("web-route-tls")
	sc.done = func(s story) bool {
		routes := s.API.ListCustom(memoryapi.Routes, controllertest.Namespace)
		if len(routes) == 0 || s.Secret("web-route-tls") == nil {
			return false
		}
		copied, _, err := unstructured.NestedString(routes[0].Object, "spec", "tls", "certificate")
		s.Must(err)
		return copied == string(s.Secret("web-route-tls").Data[corev1.TLSCertKey])
	}
	return sc
}

func injectedInto(annotation string, sources ...input) scenario {
	stored := func(s story) *admissionv1.ValidatingWebhookConfiguration {
		return memoryapi.Get[*admissionv1.ValidatingWebhookConfiguration](s.API, "", "policy").DeepCopy()
	}
	target := manifest("validatingwebhookconfigurations.v1.admissionregistration.k8s.io", "policy",
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, "+
			"metadata: {name: policy, annotations: {"+annotation+"}}, webhooks: [name: a.example.test]}")
	target.clusterScoped = true
	return scenario{
		controllers: []string{"cainjector"},
		flags:       []string{"--controllers=*,cainjector", "--inject-targets=validatingwebhookconfiguration/policy"},
		inputs:      append(sources, target),
		done:        func(s story) bool { return stored(s) != nil && len(stored(s).Webhooks[0].ClientConfig.CABundle) > 0 },
		undo: func(s story) {
			if emptied := stored(s); emptied != nil {
				emptied.Webhooks[0].ClientConfig.CABundle = nil
				s.Put(emptied)
			}
		},
	}
}

func injected(kind string) scenario {
	return injectedInto("certlet.io/inject-ca-from-"+kind+": team/"+kind, roots(kind, kind))
}

func injectedFromCertificate() scenario {
	return injectedInto("certlet.io/inject-ca-from: team/web", object(objects.Certificate, "web", controllertest.LeafSpec("web")))
}

func restartedWorkload() scenario {
	running := func(s story) string {
		web := memoryapi.Get[*appsv1.Deployment](s.API, controllertest.Namespace, "web")
		if web == nil {
			return ""
		}
		return web.Annotations[names.RunningAnnotation]
	}
	return scenario{
		controllers: []string{"rollouts"},
		flags:       []string{"--controllers=*,rollouts"},
		inputs: []input{
			object(objects.Certificate, "web", controllertest.LeafSpec("web")),
			manifest("deployments.v1.apps", "web", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: "+
				"{certlet.io/restart-on-renewal: 'true'}}, spec: {template: {spec: {volumes: [{name: v, secret: {secretName: web}}]}}}}"),
		},
		done: func(s story) bool {
			return s.Secret("web") != nil && strings.Contains(running(s), names.Hash(s.Secret("web").Data[corev1.TLSCertKey]))
		},
		undo: deletes("web"),
	}
}

// probedPod has a pod on which nothing listens, which is a finding too.
func probedPod() scenario {
	mounted := corev1.Volume{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "web"}}}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	pod := input{resource: "pods.v1.", name: "web", deliver: func(s story) {
		s.Put(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: controllertest.Namespace, Name: "web", Labels: map[string]string{"app": "web"}},
			Spec:       corev1.PodSpec{Volumes: []corev1.Volume{mounted}},
			Status:     corev1.PodStatus{PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{ready}},
		})
	}}
	return scenario{
		controllers: []string{"probes"},
		flags:       []string{"--controllers=*,probes"},
		inputs: []input{object(objects.Certificate, "web", controllertest.LeafSpec("web")), pod, manifest("services.v1.", "web",
			"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [port: 443]}}")},
		done: func(s story) bool {
			web := s.Object(objects.Certificate, "web")
			return web != nil && web.Status().Condition(objects.Served) != nil
		},
		undo: deletes("web"),
	}
}

func exportedExpiry() scenario {
	return scenario{
		controllers: []string{"expiries"},
		flags:       []string{"--controllers=*,expiries", "--http-address=:8080"},
		inputs:      []input{roots("configmap", "first"), roots("secret", "second")},
		done: func(s story) bool {
			page, err := s.Network.Get(s.Context(), "http://team:8080/metrics")
			s.Must(err)
			return strings.Contains(page, "CN=first") && strings.Contains(page, "CN=second")
		},
		undo: func(story) {},
	}
}

func kubeletRequest() scenario {
	stored := func(s story) *certificatesv1.CertificateSigningRequest {
		return memoryapi.Get[*certificatesv1.CertificateSigningRequest](s.API, "", "request")
	}
	request := input{resource: "certificatesigningrequests.v1.certificates.k8s.io", name: "request", clusterScoped: true}
	request.deliver = func(s story) {
		der := s.CSR(x509.CertificateRequest{
			Subject: pkix.Name{CommonName: "system:node:one", Organization: []string{"system:nodes"}}, DNSNames: []string{"one"},
		})
		s.Put(&certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: "request"},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				SignerName: certificatesv1.KubeletServingSignerName, Username: "system:node:one", Groups: []string{"system:nodes"},
				Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
				Usages:  []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
			},
		})
	}
	node := input{resource: "nodes.v1.", name: "one", clusterScoped: true, deliver: func(s story) {
		status := corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "one"}}}
		s.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "one"}, Status: status})
	}}
	return scenario{
		controllers: []string{"csrapprover"},
		flags:       []string{"--controllers=csrapprover", "--csr-ip-ranges=192.0.2.0/24"},
		inputs:      []input{node, request},
		done:        func(s story) bool { return stored(s) != nil && len(stored(s).Status.Conditions) > 0 },
		undo: func(s story) {
			if stored(s) != nil {
				request.remove(s)
				request.deliver(s)
			}
		},
		// The grant allows no watch of Nodes.
		within: 4 * atOnce,
	}
}
