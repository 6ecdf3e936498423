package e2e

import (
	"fmt"
	"testing"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/rig"
)

// Each tenant has a trust domain of its own, and an intermediate of the platform's CA that is constrained to it.
func TestIdentitiesAcrossASharedIssuer(t *testing.T) {
	platform, shop, bank, outsider := newTenant(t), anotherTenant(t), anotherTenant(t), anotherTenant(t)
	tenants := []tenant{shop, bank, outsider}
	// These start while the platform is set up.
	for _, team := range tenants {
		team.Apply(team.Certlet("manifests", "--image="+current.Name,
			"--controllers=*,identities", "--issuer-service-accounts=certlet", "--identity-issuer=pods", "--identity-duration=1m"))
	}
	installed := map[tenant]*rig.Instance{platform: platform.installManifests(current, "--controllers=*,signer")}
	platform.Put("self.issuer", "selfSigned: {}")
	platform.Put("corp.certificate", "{secretName: corp, commonName: Corp, isCA: true, duration: 730d, issuerRef: {name: self}}")
	platform.Put("corp.issuer", "ca: {secretName: corp}")
	platform.Ready("corp.issuer")
	platform.Kubectl("annotate", "secret", "corp", fmt.Sprintf(`certlet.io/policy=
- namespaces: [%s, %s]
  isCA: true
  commonNames: ["*"]
  dnsNames: ["**.{namespace}.svc", "**.{namespace}.svc.%[3]s"]
  ipRanges: [%[4]s]
  uris: ["*://{namespace}.%[3]s/**"]`, shop.Namespace, bank.Namespace, node.ClusterDomain, node.Subnet))

	for _, team := range tenants {
		installed[team] = team.installed()
		team.Put("corp.issuer", fmt.Sprintf("remote: {server: 'https://certlet-signer.%s.svc', issuer: corp, caBundle: %q}",
			platform.Namespace, platform.ConfigMap("certlet-ca-bundle").Data["ca.crt"]))
		team.Put("pods.certificate", fmt.Sprintf("{secretName: pods, commonName: %s, isCA: true, issuerRef: {name: corp}}", team.Namespace))
		team.Put("pods.issuer", "ca: {secretName: pods}")
	}
	shop.Ready("pods.issuer")
	bank.Ready("pods.issuer")
	outsider.injectAndApply("client", "pause", "", bank)
	talk := converse(shop, bank)
	first := talk.awaitFirst()

	platform.Certlet("rotate-ca")
	platform.Certlet("rotate-ca", "corp")
	for _, team := range []tenant{platform, shop, bank} {
		team.Kubectl("rollout", "restart", "deployment/certlet")
	}
	for _, team := range []tenant{platform, shop, bank} {
		team.awaitRollout("certlet")
	}
	talk.await("below the new root", func(l leaf) bool { return l.ca != first.client.ca && l.ca != first.server.ca })
	for _, team := range []tenant{shop, bank} {
		team.Check(team.Pair("pods").Leaf.CheckSignatureFrom(platform.Pair("corp").Leaf))
	}

	platform.loseLeader()
	bank.loseLeader()
	talk.outlast(first)

	// The outsider is told why, and its application never starts.
	outsider.NotReady("corp.issuer", "NamespaceNotListed", outsider.Namespace)
	outsider.Eventually(func() error {
		return rig.Holds(outsider.Kubectl("events", "--types=Warning"), "Startup probe failed", "there is no certificate yet", "Issuer pods")
	})
	if pod := outsider.pods("client")[0]; pod.Status.Phase != "Pending" {
		t.Errorf("the outsider's pod is %s", pod.Status.Phase)
	}
	for team, certlet := range installed {
		team.checkPaths(certlet)
	}
}
