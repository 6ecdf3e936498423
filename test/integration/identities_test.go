package integration

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/test/rig"
)

// podToken makes a pod that no node runs, and returns the token that a kubelet would project into it.
func podToken(team *rig.Team, service *rig.SignerService, name, address string) string {
	team.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}}
---
apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {app: shop, tier: web}}
spec:
  serviceAccountName: shop
  hostname: shop-0
  subdomain: peers
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers: [{name: main, image: none, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]`, name))
	pods := rig.Cluster.Client.CoreV1().Pods(team.Namespace)
	pod := rig.Must(pods.Get(team.Context(), name, metav1.GetOptions{}))
	if address != "" {
		pod.Status.PodIP, pod.Status.PodIPs = address, []corev1.PodIP{{IP: address}}
		rig.Must(pods.UpdateStatus(team.Context(), pod, metav1.UpdateOptions{}))
	}
	return team.Token("shop", signing.Audience(service.URL), &authenticationv1.BoundObjectReference{Kind: "Pod", Name: name, UID: pod.UID})
}

func askIdentity(team *rig.Team, caller signing.Caller, csr []byte) (signing.Certificate, error) {
	return signing.Call[signing.Certificate](team.Context(), caller, signing.IdentityPath, signing.IdentityRequest{CSR: csr})
}

func identity(team *rig.Team, caller signing.Caller) (leaf *x509.Certificate) {
	team.Helper()
	team.Eventually(func() error {
		answer, err := askIdentity(team, caller, rig.CSR(x509.CertificateRequest{Subject: pkix.Name{CommonName: "postgres"}}))
		if err != nil {
			time.Sleep(time.Second / 2)
			return err
		}
		leaf = rig.Certificates([]byte(answer.Chain))[0]
		_, err = leaf.Verify(x509.VerifyOptions{Roots: rig.Pool([]byte(answer.Roots)), Intermediates: rig.Pool([]byte(answer.Chain))})
		return err
	})
	return leaf
}

// refusedFor fails the test unless the listener comes to answer with this reason.
func refusedFor(team *rig.Team, reason string, ask func() error) {
	team.Helper()
	team.Eventually(func() error {
		err := ask()
		if refusal, ok := errors.AsType[*signing.Refusal](err); !ok || refusal.Reason != reason {
			time.Sleep(time.Second / 2)
			return errors.Join(errors.New("no refusal for "+reason), err)
		}
		return nil
	})
}

// useIdentities is the duty. A certificate that outlasts a rotation's least overlap takes the ledger.
func useIdentities(team *rig.Team) ([]string, func()) {
	service := team.SignerService()
	return []string{service.Flag, "--identity-issuer=pods", "--identity-duration=8h"}, func() {
		caller := service.Caller(podToken(team, service, "shop", "10.0.0.7"))
		team.DeleteSecret("certlet-ledger")
		for _, name := range []string{"first", "second"} {
			caIssuer(team, "pods", team.CA(name))
			team.Await("pods.issuer", "Ready=True", name)
			team.Eventually(func() error { return rig.Holds(identity(team, caller).Issuer.CommonName, name) })
		}
		team.Put("certlet-signer.certificate", "secretName: certlet-signer-tls\ndnsNames: [edited.test]")
		awaitSpec(team, "certlet-signer.certificate", "127.0.0.1")
		takeTheSignersName(team)
	}
}

func TestAPodsNamesComeFromThePodAndItsServices(t *testing.T) {
	team := rig.Parallel(t)
	service := team.SignerService()
	for name, spec := range map[string]string{
		"web": "selector: {app: shop, tier: web}", "peers": "selector: {app: shop}, clusterIP: None",
		"db": "selector: {app: shop, tier: db}", "manual": "type: ClusterIP",
	} {
		team.Apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s, ports: [{port: 443}]}}", name, spec))
	}
	leader := team.Run("--controllers=*,identities", "--cluster-domain=example.test", "--identity-duration=1m", service.Flag)
	standby := leader.Start()
	caller := service.Caller(podToken(team, service, "shop", "10.0.0.7"))

	var leaf *x509.Certificate
	leader.Quiet(func() {
		team.Eventually(func() error {
			leaf = identity(team, caller)
			return errors.Join(rig.Holds(leader.Log(), `requester="Pod/shop"`), rig.Holds(standby.Log(), `requester="Pod/shop"`))
		})
	})
	var hosts []string
	for _, host := range []string{"peers", "shop-0.peers", "web"} {
		hosts = append(hosts, host, host+".NS", host+".NS.svc", host+".NS.svc.example.test")
	}
	got := fmt.Sprint(leaf.Subject, leaf.URIs, leaf.IPAddresses, leaf.DNSNames, leaf.NotAfter.Sub(leaf.NotBefore), leaf.IsCA)
	want := fmt.Sprint("CN=shop [spiffe://NS.example.test/ns/NS/sa/shop] [10.0.0.7] ", hosts, " 2m0s false")
	if want = strings.ReplaceAll(want, "NS", team.Namespace); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}

	// No other way leads to that trust domain under that root.
	forged := fmt.Sprintf("uris: [%q]\n", strings.ToUpper(leaf.URIs[0].String()))
	team.Put("same-ca.issuer", "ca: {secretName: certlet-ca}")
	caIssuer(team, "other", team.CA("other"))
	for _, name := range []string{"certlet-ca", "same-ca", "other"} {
		team.Put("by-"+name+".certificate", forged+"secretName: by-"+name+"\nissuerRef: {name: "+name+"}\nprivateKey: {algorithm: ECDSA}")
	}
	team.NotReady("by-certlet-ca.certificate", "PolicyDenied", "trust domain")
	team.NotReady("by-same-ca.certificate", "PolicyDenied", "trust domain")
	team.Ready("by-other.certificate")

	team.Put("certlet-ca.issuer", "ca: {misspelt: true}")
	team.NotReady("by-same-ca.certificate", "PolicyDenied", "are not known")
	team.Put("certlet-ca.issuer", "ca: {secretName: certlet-ca}")

	// A policy binds pods too, which then do without short names.
	team.Annotate("certlet-ca", "certlet.io/policy",
		`[{dnsNames: ["**.{namespace}.svc"], commonNames: [shop], ipRanges: [10.0.0.0/8], uris: ["spiffe://{namespace}.example.test/**"]}]`)
	team.Eventually(func() error {
		time.Sleep(time.Second / 2)
		if names := identity(team, caller).DNSNames; !slices.Equal(names, strings.Fields(
			strings.ReplaceAll("peers.NS.svc shop-0.peers.NS.svc web.NS.svc", "NS", team.Namespace))) {
			return fmt.Errorf("the names are %v", names)
		}
		return nil
	})
}
