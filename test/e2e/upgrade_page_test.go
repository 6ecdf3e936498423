package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// Going back in the order of the upgrade makes each client meet a server of the other version, in both directions.
func TestUpgradeOfASignerATenantAndPodsAndGoingBack(t *testing.T) {
	platform, shop := newTenant(t), anotherTenant(t)
	shareReleasedIssuer(platform, shop)
	talk := converse(shop, shop)
	talk.awaitFirst()

	platform.follow("1. Back up every namespace")
	shop.follow("1. Back up every namespace")
	moveTo(current, platform, talk)
	platform.follow("6. Back up again")
	shop.follow("6. Back up again")

	// The release's Role is applied while the pods of this version still run, and it does not let them list pods.
	shop.Refusals = true
	moveTo(released, platform, talk)

	t.Logf("%d handshakes, of which none failed", len(talk.handshakes()))
}

// shareReleasedIssuer installs the last release in both namespaces. The tenant signs for its pods with an intermediate.
func shareReleasedIssuer(platform, shop tenant) {
	platform.installManifests(released, "--controllers=*,signer")
	shop.installManifests(released,
		"--controllers=*,identities", "--issuer-service-accounts=certlet", "--identity-issuer=pods", "--identity-duration=1m")

	platform.Put("self.issuer", "selfSigned: {}")
	platform.Put("corp.certificate", "{secretName: corp, commonName: Corp, isCA: true, duration: 730d, issuerRef: {name: self}}")
	platform.Put("corp.issuer", "ca: {secretName: corp}")
	platform.Ready("corp.issuer")
	platform.Annotate("corp", "certlet.io/policy", fmt.Sprintf(`
- namespaces: [%s]
  isCA: true
  commonNames: ["*"]
  dnsNames: ["**.{namespace}.svc", "**.{namespace}.svc.%[2]s"]
  ipRanges: [%[3]s]
  uris: ["*://{namespace}.%[2]s/**"]`, shop.Namespace, node.ClusterDomain, node.Subnet))

	shop.Put("corp.issuer", fmt.Sprintf("remote: {server: 'https://certlet-signer.%s.svc', issuer: corp, caBundle: %q}",
		platform.Namespace, platform.Roots()))
	shop.Put("pods.certificate", "{secretName: pods, commonName: shop, isCA: true, issuerRef: {name: corp}}")
	shop.Put("pods.issuer", "ca: {secretName: pods}")
	shop.Put("site.certificate", fmt.Sprintf("{secretName: site, dnsNames: [%s], issuerRef: {name: corp}}", shop.host("site")))
	shop.Ready("pods.issuer", "site.certificate")
}

// moveTo takes the page's steps 3 to 5 with a build. After each step, the parts whose versions now differ must work together.
func moveTo(b build, platform tenant, talk conversation) {
	shop := talk.client
	corp, intermediate, site := platform.Pair("corp"), shop.Pair("pods"), shop.Pair("site")

	platform.Binary = b.binary
	platform.follow("3. Upgrade the signer")
	platform.awaitRollout("certlet")
	shop.Kept(site)
	shop.Certlet("renew", "site")
	site = shop.Reissued(site)
	shop.Check(site.Leaf.CheckSignatureFrom(corp.Leaf))

	shop.Binary = b.binary
	shop.follow("4. Upgrade each tenant")
	shop.awaitRollout("certlet")
	talk.awaitRenewal()

	for _, name := range []string{"server", "client"} {
		shop.follow("5. Upgrade the sidecars", "web", name)
		shop.awaitRollout(name)
		if image := shop.pods(name)[0].Spec.InitContainers[0].Image; image != b.Name {
			shop.Fatalf("the sidecar of %s runs %s, want %s", name, image, b.Name)
		}
	}
	talk.awaitRenewal()

	platform.Kept(corp)
	shop.Kept(intermediate)
	shop.Kept(site)
}

// build returns the build whose command line the tenant uses.
func (t tenant) build() build {
	if rig.Must(t.Binary()) == released.cli {
		return released
	}
	return current
}

// follow runs the commands under a heading of docs/upgrading.md, with the tenant's namespace and build. changes are pairs of a word on
// the page and its replacement.
func (t tenant) follow(heading string, changes ...string) {
	t.Helper()
	page := rig.Must(os.ReadFile(filepath.Join(rig.Must(programs.Root()), "docs", "upgrading.md")))
	_, section, _ := strings.Cut(string(page), "### "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	_, commands, found := strings.Cut(section, "```sh\n")
	if !found {
		t.Fatalf("docs/upgrading.md has no commands under %q", heading)
	}
	commands, _, _ = strings.Cut(commands, "```")

	t.Shell(strings.NewReplacer(append(changes,
		"-n pki", "-n "+t.Namespace,
		"-n shop", "-n "+t.Namespace,
		"registry.example.com/certlet:v1.0.0", t.build().Name,
		"--identity-issuer=pods", "--identity-issuer=pods --identity-duration=1m")...).Replace(commands))
}

// awaitRenewal waits for a handshake in which both certificates were signed after this call.
func (c conversation) awaitRenewal() {
	c.client.Helper()
	end := time.Now().Add(time.Minute).Unix()
	isRenewed := func(h exchange) bool { return min(h.client.notAfter, h.server.notAfter) > end }
	c.client.Eventually(func() error {
		time.Sleep(250 * time.Millisecond)
		// The logs of several pods are not in the order of time.
		if all := c.handshakes(); !slices.ContainsFunc(all, isRenewed) {
			return fmt.Errorf("none of %d handshakes has two renewed certificates", len(all))
		}
		return nil
	})
}
