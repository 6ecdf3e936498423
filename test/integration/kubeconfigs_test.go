package integration

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/certlet/certlet/test/rig"
)

func grantable(team *rig.Team) []string {
	team.Kubectl("create", "role", "deployer", "--verb=create,get", "--resource=deployments")
	return []string{"--grantable-roles=view,role/deployer", "--grantable-subjects=user/client,group/deployers"}
}

func withKubeconfigs(team *rig.Team) *rig.Replica {
	return team.Run(append(grantable(team), "--controllers=*,kubeconfigs")...)
}

func clusterClientCA(team *rig.Team) string {
	ref := caIssuer(team, "clients", rig.Data{"tls.crt": rig.Cluster.ClientCA.CertPEM, "tls.key": rig.Cluster.ClientCA.KeyPEM})
	return "clientCertificate: {username: client, groups: [deployers], " + ref + "}"
}

func clientOf(team *rig.Team, secret string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(rig.Must(clientcmd.RESTConfigFromKubeConfig(team.Secret(secret).Data["kubeconfig"])))
}

// awaitRefusal waits until client may no longer list pods, for this kind of reason.
func awaitRefusal(team *rig.Team, client kubernetes.Interface, refused func(error) bool) {
	team.Helper()
	team.Eventually(func() error {
		if _, err := client.CoreV1().Pods(team.Namespace).List(team.Context(), metav1.ListOptions{}); !refused(err) {
			return errors.Join(errors.New("the access has not ended"), err)
		}
		return nil
	})
}

func useKubeconfigs(team *rig.Team) ([]string, func()) {
	return grantable(team), func() {
		team.PutSecret("ci", nil)
		team.Put("ci.kubeconfig", "secretName: ci\nroles: [view, role/deployer]")
		team.Ready("ci.kubeconfig")
		token := clientOf(team, "ci")
		team.Put("ci.kubeconfig", "secretName: ci\nroles: [role/deployer]")
		awaitRefusal(team, token, apierrors.IsForbidden)

		team.Put("ci.kubeconfig", "secretName: ci-certificate\nroles: [view]\n"+clusterClientCA(team))
		team.Ready("ci.kubeconfig")
		certificate := clientOf(team, "ci-certificate")
		rig.Must(certificate.CoreV1().Pods(team.Namespace).List(team.Context(), metav1.ListOptions{}))
		team.Delete("ci.kubeconfig")
		awaitRefusal(team, certificate, apierrors.IsForbidden)
		team.NoSecret("ci")
	}
}

func TestAScriptCanRelyOnReady(t *testing.T) {
	team := rig.Parallel(t)
	withKubeconfigs(team)
	for name, mode := range map[string]string{"token": "", "certificate": clusterClientCA(team)} {
		team.Contains(team.Shell(strings.ReplaceAll(`
kubectl apply -f - <<END
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME.kubeconfig
  labels: {certlet.io/kind: Kubeconfig}
data:
  spec: |
    secretName: NAME
    roles: [role/deployer]
    selfRefresh: true
    `+mode+`
END
kubectl wait configmap/NAME.kubeconfig --for='jsonpath={.metadata.labels.certlet\.io/ready}=true'
kubectl get secret NAME -o 'jsonpath={.data.kubeconfig}' | base64 -d > NAME.yaml
export KUBECONFIG=NAME.yaml
kubectl create deployment NAME --image=none
kubectl get secret NAME -o name
! kubectl get secret certlet-issuer.clients 2>&1
! kubectl create deployment NAME --image=none -n default 2>&1
`, "NAME", name)), "deployment.apps/"+name+" created", "secret/"+name,
			`"certlet-issuer.clients" is forbidden`, `in the namespace "default"`)
	}
}

func TestATokenIsRenewedAndRevoked(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet := withKubeconfigs(team)
	team.Put("ci.kubeconfig", "secretName: ci\nroles: [view]\nvalidity: 30d")
	// This API server grants two days at most.
	if life := time.Until(team.Await("ci.kubeconfig", "Ready=True").NotAfter).Round(time.Hour); life != 48*time.Hour {
		t.Errorf("the token is said to last %s", life)
	}
	first, client := team.Secret("ci").Data["token"], clientOf(team, "ci")
	certlet.Quiet(func() {
		team.Advance(38 * time.Hour)
		certlet = certlet.Restart()
	})
	team.Advance(time.Hour)
	team.Eventually(func() error {
		if bytes.Equal(team.Secret("ci").Data["token"], first) {
			return errors.New("the token has not been renewed")
		}
		return nil
	})

	certlet.Stop()
	team.Delete("ci.kubeconfig")
	awaitRefusal(team, client, apierrors.IsUnauthorized)
	certlet.Start()
	team.NoSecret("ci")
}

