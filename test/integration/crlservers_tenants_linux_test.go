package integration

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

// tenantServers are nginx and PostgreSQL on a tenant's Bundle, with the clients that they must accept and refuse.
type tenantServers struct {
	team              *rig.Team
	servers           []verifier
	loaded            trust
	accepted, revoked []*rig.Pair
}

func (s *tenantServers) check(stage string) {
	s.team.Helper()
	for _, server := range s.servers {
		for _, pair := range s.accepted {
			if err := server.connect(pair); err != nil {
				s.team.Errorf("%s, %s refuses %s: %v", stage, server.name, pair.Secret.Name, err)
			}
		}
		for _, pair := range s.revoked {
			if err := server.connect(pair); !strings.Contains(fmt.Sprint(err), revokedByOpenSSL) {
				s.team.Errorf("%s, %s answers the revoked %s with: %v", stage, server.name, pair.Secret.Name, err)
			}
		}
	}
}

// reload has the servers load the Bundle if it has changed, and then tries every client.
func (s *tenantServers) reload(stage string) {
	s.team.Helper()
	now := published(s.team)
	if bytes.Equal(now.roots, s.loaded.roots) && bytes.Equal(now.crls, s.loaded.crls) {
		return
	}
	s.loaded = now
	for _, server := range s.servers {
		server.load(now)
	}
	s.check(stage)
}

// revoke has its owner revoke a client.
func (s *tenantServers) revoke(stage string, owner *rig.Team, client *rig.Pair) {
	s.team.Helper()
	s.revokeBy(stage, owner, client, func() { owner.Certlet("revoke", client.Secret.Name) })
}

// revokeBy runs a command that revokes a client. The servers load each version of the Bundle, until one lists that client.
func (s *tenantServers) revokeBy(stage string, owner *rig.Team, client *rig.Pair, command func()) {
	s.team.Helper()
	s.accepted = slices.DeleteFunc(s.accepted, func(pair *rig.Pair) bool { return pair == client })
	command()
	// The owner hears of another's command with its next poll, which this brings forward.
	owner.Annotate("certlet-issuer.shared", "example.test/wake", stage)
	s.accepted = append(s.accepted, owner.Reissued(client))
	askSignerUntil(s.team, func() error {
		s.reload(stage)
		return s.loaded.listsSerialOf(client)
	})
	s.revoked = append(s.revoked, client)
	s.check(stage)
}

func TestATenantsServersRefuseRevokedClientsThroughARestoreOfThePlatform(t *testing.T) {
	platform := rig.Parallel(t)
	service := platform.SignerService()
	signer := platform.Run("--controllers=*,signer", service.Flag)
	caIssuer(platform, "corp", platform.CA("corp"))
	platform.Annotate("corp", "certlet.io/policy", `
- {namespaces: ["team-*"], dnsNames: ["**.{namespace}.example.test"], commonNames: [app], ipRanges: [127.0.0.1/32]}
- {namespaces: ["team-*"], dnsNames: ["**.{namespace}.example.test"], commonNames: [Shop CA], isCA: true, usages: [client auth]}`)
	platform.Ready("corp.issuer")
	shop, _ := newTenant(platform, service, "corp")
	other, _ := newTenant(platform, service, "corp")

	shop.Put("ca.certificate", "secretName: ca\nisCA: true\ncommonName: Shop CA\nissuerRef: {name: shared}\nprivateKey: {algorithm: ECDSA}")
	shop.Put("own.issuer", "ca: {secretName: ca}")
	tenantLeaf(shop, "server", "ipAddresses: [127.0.0.1]")
	client := func(team *rig.Team, name, issuer string) *rig.Pair {
		team.Put(name+".certificate", fmt.Sprintf("{secretName: %s, commonName: app, usages: [digital signature, client auth], "+
			"duration: 30d, privateKey: {algorithm: ECDSA}, issuerRef: {name: %s}}", name, issuer))
		team.Ready(name + ".certificate")
		return team.Pair(name)
	}
	theirs, ours, late := client(other, "theirs", "shared"), client(shop, "ours", "own"), client(other, "late", "shared")
	audited := client(other, "audited", "shared")
	honest := []*rig.Pair{client(other, "neighbour", "shared"), client(shop, "direct", "shared"), client(shop, "inside", "own")}
	crlBundle(shop, "shared", "own")
	identity, first := shop.Pair("server"), awaitCRLs(shop, 2, 0)
	servers := &tenantServers{
		team:     shop,
		servers:  []verifier{startNginx(shop, identity, first), startPostgres(shop, identity, first)},
		loaded:   first,
		accepted: append([]*rig.Pair{theirs, ours, late, audited}, honest...),
	}
	servers.check("at first")
	backup := platform.Certlet("backup")

	servers.revoke("after another tenant's revocation", other, theirs)
	servers.revoke("after a revocation by the intermediate", shop, ours)
	servers.revokeBy("after a revocation by the serial number", other, audited, func() {
		platform.Certlet("revoke", "--issuer=corp", "--serial="+audited.Leaf.SerialNumber.Text(16))
	})

	// The signer is stopped meanwhile, so that what it has in memory is of no help.
	signer.Stop()
	platform.Apply(backup)
	signer.Start().AwaitLog(`"Leading"`)
	platform.NoSecret("certlet-merge.")
	// One more revocation shows that the tenant has a CRL which the platform signed after the restore.
	servers.revoke("after the restore", other, late)
}
