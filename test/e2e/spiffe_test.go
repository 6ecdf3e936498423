package e2e

import (
	"fmt"
	"strings"
	"time"

	"github.com/certlet/certlet/test/node"
)

// trustDomain is the default one.
func (t tenant) trustDomain() string { return t.Namespace + "." + node.ClusterDomain }

func (t tenant) spiffeID(account string) string {
	return "spiffe://" + t.trustDomain() + "/ns/" + t.Namespace + "/sa/" + account
}

// injectAndApply runs a mode of ./workload under a ServiceAccount of the same name. The manifest holds
// only the annotations; certlet inject adds the rest. Each container has a user of its own.
func (t tenant) injectAndApply(name, command, lifecycle string, peer tenant) {
	t.Helper()
	var federation string
	if peer.Namespace != t.Namespace {
		federation = "certlet.io/federates-with: " + peer.trustDomain()
	}
	const restricted = "runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, " +
		"allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}"
	manifest := t.File(name+".yaml", fmt.Appendf(nil, `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {certlet.io/identity: "true", %[2]s}}
    spec:
      serviceAccountName: %[1]s
      automountServiceAccountToken: false
      initContainers:
      - {name: files, image: %[3]q, args: [identity-files], securityContext: {runAsUser: 1001, %[4]s}}
      containers:
      - {name: workload, image: %[3]q, args: [%[5]s], securityContext: {runAsUser: 1002, %[4]s}, %[6]s}`,
		name, federation, workloadName, restricted, `"`+strings.ReplaceAll(command, " ", `", "`)+`"`, lifecycle))
	t.Apply(t.Certlet("inject", "--namespace="+t.Namespace, "--image="+t.build().Name, manifest))
}

// A conversation is a go-spiffe client that keeps calling a go-spiffe server.
type conversation struct{ client, server tenant }

func converse(client, server tenant) conversation {
	client.Helper()
	server.Apply("{apiVersion: v1, kind: Service, metadata: {name: server}, " +
		"spec: {selector: {app: server}, ports: [{port: 443, targetPort: 8443}]}}")
	server.injectAndApply("server", "spiffe-server "+client.spiffeID("client"), listening, client)
	server.awaitRollout("server")
	server.awaitService("server")
	client.injectAndApply("client", "spiffe-client https://"+server.host("server")+" "+server.spiffeID("server"), "", server)
	client.awaitRollout("client")
	return conversation{client, server}
}

// An exchange has what each side saw of the other's certificate.
type exchange struct{ client, server leaf }

type leaf struct {
	// ca is the ID of the key that signed it.
	ca       string
	notAfter int64
}

// handshakes returns all so far. It ends the test if one failed.
func (c conversation) handshakes() (all []exchange) {
	c.client.Helper()
	for line := range strings.Lines(c.client.logs("client")) {
		var h exchange
		if _, err := fmt.Sscanf(line, "ok %s %d %s %d", &h.client.ca, &h.client.notAfter, &h.server.ca, &h.server.notAfter); err == nil {
			all = append(all, h)
		} else if strings.HasPrefix(line, "failed: ") {
			c.client.Fatalf("after %d handshakes, one %s", len(all), line)
		}
	}
	return all
}

// await returns the latest handshake, once both of its certificates are as wanted.
func (c conversation) await(what string, wanted func(leaf) bool) (last exchange) {
	c.client.Helper()
	c.client.Eventually(func() error {
		time.Sleep(250 * time.Millisecond)
		all := c.handshakes()
		if len(all) > 0 {
			if last = all[len(all)-1]; wanted(last.client) && wanted(last.server) {
				return nil
			}
		}
		return fmt.Errorf("none of %d handshakes has certificates %s; the last is %v", len(all), what, last)
	})
	return last
}

// awaitFirst also checks that the certificates last a minute at most.
func (c conversation) awaitFirst() exchange {
	c.client.Helper()
	return c.await("of one minute", func(l leaf) bool { return l.notAfter <= time.Now().Add(time.Minute).Unix() })
}

// outlast waits until both sides have renewed once more, and the certificates of the first handshake have expired.
func (c conversation) outlast(first exchange) {
	c.client.Helper()
	end := time.Now().Add(time.Minute).Unix()
	c.await("that are renewed", func(l leaf) bool {
		return l.notAfter > end && time.Now().Unix() > max(first.client.notAfter, first.server.notAfter)+1
	})
	c.client.Logf("%d handshakes, of which none failed", len(c.handshakes()))
}
