package integration

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// mount saves a Secret's keys as files, and returns text with their folder in the place of /tls.
func mount(team *rig.Team, secret, text string) string {
	for key, value := range team.Pair(secret).Secret.Data {
		team.File(filepath.Join(secret, key), value)
	}
	return strings.ReplaceAll(text, "/tls/", filepath.Join(team.Dir, secret)+"/")
}

func TestTheRecipeForJava(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	blocks := section(team, "recipes.md", "A Java keystore")
	team.Apply(blocks[0])
	team.Ready("orders.certificate")

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "the client is ", r.TLS.PeerCertificates[0].DNSNames)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{issue(team, "peer", "ipAddresses: [127.0.0.1]").Certificate},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: rig.Pool(team.Roots())}
	server.StartTLS()
	defer server.Close()
	app := inCheckout("test/integration/testdata/Get.java") + " " + server.URL
	command := strings.Replace(mount(team, "orders-tls", blocks[1]), "-jar app.jar", app, 1)
	team.Contains(shellWith(team, programs.Java, command), "the client is [orders]")
}

func TestTheRecipeForAWebhook(t *testing.T) {
	team := rig.Parallel(t)
	h := newHooks(team)
	withOverlay(team, h.server.URL)
	const target = "validatingwebhookconfiguration/widget-validating-webhook-configuration"
	t.Cleanup(func() { _, _ = team.Try("", rig.Program(t, programs.Kubectl), "delete", target, team.AsClusterAdmin()) })
	script := section(team, "recipes.md", "An admission webhook from a kubebuilder project")[0]
	script = strings.ReplaceAll(script, "widget-system", team.Namespace)
	shellWith(team, programs.Kustomize, "export KUBECONFIG="+team.Kubeconfig("root", rig.Cluster.Admin)+"\n"+script)
	runDeployed(team, "certlet").RBAC = team.Certlet("rbac", "--controllers=*,cainjector", "--inject-targets="+target)

	pair := team.Pair("webhook-server-cert")
	team.Check(pair.Leaf.VerifyHostname("widget-webhook-service." + team.Namespace + ".svc"))
	h.cert.Store(&pair.Certificate)
	team.Eventually(func() error {
		_, err := team.Try(`{"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"generateName": "a-"},
			"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}`,
			rig.Program(t, programs.Kubectl), "create", "--validate=false", "-f", "-", team.AsClusterAdmin())
		if h.admitted.Load() == 0 {
			return fmt.Errorf("the API server has not called the webhook: %w", err)
		}
		return err
	})
}

func TestTheRecipeForAChart(t *testing.T) {
	team := rig.Parallel(t)
	withChart(team)
	team.Run()
	out := shellWith(team, programs.Helm, section(team, "recipes.md", "An upstream chart")[0])
	team.Contains(out, "STATUS: deployed", "shop-api")
	api := team.Pair("shop-api")
	team.Exec(programs.Helm, "uninstall", "shop")
	team.NoConfigMap("shop-api.certificate")
	team.Kept(api)
}
