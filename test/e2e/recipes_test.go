package e2e

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/handshake"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

const oneMinuteIdentities = "{controllers: '*,identities', extraArgs: [--identity-duration=1m]}"

var imageLine = regexp.MustCompile(`(?m)^( +image:) .*$`)

// recipe returns the manifests of examples/identity-<name>, with the one image that the node has of these programs.
func recipe(name string) string {
	text := rig.Must(os.ReadFile(filepath.Join(rig.Must(programs.Root()), "examples", "identity-"+name, "app.yaml")))
	return imageLine.ReplaceAllString(string(text), "$1 "+programsName)
}

// inject passes manifests through certlet inject, and applies them.
func (t tenant) inject(manifests string) {
	t.Helper()
	file := t.File("app.yaml", []byte(manifests))
	t.Shell(fmt.Sprintf("certlet inject --namespace=%s --image=%s %s | kubectl apply -f -", t.Namespace, current.Name, file))
}

// clients calls the three servers over and over, with their own client programs.
const clients = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: client}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}, annotations: {certlet.io/identity: "true"}}
    spec:
      serviceAccountName: client
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: client
        image: ` + programsName + `
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        command:
        - sh
        - -c
        - |
          expect() {
            name=$1 want=$2; shift 2
            # Each call takes its three files from one renewal.
            cd -P /var/run/certlet/..data
            got=$(printf 'GET / HTTP/1.0\r\n\r\n' | "$@" 2>&1)
            case $got in *"$want"*) echo "ok $name";; *) echo "failed: $name: $got";; esac
          }
          while sleep 0.5; do
            expect nginx 'hello CN=client' openssl s_client -quiet -connect nginx:443 -verify_return_error -verify_hostname nginx \
              -CAfile ca.crt -cert tls.crt -cert_chain tls.crt -key tls.key
            expect postgresql 'I am client' psql -Atc "select 'I am ' || current_user" \
              'host=postgresql user=client dbname=postgres sslmode=verify-full sslrootcert=ca.crt sslcert=tls.crt sslkey=tls.key'
            expect redis PONG redis-cli -h redis --tls --cacert ca.crt --cert tls.crt --key tls.key ping
          done
`

// servedAt returns the certificate at a port of a Service.
func (t tenant) servedAt(service, port string) (*x509.Certificate, error) {
	chain, err := handshake.Served(t.Context(), dialer.DialContext, handshake.Target{Address: t.host(service) + ".:" + port})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", service, err)
	}
	return chain[0], nil
}

func TestRecipesThroughFiveRenewalsAndARotation(t *testing.T) {
	team := newTenant(t)
	team.installChart(oneMinuteIdentities)
	ports := map[string]string{"nginx": "443", "postgresql": "5432", "redis": "6379"}
	for name := range ports {
		team.inject(recipe(name))
	}
	podsAtStart := map[string]string{}
	first := map[string]*x509.Certificate{}
	for name, port := range ports {
		team.awaitRollout(name)
		podsAtStart[name] = team.pods(name)[0].Name
		team.Eventually(func() (err error) {
			first[name], err = team.servedAt(name, port)
			return err
		})
	}
	team.inject(clients)
	team.awaitRollout("client")

	serials := map[string]sets.Set[string]{"nginx": {}, "postgresql": {}, "redis": {}}
	awaitServed := func(count int) {
		t.Helper()
		team.Eventually(func() error {
			time.Sleep(time.Second)
			var behind error
			for name, port := range ports {
				leaf := rig.Must(team.servedAt(name, port))
				if serials[name].Insert(leaf.SerialNumber.String()).Len() < count {
					behind = fmt.Errorf("%s has served only %d certificates", name, serials[name].Len())
				}
			}
			return behind
		})
	}
	awaitServed(2)
	team.Certlet("rotate-ca")
	awaitServed(4)
	team.inject(recipe("java"))
	awaitServed(6)

	team.Kubectl("wait", "--for=condition=Complete", "job/java", "--timeout=1m")
	team.Contains(team.logs("java"), "hello CN=java")
	calls := team.logs("client")
	if _, failure, failed := strings.Cut(calls, "failed: "); failed {
		t.Errorf("a call failed: %.1000s", failure)
	}
	for name, port := range ports {
		team.awaitRollout(name)
		now := team.pods(name)[0]
		if now.Name != podsAtStart[name] {
			t.Errorf("pod %s was replaced by %s", podsAtStart[name], now.Name)
		}
		for _, container := range slices.Concat(now.Status.InitContainerStatuses, now.Status.ContainerStatuses) {
			if container.RestartCount > 0 {
				t.Errorf("container %s of pod %s has restarted", container.Name, now.Name)
			}
		}
		if string(rig.Must(team.servedAt(name, port)).AuthorityKeyId) == string(first[name].AuthorityKeyId) {
			t.Errorf("%s still serves a certificate of the first CA", name)
		}
		team.Contains(calls, "ok "+name)
		t.Logf("%s took %d calls", name, strings.Count(calls, "ok "+name))
	}
	if events := strings.Join(team.Events(), "\n"); strings.Contains(events, "StaleIdentity") {
		t.Errorf("a sidecar found its program stale:\n%s", events)
	}
	team.Certlet("status")
	t.Logf("the largest sidecar has peaked at %d KiB", peakMemory("certlet-agent"))
}

// peakMemory returns the largest resident size, in KiB, that any running process of this name has had.
func peakMemory(name string) int {
	var largest int
	for _, path := range rig.Must(filepath.Glob("/proc/[0-9]*/status")) {
		// A process may have ended since.
		status, _ := os.ReadFile(path)
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var peak int
		if _, err := fmt.Sscan(rest, &peak); err == nil && strings.HasPrefix(string(status), "Name:\t"+name+"\n") {
			largest = max(largest, peak)
		}
	}
	return largest
}
