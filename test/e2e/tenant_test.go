package e2e

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// A tenant has only the admin role, in a namespace at the restricted Pod Security level.
type tenant struct{ *rig.Team }

func newTenant(t *testing.T) tenant {
	t.Parallel()
	return anotherTenant(t)
}

// anotherTenant is for a test that has called newTenant.
func anotherTenant(t *testing.T) tenant {
	var team *rig.Team
	// Registered first, so that it runs after the rig's checks.
	t.Cleanup(func() {
		if team != nil {
			team.Check(cluster.Client.CoreV1().Namespaces().Delete(context.Background(), team.Namespace, metav1.DeleteOptions{}))
		}
	})
	team = rig.New(t)
	team.Binary = current.binary
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s%s", team.Kubectl("get", "pods", "-o", "wide"), team.Kubectl("events", "--types=Warning"))
		}
	})
	return tenant{team}
}

// installManifests applies what a build's own certlet manifests prints.
func (t tenant) installManifests(b build, flags ...string) *rig.Instance {
	t.Helper()
	t.Binary = b.binary
	t.Apply(t.Certlet(append([]string{"manifests", "--image=" + b.Name}, flags...)...))
	return t.installed()
}

// installChart installs the Helm chart with these values.
func (t tenant) installChart(values string) *rig.Instance {
	t.Helper()
	t.Exec(programs.Helm, "install", "certlet", filepath.Join(rig.Must(programs.Root()), "manifests", "chart"),
		"--set=image="+current.Name, "--values="+t.File("values.yaml", []byte(values)))
	return t.installed()
}

// installWithClusterGrant has a cluster admin apply what certlet rbac prints, and leaves the chart to the tenant.
func (t tenant) installWithClusterGrant(controllers, flag string) *rig.Instance {
	t.Helper()
	rbac := t.Certlet("rbac", "--controllers="+controllers, flag)
	t.Apply(rbac, t.AsClusterAdmin())
	certlet := t.installChart(fmt.Sprintf("{controllers: %q, extraArgs: [%q], rbac: {create: false}}", controllers, flag))
	certlet.RBAC = rbac
	return certlet
}

func (t tenant) installed() *rig.Instance {
	t.Helper()
	certlet := t.InPods("certlet", func() string { return t.logs("certlet") })
	t.awaitRollout("certlet")
	return certlet
}

// logs returns what all pods, past and present, whose names begin with prefix have written.
func (t tenant) logs(prefix string) string { return rig.Must(cluster.Logs(t.Namespace, prefix)) }

func (t tenant) deployment(name string) *appsv1.Deployment {
	return rig.Must(t.Client.AppsV1().Deployments(t.Namespace).Get(t.Context(), name, metav1.GetOptions{}))
}

func (t tenant) pods(deployment string) []corev1.Pod {
	selector := metav1.FormatLabelSelector(t.deployment(deployment).Spec.Selector)
	return rig.Must(t.Client.CoreV1().Pods(t.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})).Items
}

// awaitRollout waits until each Deployment's pods are ready and its old ones are gone. No container may have restarted.
func (t tenant) awaitRollout(deployments ...string) {
	t.Helper()
	for _, name := range deployments {
		t.Kubectl("rollout", "status", "deployment/"+name, "--timeout=2m")
		t.Eventually(func() error {
			for _, pod := range t.pods(name) {
				if pod.DeletionTimestamp != nil {
					return fmt.Errorf("pod %s is still terminating", pod.Name)
				}
				for _, container := range pod.Status.ContainerStatuses {
					if container.RestartCount > 0 {
						t.Fatalf("pod %s has restarted: %v", pod.Name, container.LastTerminationState.Terminated)
					}
				}
			}
			return nil
		})
	}
}

// serve makes a Service for the pods of an app, and returns its certificate, which is in the Secret <app>-tls.
func (t tenant) serve(app string) *rig.Pair {
	t.Helper()
	t.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %s, annotations: {certlet.io/serving-cert-secret: %[1]s-tls}}
spec: {selector: {app: %[1]s}, ports: [{port: 443, targetPort: 8443}]}`, app))
	return t.Pair(app + "-tls")
}

// host is the whole DNS name of an app's Service.
func (t tenant) host(app string) string {
	return app + "." + t.Namespace + ".svc." + node.ClusterDomain
}

// awaitService waits until CoreDNS and kube-proxy lead to a pod of the app.
func (t tenant) awaitService(app string) {
	t.Helper()
	t.Eventually(func() error {
		conn, err := dialer.DialContext(t.Context(), "tcp", t.host(app)+".:443")
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

var dialer = &net.Dialer{Resolver: node.Resolver, Timeout: 2 * time.Second}

const listening = "readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}, lifecycle: {preStop: {sleep: {seconds: 10}}}"

// A workload is a Deployment of ./workload, with the Secret <app>-tls and the built-in CA's bundle.
type workload struct {
	name, app string
	// command is a mode and its arguments.
	command string
	// listens gives it a readiness probe, and time for kube-proxy to drop a pod before it stops.
	listens bool
	// restarts has the rollouts controller restart it.
	restarts bool
}

func (t tenant) deploy(workloads ...workload) {
	t.Helper()
	for _, w := range workloads {
		var lifecycle string
		if w.listens {
			lifecycle = listening
		}
		t.Apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, annotations: {certlet.io/restart-on-renewal: "%[3]t"}}
spec:
  selector: {matchLabels: {deployment: %[1]s}}
  template:
    metadata: {labels: {deployment: %[1]s, app: %[2]s}}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - {name: workload, image: %[4]q, args: [%[5]s],
         securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}},
         volumeMounts: [{name: tls, mountPath: /etc/tls}, {name: trust, mountPath: /etc/trust}],
         %[6]s}
      volumes:
      - {name: tls, secret: {secretName: %[2]s-tls}}
      - {name: trust, configMap: {name: certlet-ca-bundle}}`,
			w.name, w.app, w.restarts, workloadName, `"`+strings.ReplaceAll(w.command, " ", `", "`)+`"`, lifecycle))
	}
	for _, w := range workloads {
		t.awaitRollout(w.name)
		if w.restarts {
			// certlet restarts nothing for a change from before it first saw the workload.
			t.Eventually(func() error {
				return rig.Holds(fmt.Sprint(t.deployment(w.name).Annotations), "certlet.io/running-with")
			})
		}
	}
}