func TestNoCredentialWithoutItsRights(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	withKubeconfigs(team)
	team.Kubectl("create", "serviceaccount", "certlet-kubeconfig.taken")
	team.PutSecret("shared", rig.Data{"password": []byte("mine")})
	for name, test := range map[string]struct{ spec, message string }{
		"admin": {"roles: [view, admin]", "the role admin is not grantable"},
		"masters": {"roles: [view]\nclientCertificate: {issuerRef: {name: x}, username: client, groups: ['system:masters']}",
			"Kubernetes' own names"},
		"stranger": {"roles: [view]\nclientCertificate: {issuerRef: {name: x}, username: root}", "--grantable-subjects"},
		"untrusted": {"roles: [view]\nclientCertificate: {issuerRef: {name: certlet-ca}, username: client}",
			"does not trust client certificates from Issuer certlet-ca"},
		"taken":  {"roles: [view]", "will not take it over"},
		"shared": {"roles: [view]\nselfRefresh: true", "what else Secret shared holds"},
	} {
		team.Put(name+".kubeconfig", fmt.Sprintf("secretName: %s\n%s", name, test.spec))
		team.NotReady(name+".kubeconfig", test.message)
	}
	team.NoSecret("admin", "masters", "stranger", "untrusted", "taken")

	team.Put("ci.kubeconfig", "secretName: ci\nroles: [role/deployer]")
	team.Ready("ci.kubeconfig")
	team.Kubectl("delete", "role", "deployer")
	team.Put("late.kubeconfig", "secretName: late\nroles: [role/deployer]")
	team.NotReady("late.kubeconfig", "role/deployer does not exist")
	team.NoSecret("late")
	team.Advance(6 * time.Minute)
	team.NotReady("ci.kubeconfig", "role/deployer does not exist")

	grantable(team)
	team.Eventually(func() error {
		team.Advance(time.Minute)
		return rig.Holds(team.Kubectl("get", "secrets", "-o", "name"), "secret/late")
	})
}

func TestACredentialGoesToNoServerThatASpecNames(t *testing.T) {
	team := rig.Parallel(t)
	withKubeconfigs(team)
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(net.Conn, http.ConnState) { t.Error("certlet connected to the spec's server") }
	server.StartTLS()
	defer server.Close()
	team.Put("ci.kubeconfig", "secretName: ci\nroles: [view]\nserver: "+server.URL)
	team.Await("ci.kubeconfig", "Ready=True", server.URL+" is unverified")
	team.Contains(string(team.Secret("ci").Data["kubeconfig"]), "server: "+server.URL)

	team.Put("ci.kubeconfig", "secretName: ci\nroles: [view]\nserver: https://api.example.test")
	team.NotReady("ci.kubeconfig", "certlet.io/send-to=api.example.test")
	team.Annotate("ci", "certlet.io/send-to", "api.example.test")
	team.Ready("ci.kubeconfig")
}

func TestAccessEndsWhenItShould(t *testing.T) {
	team := rig.Parallel(t)
	withKubeconfigs(team)
	team.Put("ci.kubeconfig", "secretName: ci\nroles: [view]\nselfRefresh: true")
	team.Ready("ci.kubeconfig")
	thief, stolen := clientOf(team, "ci"), team.Secret("ci").Data["token"]
	fetch := func(client kubernetes.Interface) (*corev1.Secret, error) {
		return client.CoreV1().Secrets(team.Namespace).Get(t.Context(), "ci", metav1.GetOptions{})
	}
	rig.Must(fetch(thief))
	team.Kubectl("delete", "serviceaccount", "certlet-kubeconfig.ci")
	team.Eventually(func() error {
		if secret, err := fetch(thief); err == nil && !bytes.Equal(secret.Data["token"], stolen) {
			t.Fatal("a revoked token fetched its successor")
		}
		if bytes.Equal(team.Secret("ci").Data["token"], stolen) {
			return errors.New("there is no new token")
		}
		return nil
	})

	holder := clientOf(team, "ci")
	team.EditSecret("ci", func(s *corev1.Secret) { s.Data["password"] = []byte("mine") })
	team.Eventually(func() error { _, err := fetch(holder); return rig.Holds(fmt.Sprint(err), "forbidden") })
	team.Put("ci.kubeconfig", "secretName: ci\nroles: []")
	awaitRefusal(team, holder, apierrors.IsForbidden)

	certificate := clusterClientCA(team)
	team.Put("a.kubeconfig", "secretName: a\nroles: [role/deployer]\n"+certificate)
	team.Put("b.kubeconfig", "secretName: b\nroles: [view]\n"+certificate)
	team.NotReady("b.kubeconfig", "Kubeconfig/a already has the username")
	awaitRefusal(team, clientOf(team, "a"), apierrors.IsForbidden)
}

// hold puts a finalizer on each object.
func hold(team *rig.Team, objects ...string) {
	for _, obj := range objects {
		team.Kubectl("patch", obj, "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	}
}

// letGo runs the command that a Kubeconfig's status gives for a finalizer on this object.
func letGo(team *rig.Team, id, held string) {
	team.Helper()
	status := team.Await(id, "Ready=False Revoking", held, "example.com/hold")
	_, remedy, _ := strings.Cut(status.Condition("Ready").Message, "to let it go: ")
	team.Shell(remedy)
}

func TestAFinalizerOnAKubeconfigsAccessIsNamed(t *testing.T) {
	team := rig.Parallel(t)
	withKubeconfigs(team)
	team.Put("ci.kubeconfig", "secretName: ci\nroles: [view]")
	team.Ready("ci.kubeconfig")
	const account = "serviceaccounts/certlet-kubeconfig.ci"
	hold(team, account)
	team.Kubectl("delete", account, "--wait=false")
	letGo(team, "ci.kubeconfig", account)
	team.Ready("ci.kubeconfig")

	client := clientOf(team, "ci")
	binding := strings.TrimSpace(team.Kubectl("get", "rolebindings", "-l", "certlet.io/managed",
		"-o", `jsonpath={.items[?(@.roleRef.name=="view")].metadata.name}`))
	hold(team, "configmap/ci.kubeconfig", account, "rolebindings/"+binding)
	team.Delete("ci.kubeconfig")
	team.AwaitEvent("Warning Revoking", "may still work", binding)
	if events := strings.Join(team.Events(), "\n"); strings.Contains(events, "access has ended") {
		t.Error(events)
	}
	letGo(team, "ci.kubeconfig", binding)
	letGo(team, "ci.kubeconfig", account)
	team.NotReady("ci.kubeconfig", "its access has ended")
	awaitRefusal(team, client, func(err error) bool { return err != nil })
}
