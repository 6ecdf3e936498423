package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/rig"
)

// The release prints the manifests, and so the Role. Only the image changes.
func TestUpgradeFromTheReleaseReissuesNothing(t *testing.T) {
	team := newTenant(t)
	certlet := team.installManifests(released, "--controllers=*,rollouts,kubeconfigs", "--grantable-roles=view")
	team.acmeIssuer()
	team.ingress()
	web := team.serve("web")
	team.PutSecret("password", rig.Data{"password": []byte("changeit")})
	for id, spec := range map[string]string{
		"self.issuer":      "selfSigned: {}",
		"root.certificate": "{secretName: root, commonName: Root, isCA: true, duration: 730d, issuerRef: {name: self}}",
		"root.issuer":      "ca: {secretName: root}",
		"java.certificate": `{secretName: java, dnsNames: [java.test], issuerRef: {name: root},
			keystores: {pkcs12: {create: true, passwordSecretRef: {name: password, key: password}}}}`,
		"trust.bundle":  "{sources: [issuer: certlet-ca, issuer: root], target: {configMap: {name: trust, key: ca.crt}}}",
		"ci.kubeconfig": "{secretName: ci, roles: [view]}",
	} {
		team.Put(id, spec)
	}
	team.Ready("site.certificate", "java.certificate", "trust.bundle", "ci.kubeconfig")
	// The upgrade comes while two roots overlap.
	team.Certlet("rotate-ca")
	web = team.Reissued(web)
	team.deploy(workload{name: "web", app: "web", command: "pause", restarts: true})
	team.Certlet("status", "--wait")
	certlet.Settle()
	before := stored(team)

	team.Kubectl("set", "image", "deployment/certlet", "certlet="+current.Name)
	team.Binary = current.binary
	team.awaitRollout("certlet")
	// Only new pods are left, and this comes after all that their leader found in its queue.
	team.Put("later.certificate", "{secretName: later, dnsNames: [later.test]}")
	team.Ready("later.certificate")
	team.Certlet("status", "--wait")
	certlet.Settle()

	after := stored(team)
	for key := range after {
		if strings.HasPrefix(key, "secret/later ") {
			delete(after, key)
		}
	}
	if diff := cmp.Diff(before, after); diff != "" {
		t.Fatalf("the upgrade changed (-before +after):\n%s", diff)
	}

	// The new image can do its work under the old Role, with the CA and the account that the release stored.
	team.Certlet("renew", "site")
	team.Certlet("renew", "web-tls")
	team.Check(team.Reissued(web).Verify(web.Secret.Data["ca.crt"], team.Now()))
	team.Eventually(func() error {
		return rig.Holds(fmt.Sprint(team.deployment("web").Spec.Template.Annotations), "certlet.io/restarted-at")
	})
}

// stored has a hash of every value in a Secret or bundle, and of what would make the workload restart.
func stored(team tenant) map[string]string {
	hashes := map[string]string{}
	add := func(name string, value []byte) { hashes[name] = fmt.Sprintf("%.6x", sha256.Sum256(value)) }
	for _, secret := range rig.Must(team.Client.CoreV1().Secrets(team.Namespace).List(team.Context(), metav1.ListOptions{})).Items {
		for key, value := range secret.Data {
			add("secret/"+secret.Name+" "+key, value)
		}
	}
	for _, name := range []string{"certlet-ca-bundle", "trust"} {
		add("configmap/"+name, []byte(team.ConfigMap(name).Data["ca.crt"]))
	}
	web := team.deployment("web")
	add("deployment/web running-with", []byte(web.Annotations["certlet.io/running-with"]))
	add("deployment/web template", []byte(web.Spec.Template.String()))
	return hashes
}
