package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/handshake"
	"github.com/certlet/certlet/test/rig"
)

// changed returns a text with one part replaced, which must be there.
func (t tenant) changed(text, old, replacement string) string {
	t.Helper()
	t.Contains(text, old)
	return strings.ReplaceAll(text, old, replacement)
}

func isReady(pod corev1.Pod) bool {
	ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, ready)
}

func TestAPodThatNeverReloadsIsReplacedInTime(t *testing.T) {
	team := newTenant(t)
	team.installChart(oneMinuteIdentities)
	talk := converse(team, team)
	firstHandshake := talk.awaitFirst()
	spiffeServer := team.pods("server")[0].Name

	nginx := team.changed(recipe("nginx"), "certlet.io/reload: SIGHUP", "")
	team.inject(team.changed(nginx, "selector: {matchLabels: {app: nginx}}", "replicas: 2\n  selector: {matchLabels: {app: nginx}}"))
	team.awaitRollout("nginx")
	original := team.pods("nginx")

	team.Eventually(func() error {
		time.Sleep(time.Second / 2)
		ready := slices.DeleteFunc(team.pods("nginx"), func(pod corev1.Pod) bool { return !isReady(pod) })
		if len(ready) == 0 {
			t.Fatal("both replicas were evicted at once")
		}
		var left error
		for _, pod := range ready {
			// A pod that has just been evicted may not answer.
			chain, err := handshake.Served(t.Context(), dialer.DialContext, handshake.Target{Address: pod.Status.PodIP + ":8443"})
			if err == nil && time.Now().After(chain[0].NotAfter) {
				t.Fatalf("pod %s serves an identity that expired at %s", pod.Name, chain[0].NotAfter)
			}
			if slices.ContainsFunc(original, func(old corev1.Pod) bool { return old.Name == pod.Name }) {
				left = fmt.Errorf("pod %s has not been replaced", pod.Name)
			}
		}
		return left
	})
	team.AwaitEvent("StaleIdentity", "port 8443 still serves an earlier identity", "set certlet.io/reload")

	talk.outlast(firstHandshake)
	if now := team.pods("server"); len(now) != 1 || now[0].Name != spiffeServer {
		t.Errorf("the go-spiffe server %s was replaced", spiffeServer)
	}
}

func TestIfStaleRestartsOnlyTheProgramThatDoesNotReload(t *testing.T) {
	team := newTenant(t)
	// The node's kubelet updates a mounted Secret within seconds.
	team.installChart("{controllers: '*,probes,rollouts', extraArgs: [--probe-delay=25s]}")
	team.serve("reloads")
	team.deploy(workload{name: "reloads", app: "reloads", command: "reloading-server", listens: true})
	team.Kubectl("annotate", "--overwrite", "deployment/reloads", "certlet.io/restart-on-renewal=if-stale")

	nginx := team.changed(recipe("nginx"), "/var/run/certlet/", "/tls/")
	nginx = team.changed(nginx, "{name: tmp, mountPath: /tmp}", "{name: tmp, mountPath: /tmp}\n        - {name: tls, mountPath: /tls}")
	nginx = team.changed(nginx, "{name: tmp, emptyDir: {}}", "{name: tmp, emptyDir: {}}\n      - {name: tls, secret: {secretName: nginx-tls}}")
	team.Apply(team.changed(nginx, `certlet.io/identity: "true"`, ""))
	team.Kubectl("annotate", "service/nginx", "certlet.io/serving-cert-secret=nginx-tls")
	team.awaitRollout("nginx")
	stalePod, reloadingPod := team.pods("nginx")[0].Name, team.pods("reloads")[0].Name

	awaitStatus := func(secret string, parts ...string) {
		t.Helper()
		team.Eventually(func() error {
			time.Sleep(time.Second)
			output, _ := team.Try("", current.cli, "status", secret)
			return rig.Holds(output, parts...)
		})
	}
	const served = "every ready pod serves the present certificate"
	for _, secret := range []string{"reloads-tls", "nginx-tls"} {
		awaitStatus(secret, served)
		team.Certlet("renew", secret)
	}
	awaitStatus("nginx-tls", "not ready (Stale)", "port 8443 of pod "+stalePod+" serves an earlier certificate")
	awaitStatus("reloads-tls", served)

	team.Kubectl("annotate", "deployment/nginx", "certlet.io/restart-on-renewal=if-stale")
	team.AwaitEvent("Restarted", stalePod)
	awaitStatus("nginx-tls", served)
	team.Eventually(func() error {
		leaf, err := team.servedAt("nginx", "443")
		if err == nil && !leaf.Equal(team.Pair("nginx-tls").Leaf) {
			return errors.New("nginx does not serve the renewed certificate")
		}
		return err
	})
	if now := team.pods("reloads"); len(now) != 1 || now[0].Name != reloadingPod {
		t.Errorf("the server that reloads, %s, was replaced", reloadingPod)
	}
}
