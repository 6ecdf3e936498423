package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

// Each side has a Deployment that certlet restarts, and one that keeps the old certificate
// and root. So every pairing of old and new meets, whatever the order of the restarts.
func TestMutualTLSAcrossARotation(t *testing.T) {
	team := newTenant(t)
	team.installManifests(current, "--controllers=*,rollouts")
	before := team.serve("server")
	team.Put("client.certificate", "{secretName: client-tls, commonName: client, usages: [digital signature, client auth]}")
	team.Ready("client.certificate")

	team.deploy(
		workload{name: "server", app: "server", command: "server", listens: true, restarts: true},
		workload{name: "server-stale", app: "server", command: "server", listens: true})
	team.awaitService("server")
	call := "client https://" + team.host("server")
	team.deploy(
		workload{name: "client", app: "client", command: call, restarts: true},
		workload{name: "client-stale", app: "client", command: call})

	calls := func() string {
		log := team.logs("client")
		if _, failure, found := strings.Cut(log, "failed: "); found {
			failure, _, _ = strings.Cut(failure, "\n")
			t.Fatalf("%d of %d calls failed; the first: %s", strings.Count(log, "failed: "), strings.Count(log, "\n"), failure)
		}
		return log
	}
	awaitCall := func(client, server *rig.Pair) {
		t.Helper()
		want := fmt.Sprintf("ok client=%x server=%x", client.Leaf.AuthorityKeyId, server.Leaf.AuthorityKeyId)
		team.Eventually(func() error {
			if !strings.Contains(calls(), want) {
				return fmt.Errorf("no client has logged %q", want)
			}
			return nil
		})
	}
	awaitCall(before, before)

	team.Certlet("rotate-ca")
	after := team.Reissued(before)
	if after.Leaf.CheckSignatureFrom(rig.Certificates(before.Secret.Data["ca.crt"])[0]) == nil {
		t.Fatal("the old CA signed the new certificate")
	}
	awaitCall(after, after)
	awaitCall(before, after)
	awaitCall(after, before)
	team.awaitRollout("server", "client")
	t.Logf("%d calls, of which none failed", strings.Count(calls(), "\n"))

	for name, want := range map[string]string{"server": "2", "client": "2", "server-stale": "1", "client-stale": "1"} {
		if got := team.deployment(name).Annotations["deployment.kubernetes.io/revision"]; got != want {
			t.Errorf("Deployment %s is at revision %s, want %s", name, got, want)
		}
	}
}
