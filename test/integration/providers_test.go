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

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	google, digitalOcean := dnsapi.NewCloudDNS(internet.DNS), dnsapi.NewDigitalOcean(internet.DNS)
	azure := dnsapi.NewAzureDNS(internet.DNS, dnsapi.AzureLoginHost, dnsapi.AzureResourceManagerHost)
	route53.Trusts = func(token string) bool { return isTokenOf(team, "aws", token, dnsapi.STSHost) }
	impersonate(team, map[string]http.Handler{
		dnsapi.CloudflareHost: cloudflare, dnsapi.Route53Host: route53, dnsapi.STSHost: route53, "auth.example.test": acmeDNS,
		dnsapi.CloudDNSHost: google, dnsapi.GoogleTokenHost: google, dnsapi.DigitalOceanHost: digitalOcean,
		dnsapi.AzureLoginHost: azure, dnsapi.AzureResourceManagerHost: azure,
	})
	team.PutSecret("dns", rig.Data{
		"cloudflare": []byte(cloudflare.Token), "aws": []byte(route53.SecretAccessKey),
		"acme-dns": rig.Must(acmeDNS.Register("acme-dns.example.test")),
		"google":   []byte(dnsapi.GoogleKey()), "azure": []byte(azure.ClientSecret), "digitalocean": []byte(digitalOcean.Token),
	})
	team.Annotate("dns", "certlet.io/send-to", "auth.example.test")
	team.Confidential(cloudflare.Token)
	team.Confidential(route53.SecretAccessKey)
	team.Confidential(azure.ClientSecret)
	team.Confidential(digitalOcean.Token)
	team.Kubectl("create", "serviceaccount", "aws")
	team.Run("--controllers=issuers,certificates,orders", "--issuer-service-accounts=aws")
	team.Run(append(internet.Flags, "--name=solver", "--controllers=challenges", "--issuer-service-accounts=aws")...)

	providers := map[string]string{
		"cloudflare": "cloudflare: {apiTokenSecretRef: {name: dns, key: cloudflare}}",
		"route53": "route53: {region: us-east-1, accessKeyID: " + route53.AccessKeyID +
			", secretAccessKeySecretRef: {name: dns, key: aws}}",
		"acme-dns": "acmeDNS: {host: 'https://auth.example.test', accountSecretRef: {name: dns, key: acme-dns}}",
	}
	for name, provider := range providers {
		team.Put(name+".certificate", wildcard(name, internet.Issuer(name, "{dns01: {"+provider+"}}")))
	}
	google.ThrottleOnce(1)
	azure.ThrottleOnce(1)
	digitalOcean.ThrottleOnce(1)
	for name, provider := range map[string]string{
		"google": fmt.Sprintf("cloudDNS: {project: %q, serviceAccountSecretRef: {name: dns, key: google}}", google.Project),
		"azure": fmt.Sprintf("azureDNS: {subscriptionID: %q, resourceGroupName: %q, tenantID: %q, clientID: %q, "+
			"clientSecretSecretRef: {name: dns, key: azure}}", azure.SubscriptionID, azure.ResourceGroup, azure.TenantID, azure.ClientID),
		"digitalocean": "digitalocean: {tokenSecretRef: {name: dns, key: digitalocean}}",
		"irsa":         "route53: {role: '" + route53.Role + "', auth: {kubernetes: {serviceAccountRef: {name: aws}}}}",
	} {
		// This spares the minute that a cloud is given after the self-check.
		team.Put(name+".certificate", wildcard(name, internet.Issuer(name, "{waitInsteadOfSelfCheck: 0s, dns01: {"+provider+"}}")))
	}
	team.NotReady("irsa.certificate", "serviceaccount aws certlet.io/send-to=sts.amazonaws.com")
	team.Kubectl("annotate", "serviceaccount", "aws", "certlet.io/send-to=sts.amazonaws.com",
		`certlet.io/policy=[dnsNames: [irsa.example.test, "*.irsa.example.test"]]`)
	team.Ready("cloudflare.certificate", "route53.certificate", "acme-dns.certificate")
	team.Ready("google.certificate", "azure.certificate", "digitalocean.certificate", "irsa.certificate")
	internet.AwaitSwept("cloudflare.example.test", "route53.example.test",
		"google.example.test", "azure.example.test", "digitalocean.example.test", "irsa.example.test")

	team.Put("forbidden.certificate", wildcard("forbidden", "issuerRef: {name: irsa}"))
	team.NotReady("forbidden.certificate", "ServiceAccount", "aws")
	internet.Issuer("akamai", "{dns01: {akamai: {}}}")
	team.NotReady("akamai.issuer", "CNAME", "webhook")
}

// isTokenOf asks the API server whether a token is a ServiceAccount's, and meant for audience.
func isTokenOf(team *rig.Team, serviceAccount, token, audience string) bool {
	team.Confidential(token)
	review, err := rig.Cluster.Client.AuthenticationV1().TokenReviews().Create(team.Context(), &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.User.Username == "system:serviceaccount:"+team.Namespace+":"+serviceAccount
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
