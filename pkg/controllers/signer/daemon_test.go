package signer_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

// platform is a daemon that shares its Issuer corp, and the daemon of the tenant shop.
type platform struct{ *controllertest.Story }

func startPlatform(s *controllertest.Story) platform {
	p := platform{s}
	p.Apply(rootIssuer("corp"))
	p.startShop()
	return p
}

func (p platform) startShop() {
	p.awaitPoll()
	p.AnnotateSecret("corp", names.PolicyAnnotation, `[{namespaces: [shop], dnsNames: ["**.shop.test"]}]`)

	p.applyInShop("{apiVersion: v1, kind: ServiceAccount, metadata: {name: client}}\n---\n" +
		inprocess.Object(objects.Issuer, "shared", p.remote()) +
		inprocess.Object(objects.Bundle, "trust", "{sources: [{issuer: shared}], target: {configMap: {name: trust, key: ca.crt}}}") +
		shopsCertificate("web"))
	p.StartAnother("shop", "--issuer-service-accounts=client")
	p.awaitPoll()
}

func shopsCertificate(name string) string {
	return inprocess.Object(objects.Certificate, name,
		fmt.Sprintf("{secretName: %s, dnsNames: [%[1]s.shop.test], privateKey: {algorithm: ECDSA}, issuerRef: {name: shared}}", name))
}

// remote returns the spec of a tenant's Issuer, with the listener's present roots.
func (p platform) remote() string {
	roots := p.ConfigMap("certlet-ca-bundle").Data["ca.crt"]
	return fmt.Sprintf("remote: {server: 'https://certlet-signer.team.svc', issuer: corp, caBundle: %q}", roots)
}

func (p platform) awaitPoll() { time.Sleep(3 * p.PollPeriod) }

func (p platform) applyInShop(manifests string) {
	p.T.Helper()
	p.Must(p.Cluster.Apply(p.Context(), "shop", manifests))
}

func (p platform) rotate(args ...string) {
	p.T.Helper()
	p.Succeeds(append([]string{"rotate-ca"}, args...)...)
}

func (p platform) pair(namespace, name string) *pki.Pair {
	p.T.Helper()
	data := memoryapi.Get[*corev1.Secret](p.API, namespace, name).Data
	pair, err := pki.ParsePair(data["tls.key"], data["tls.crt"], data["ca.crt"])
	p.Must(err)
	return pair
}

func (p platform) shopsBundle() string {
	return memoryapi.Get[*corev1.ConfigMap](p.API, "shop", "trust").Data["ca.crt"]
}

// shopsObjectIs checks the reason of an object's Ready condition. An empty reason means that the object is Ready.
func (p platform) shopsObjectIs(configMap, reason string) {
	p.T.Helper()
	obj := objects.FromConfigMap(memoryapi.Get[*corev1.ConfigMap](p.API, "shop", configMap))
	if obj.IsReady() != (reason == "") {
		p.T.Errorf("%s has the conditions %+v", configMap, obj.Status().Conditions)
	}
	p.ExpectText(fmt.Sprint(obj.Status().Conditions), reason)
}

// rotateBothCAs replaces the listener's root and corp's, and drops the previous ones once the tenant has followed.
func (p platform) rotateBothCAs() {
	oldLeaf := p.pair("shop", "web")
	oldBundle := p.shopsBundle()
	oldListener := p.pair(controllertest.Namespace, "certlet-signer-tls")
	p.rotate()
	p.rotate("corp")
	p.awaitPoll()

	leaf := p.pair("shop", "web")
	if leaf.Cert.Equal(oldLeaf.Cert) || p.shopsBundle() == oldBundle {
		p.T.Fatal("the rotation has not reached the tenant")
	}
	if p.pair(controllertest.Namespace, "certlet-signer-tls").Cert.Equal(oldListener.Cert) {
		p.T.Fatal("the listener's certificate has not been reissued")
	}
	// Peers that are a step apart accept each other.
	p.Must(leaf.Verify(p.Certificates(oldBundle), time.Now()))
	p.Must(oldLeaf.Verify(p.Certificates(p.shopsBundle()), time.Now()))

	p.rotate("--drop-previous")
	p.rotate("--drop-previous", "corp")
	p.awaitPoll()
	if roots := p.Certificates(p.shopsBundle()); len(roots) != 1 {
		p.T.Fatalf("the tenant has %d roots", len(roots))
	}
}

func TestTenantsFollowRotationsWithNoEdit(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		pasted := p.remote()
		for range 5 {
			p.rotateBothCAs()
		}

		// A copy of the first manifest has only the roots that were pasted, and harms no other Issuer.
		p.applyInShop(inprocess.Object(objects.Issuer, "copy", pasted))
		p.awaitPoll()
		p.shopsObjectIs("copy.issuer", "SignerNotTrusted")
		p.applyInShop(shopsCertificate("api"))
		p.awaitPoll()
		p.shopsObjectIs("api.certificate", "")
		for _, event := range memoryapi.List[*corev1.Event](p.API, "shop") {
			if event.Reason == "SignerNotTrusted" && event.InvolvedObject.Name != "copy.issuer" {
				p.T.Errorf("the copy has failed %s: %s", event.InvolvedObject.Name, event.Message)
			}
		}
	}, "--controllers=*,signer")
}

func TestATenantNeedsTheNewRootsAfterTheListenersCAIsCompromised(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		p.rotateBothCAs()
		p.rotate("--compromised")
		p.awaitPoll()
		p.ExpectText(memoryapi.Get[*corev1.ConfigMap](p.API, "shop", "shared.issuer").Annotations["certlet.io/status"], "SignerNotTrusted")

		p.applyInShop(inprocess.Object(objects.Issuer, "shared", p.remote()))
		p.awaitPoll()
		p.shopsObjectIs("shared.issuer", "")
	}, "--controllers=*,signer")
}
