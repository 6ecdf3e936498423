package integration

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func awaitSpec(team *rig.Team, id string, parts ...string) {
	team.Helper()
	team.Eventually(func() error { return rig.Holds(team.ConfigMap(id).Data["spec"], parts...) })
}

func useIngresses(team *rig.Team) {
	put := func(tls string) {
		team.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site, annotations: {certlet.io/issuer: certlet-ca}},
  spec: {rules: [host: a.test], tls: [` + tls + `]}}`)
	}
	put("{secretName: site, hosts: [a.test]}, {secretName: site, hosts: [b.test, a.test]}, {hosts: [c.test]}")
	awaitSpec(team, "site.certificate", "dnsNames:\n- a.test\n- b.test\nissuerRef")
	team.AwaitEvent("Warning NoCertificate Ingress/site", "spec.tls[2]")
	put("{secretName: site, hosts: [d.test]}")
	awaitSpec(team, "site.certificate", "dnsNames:\n- d.test\nissuerRef")
	put("{secretName: next, hosts: [d.test]}, {hosts: [c.test]}")
	team.NoConfigMap("site.certificate")
	team.Kubectl("annotate", "ingress", "site", "certlet.io/issuer-")
	team.NoConfigMap("next.certificate")
}

func putGateway(team *rig.Team, hostname string) {
	team.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
  metadata: {name: edge, annotations: {certlet.io/issuer: certlet-ca}},
  spec: {gatewayClassName: any, listeners: [
    {name: http, port: 80, protocol: HTTP},
    {name: far, port: 444, protocol: HTTPS, hostname: far.test, tls: {certificateRefs: [{name: far, namespace: other}]}},
    {name: https, port: 443, protocol: HTTPS, hostname: `+hostname+`, tls: {certificateRefs: [name: edge]}}]}}`, team.AsClusterAdmin())
}

func useGateways(team *rig.Team) ([]string, func()) {
	rig.GatewayAPI.Install(team)
	return nil, func() {
		for _, hostname := range []string{"a.test", "b.test"} {
			putGateway(team, hostname)
			awaitSpec(team, "edge.certificate", "dnsNames:\n- "+hostname+"\nissuerRef")
		}
		team.AwaitEvent("Warning NoCertificate Gateway/edge", "listener far", "not a Secret in this namespace")
		team.Kubectl("annotate", "gateway", "edge", "certlet.io/issuer-", team.AsClusterAdmin())
		team.NoConfigMap("edge.certificate")
	}
}

// Not parallel, so that it runs before any other test installs the CRDs.
func TestGatewaysWaitsForItsCRD(t *testing.T) {
	team := rig.New(t)
	certlet := team.InstallAsClusterAdmin("--controllers=*,gateways").Start()
	certlet.AwaitLog("does not serve this resource", "gateways.gateway.networking.k8s.io")
	issue(team, "web")
	rig.GatewayAPI.Install(team)
	putGateway(team, "a.test")
	team.Check(team.Pair("edge").Leaf.VerifyHostname("a.test"))
}

func useHTTPRoutes(team *rig.Team) ([]string, func()) {
	rig.GatewayAPI.Install(team)
	internet, useOthers := prepareACME(team)
	return append(internet.Flags, "--enable-gateway-api"), func() {
		useOthers()
		const solver = "{waitInsteadOfSelfCheck: %s, http01: {gatewayHTTPRoute: {labels: " +
			"{edge: public}, parentRefs: [{name: edge, sectionName: http}]}}}"
		internet.Issuer("public", fmt.Sprintf(solver, "1h"))
		team.Put("routed.certificate", leaf("routed", "issuerRef: {name: public}"))
		routes := func() string {
			return team.Kubectl("get", "httproutes", "-o", "jsonpath={.items[*].spec}", "-l", "edge=public", team.AsClusterAdmin())
		}
		team.Eventually(func() error {
			return rig.Holds(routes(), "routed.example.test", "/.well-known/acme-challenge/", `"name":"certlet-http01","port":8089`)
		})

		internet.Issuer("public", fmt.Sprintf(solver, "0s"))
		team.Ready("routed.certificate")
		team.NoSecret("certlet-challenge.")
		if left := routes(); left != "" {
			team.Errorf("an HTTPRoute was left behind: %s", left)
		}
	}
}

