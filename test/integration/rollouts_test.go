package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/test/rig"
)

// putWorkload makes an annotated workload whose pod and container have more fields.
func putWorkload(team *rig.Team, kind, name, pod, container string) {
	team.Apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: %s, annotations: {certlet.io/restart-on-renewal: "true"}}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: main, image: none, %[4]s}], %[3]s}
`, kind, name, pod, container))
}

func restarts(team *rig.Team, name string) (count int) {
	for _, event := range team.Events() {
		if strings.HasPrefix(event, "Normal Restarted ") && strings.Contains(event, "/"+name+":") {
			count++
		}
	}
	return count
}

// awaitRestart moves the clock on until the workload's template has been changed.
func awaitRestart(team *rig.Team, workload string) {
	team.Helper()
	team.Eventually(func() error {
		team.Advance(11 * time.Second)
		return rig.Holds(team.Kubectl("get", workload, "-o", "jsonpath={.spec.template.metadata.annotations}"), "certlet.io/restarted-at")
	})
}

func awaitFirstSight(team *rig.Team, workloads ...string) {
	team.Kubectl(append([]string{"wait", `--for=jsonpath={.metadata.annotations.certlet\.io/running-with}`}, workloads...)...)
}

func useRollouts(team *rig.Team) ([]string, func()) {
	team.Binary = rig.Testbed
	return nil, func() { restartEachKind(team) }
}

func restartEachKind(team *rig.Team) {
	issue(team, "app")
	putWorkload(team, "Deployment", "volume", "volumes: [{name: v, secret: {secretName: app}}]", "")
	putWorkload(team, "StatefulSet", "projected", "volumes: [{name: v, projected: {sources: [secret: {name: app}]}}]", "")
	putWorkload(team, "DaemonSet", "env", "", "env: [{name: CERT, valueFrom: {secretKeyRef: {name: app, key: tls.crt}}}]")
	workloads := []string{"deployment/volume", "statefulset/projected", "daemonset/env"}
	awaitFirstSight(team, workloads...)
	team.Certlet("renew", "app")
	for _, workload := range workloads {
		awaitRestart(team, workload)
	}
}

func TestOneRestartForABurst(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet := team.Run("--controllers=*,rollouts")
	issue(team, "app")
	putWorkload(team, "Deployment", "server", "volumes: [{name: v, secret: {secretName: app}}]",
		"envFrom: [configMapRef: {name: certlet-ca-bundle}]")
	putWorkload(team, "Deployment", "client", "volumes: [{name: v, secret: {secretName: app, items: [{key: ca.crt, path: ca.crt}]}}]", "")
	awaitFirstSight(team, "deployment/server", "deployment/client")
	certlet.Quiet(func() {
		certlet = certlet.Restart()
		team.Advance(time.Hour)
	})

	// These happen within one burst, and the restart is owed even by a successor.
	certlet.Stop()
	certlet = certlet.Start("--controllers=*")
	team.Certlet("renew", "app")
	team.Certlet("renew", "app")
	certlet = certlet.Restart()
	team.Certlet("renew", "app")
	// The clock must not jump before the daemon has seen the whole burst.
	certlet.Settle()
	awaitRestart(team, "deployment/server")
	certlet.Quiet(func() { team.Advance(time.Hour) })
	if server, client := restarts(team, "server"), restarts(team, "client"); server != 1 || client != 0 {
		t.Errorf("the server restarted %d times, and the client, which uses only ca.crt, %d times", server, client)
	}

	team.Certlet("rotate-ca")
	certlet.Settle()
	awaitRestart(team, "deployment/client")
	certlet.Quiet(func() { team.Advance(time.Hour) })
	if server := restarts(team, "server"); server != 2 {
		t.Errorf("a rotation changed its Secret and its bundle, and the server has restarted %d times in all", server)
	}
}

func TestTheFirstWriteOfWhatPodsUseRestartsThem(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet := team.Run("--controllers=*,rollouts")
	team.PutSecret("app", team.CA("by-hand"))
	team.Annotate("app", "certlet.io/adopt", "true")
	putWorkload(team, "Deployment", "running", "volumes: [{name: v, secret: {secretName: app}}]", "")
	putWorkload(team, "Deployment", "waiting", "volumes: [{name: v, secret: {secretName: late}}]", "")
	certlet.Settle()

	team.Put("app.certificate", leaf("app"))
	team.Put("late.certificate", leaf("late"))
	team.Ready("app.certificate", "late.certificate")
	certlet.Settle()
	awaitRestart(team, "deployment/running")
	certlet.Quiet(func() { team.Advance(time.Hour) })
	if running, waiting := restarts(team, "running"), restarts(team, "waiting"); running != 1 || waiting != 0 {
		t.Errorf("the pods with the hand-made Secret restarted %d times, and those that waited for theirs %d times", running, waiting)
	}
}
