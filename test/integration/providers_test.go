package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/dnsapi"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// impersonate serves hosts on loopback, to daemons that honour HTTPS_PROXY.
func impersonate(team *rig.Team, hosts map[string]http.Handler) {
	var names []string
	for host := range hosts {
		names = append(names, "DNS:"+host)
	}
	data := team.CA("providers", "-addext", "subjectAltName="+strings.Join(names, ","))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hosts[r.Host].ServeHTTP(w, r) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{rig.Must(tls.X509KeyPair(data["tls.crt"], data["tls.key"]))}}
	server.StartTLS()
	team.Cleanup(server.Close)

	// Whatever it is asked to connect to, it connects to that server.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		upstream := rig.Must(net.Dial("tcp", server.Listener.Addr().String()))
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
		_ = client.Close()
	}))
	team.Cleanup(proxy.Close)
	team.Env = append(team.Env, "HTTPS_PROXY="+proxy.URL, "SSL_CERT_FILE="+team.File("providers.pem", data["tls.crt"]))
}

func TestEachProviderUnderOnlyTheRoleOfChallenges(t *testing.T) {
	team := rig.Parallel(t)
	internet := team.Internet(pebble.Config{})
	cloudflare, route53, acmeDNS := dnsapi.NewCloudflare(internet.DNS),
		dnsapi.NewRoute53(internet.DNS), dnsapi.NewAcmeDNS(internet.DNS, "example.test")
	impersonate(team, map[string]http.Handler{dnsapi.CloudflareHost: cloudflare, dnsapi.Route53Host: route53, "auth.example.test": acmeDNS})
	team.PutSecret("dns", rig.Data{
		"cloudflare": []byte(cloudflare.Token), "aws": []byte(route53.SecretAccessKey),
		"acme-dns": rig.Must(acmeDNS.Register("acme-dns.example.test")),
	})
	team.Annotate("dns", "certlet.io/send-to", "auth.example.test")
	team.Confidential(cloudflare.Token)
	team.Confidential(route53.SecretAccessKey)
	team.Run("--controllers=issuers,certificates,orders")
	team.Run(append(internet.Flags, "--name=solver", "--controllers=challenges")...)

	providers := map[string]string{
		"cloudflare": "cloudflare: {apiTokenSecretRef: {name: dns, key: cloudflare}}",
		"route53": "route53: {region: us-east-1, accessKeyID: " + route53.AccessKeyID +
			", secretAccessKeySecretRef: {name: dns, key: aws}}",
		"acme-dns": "acmeDNS: {host: 'https://auth.example.test', accountSecretRef: {name: dns, key: acme-dns}}",
	}
	for name, provider := range providers {
		team.Put(name+".certificate", wildcard(name, internet.Issuer(name, "{dns01: {"+provider+"}}")))
	}
	team.Ready("cloudflare.certificate", "route53.certificate", "acme-dns.certificate")
	internet.AwaitSwept("cloudflare.example.test", "route53.example.test")

	internet.Issuer("azure", "{dns01: {azureDNS: {}}}")
	team.NotReady("azure.issuer", "CNAME", "webhook")
}

// aggregate has the API server pass a group's requests to a server on loopback.
func aggregate(team *rig.Team, group string, server *httptest.Server, annotations, trust string) {
	team.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: aggregated},
 spec: {type: ExternalName, externalName: localhost}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1alpha1.%s, annotations: {%s}},
 spec: {group: %[1]s, version: v1alpha1, groupPriorityMinimum: 100, versionPriority: 100,
  service: {namespace: %[3]s, name: aggregated, port: %[4]d}, %[5]s}}`,
		group, annotations, team.Namespace, server.Listener.Addr().(*net.TCPAddr).Port, trust), team.AsClusterAdmin())
	kubectl := rig.Program(team.TB, programs.Kubectl)
	team.Cleanup(func() {
		_, err := team.Try("", kubectl, "delete", "apiservice", "v1alpha1."+group, team.AsClusterAdmin())
		team.Check(err)
	})
}

func useWebhookSolver(team *rig.Team) ([]string, func()) {
	internet, useOthers := prepareACME(team)
	const group = "acme.example.com"
	server := httptest.NewTLSServer(dnsapi.NewWebhook(internet.DNS, group, "example"))
	team.Cleanup(server.Close)
	aggregate(team, group, server, "", "insecureSkipTLSVerify: true")
	return append(internet.Flags, "--dns01-webhook-groups="+group), func() {
		useOthers()
		team.Kubectl("wait", "apiservice/v1alpha1."+group, "--for=condition=Available", team.AsClusterAdmin())
		team.Put("hooked.certificate", wildcard("hooked",
			internet.Issuer("hooked", "{dns01: {webhook: {groupName: other.example.com, solverName: example}}}")))
		team.NotReady("hooked.certificate", "--dns01-webhook-groups=other.example.com")
		internet.Issuer("hooked", "{waitInsteadOfSelfCheck: 0s, dns01: {webhook: {groupName: "+
			group+", solverName: example, config: {zone: 1}}}}")
		team.Ready("hooked.certificate")
		internet.AwaitSwept("hooked.example.test")
	}
}