func TestTraefikRoutesToAStandby(t *testing.T) {
	team := rig.Parallel(t)
	web, secure := rig.Must(programs.FreePort()), rig.Must(programs.FreePort())
	traefik := exec.Command(rig.Program(t, programs.Traefik), "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		fmt.Sprint("--entryPoints.web.address=127.0.0.1:", web),
		fmt.Sprint("--entryPoints.secure.address=127.0.0.1:", secure), "--entryPoints.secure.http.tls=true",
		"--providers.providersThrottleDuration=100ms", "--providers.kubernetesIngress.allowExternalNameServices=true",
		"--providers.kubernetesIngress.namespaces="+team.Namespace)
	traefik.Env = []string{"KUBECONFIG=" + team.Kubeconfig("traefik", rig.Cluster.Admin)}
	t.Cleanup(rig.Must(programs.Start(traefik, filepath.Join(team.Dir, "traefik.log"))).Kill)

	internet := team.Internet(pebble.Config{HTTPPort: web})
	leader := team.Run(internet.Flags...)
	leader.AwaitLog(`"Leading"`)
	standby := leader.Start()
	internet.Issuer("plain", "{selector: {matchLabels: {tier: public}}, http01: {ingress: {}}}")
	team.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: site, labels: {tier: public}, annotations: {certlet.io/issuer: plain}},
  spec: {rules: [host: site.example.test], tls: [{secretName: site, hosts: [site.example.test]}]}}`)
	team.NotReady("site.certificate", "GET http://site.example.test/.well-known/acme-challenge/", "status 404", "certlet-http01")

	standby.AwaitLog("Serving HTTP-01")
	address := standby.Address("HTTP-01")
	// A route names the port by its number, and an ExternalName Service cannot map that to another.
	service := &http.Server{Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})}
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:8089"))
	go func() { _ = service.Serve(listener) }()
	t.Cleanup(func() { _ = service.Close() })
	team.Contains(team.Kubectl("get", "ingresses", "-l", "acme.cert-manager.io/http01-solver=true", "-o", "jsonpath={..port}"),
		`"number":8089`)
	team.Apply(`{apiVersion: v1, kind: Service, metadata: {name: certlet-http01},
  spec: {type: ExternalName, externalName: localhost, ports: [{name: http01, port: 8089, appProtocol: http}]}}`)
	team.Ready("site.certificate")
	internet.AwaitSwept()
	team.Eventually(func() error {
		conn, err := tls.Dial("tcp", fmt.Sprint("127.0.0.1:", secure),
			&tls.Config{ServerName: "site.example.test", RootCAs: rig.Pool(rig.Must(internet.CA.Root(0)))})
		if err == nil {
			_ = conn.Close()
		}
		return err
	})

	for path, want := range map[string]int{"/": 200, "/metrics": 404,
		"/.well-known/acme-challenge/": 404, "/.well-known/acme-challenge/x": 404} {
		response, err := http.Get("http://" + address + path)
		team.Check(err)
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s: %s", path, response.Status)
		}
	}
	team.AwaitEvent("Normal Issued")
	if standby.Leads() {
		t.Error("the standby took over")
	}
}

func TestAnIngressForCertManagerWorksUnderTheDefaultRole(t *testing.T) {
	team := rig.Parallel(t)
	internet, certlet := withACME(team, "--cert-manager-annotations")
	if with, without := team.Certlet("rbac", "--cert-manager-annotations"), team.Certlet("rbac"); with != without {
		t.Errorf("the flag changes the Role to:\n%s", with)
	}

	internet.Issuer("letsencrypt", ownIngress)
	team.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site, annotations: {
    cert-manager.io/cluster-issuer: letsencrypt, kubernetes.io/tls-acme: "true", acme.cert-manager.io/http01-edit-in-place: "true",
    cert-manager.io/alt-names: www.example.test, cert-manager.io/private-key-algorithm: ECDSA}},
  spec: {rules: [host: site.example.test], tls: [{secretName: site, hosts: [site.example.test]}]}}`)
	team.Ready("site.certificate")
	pair := team.Pair("site")
	team.Check(team.Verify(pair, internet.Root()))
	team.Check(pair.Leaf.VerifyHostname("www.example.test"))

	internet.AwaitSwept()
	verbs := map[string]bool{}
	for _, request := range certlet.Requests() {
		if request.Resource == "ingresses" {
			verbs[request.Verb] = true
		}
	}
	if verbs["create"] || !verbs["update"] {
		t.Errorf("the challenges were not added to the Ingress itself; certlet used the verbs %v on Ingresses", verbs)
	}
}
