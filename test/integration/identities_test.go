package integration

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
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

// useIdentities is the duty. A certificate that outlasts a rotation's least overlap takes a record of its CA.
func useIdentities(team *rig.Team) ([]string, func()) {
	service := team.SignerService()
	return []string{service.Flag, "--identity-issuer=pods", "--identity-duration=8h"}, func() {
		caller := service.Caller(podToken(team, service, "shop", "10.0.0.7"))
		for _, name := range []string{"first", "second"} {
			caIssuer(team, "pods", team.CA(name))
			team.Await("pods.issuer", "Ready=True", name)
			team.Eventually(func() error { return rig.Holds(identity(team, caller).Issuer.CommonName, name) })
		}
		makeReplica(team, "shop")
		reportStale(team, caller, "certlet evicts this pod")
		team.Put("certlet-signer.certificate", "secretName: certlet-signer-tls\ndnsNames: [edited.test]")
		awaitSpec(team, "certlet-signer.certificate", "127.0.0.1")
		takeTheSignersName(team)
	}
}

// makeReplica gives a pod a controller, and has it run. This control plane has no controller of ReplicaSets that would interfere.
func makeReplica(team *rig.Team, name string) {
	team.Apply(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: shop}, spec: {selector: {matchLabels: {app: shop}},
		template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: none}]}}}}`)
	owner := rig.Must(team.Client.AppsV1().ReplicaSets(team.Namespace).Get(team.Context(), "shop", metav1.GetOptions{}))

	pods := rig.Cluster.Client.CoreV1().Pods(team.Namespace)
	pod := rig.Must(pods.Get(team.Context(), name, metav1.GetOptions{}))
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	pod = rig.Must(pods.Update(team.Context(), pod, metav1.UpdateOptions{}))
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	rig.Must(pods.UpdateStatus(team.Context(), pod, metav1.UpdateOptions{}))
}

// reportStale does what a sidecar does whose program serves an earlier identity, until certlet's answer has this text.
func reportStale(team *rig.Team, caller signing.Caller, want string) {
	team.Helper()
	report := signing.StaleReport{Port: 8443, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	team.Eventually(func() error {
		answer, err := signing.Call[signing.StaleAnswer](team.Context(), caller, signing.StalePath, report)
		if err = errors.Join(err, rig.Holds(answer.Message, want)); err != nil {
			time.Sleep(time.Second / 2)
		}
		return err
	})
}

func TestAnEvictionRespectsTheRoleAndABudget(t *testing.T) {
	team := rig.Parallel(t)
	service := team.SignerService()
	certlet := team.Install(service.Flag, "--controllers=*,identities")
	team.Refusals = true
	roles := team.Client.RbacV1().Roles(team.Namespace)
	role := rig.Must(roles.Get(t.Context(), "certlet", metav1.GetOptions{}))
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/eviction") })
	rig.Must(roles.Update(t.Context(), role, metav1.UpdateOptions{}))

	leader := certlet.Start()
	team.Contains(leader.Log(), "starting without some permissions", "pods/eviction")
	caller := service.Caller(podToken(team, service, "shop", "10.0.0.7"))
	makeReplica(team, "shop")
	reportStale(team, caller, "certlet may not evict the pod")
	team.AwaitEvent("StaleIdentity", "apply the Role that certlet rbac prints")

	team.Kubectl("create", "poddisruptionbudget", "shop", "--selector=app=shop", "--min-available=1")
	team.Apply(certlet.RBAC)
	reportStale(team, caller, "a PodDisruptionBudget keeps certlet from evicting the pod")
	team.Await("certlet-signer.certificate", "SignsForPods=False", "in pod shop")

	team.Kubectl("delete", "poddisruptionbudget", "shop")
	reportStale(team, caller, "certlet evicts this pod")
	team.Kubectl("wait", "--for=delete", "pod/shop")
	team.Await("certlet-signer.certificate", "SignsForPods=True")
}
