package spec

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func parseDNS01(text string) (*DNS01, error) {
	return parse(text, func(d *DNS01) error { return d.check("") })
}

func TestDNS01DefaultsSurviveJSON(t *testing.T) {
	const ref = "{name: s, key: k}"
	for text, want := range map[string]string{
		"rfc2136: {nameserver: NS.example.com., tsigKeyName: k, tsigSecretSecretRef: " + ref +
			"}": `"ns.example.com:53","tsigSecretSecretRef":{"name":"s","key":"k"},"tsigKeyName":"k","tsigAlgorithm":"HMACMD5","protocol":"UDP"`,
		"rfc2136: {nameserver: '2001:db8::1', tsigAlgorithm: hmac-sha256, protocol: " +
			"tcp}": `"[2001:db8::1]:53","tsigAlgorithm":"HMACSHA256","protocol":"TCP"`,
		"rfc2136: {nameserver: '[::1]:5353', tsigSecretSecretRef: {name: ''}}":  `"[::1]:5353","tsigAlgorithm"`,
		"{cnameStrategy: follow, cloudflare: {apiTokenSecretRef: " + ref + "}}": `"cnameStrategy":"Follow"`,
		"route53: {hostedZoneID: /hostedzone/Z1, region: " +
			"US-gov-west-1}": `{"hostedZoneID":"Z1","region":"us-gov-west-1"}`,
		"acmeDNS: {host: 'http://acme-dns:8080/api', accountSecretRef: " + ref + "}": `"cnameStrategy":"None"`,
		"cloudDNS: {project: ' a.example:p ', serviceAccountSecretRef: {name: ''}}":  `{"project":"a.example:p"}`,
		"azureDNS: {subscriptionID: s, resourceGroupName: g}":                        `"AzurePublicZone","environment":"AzurePublicCloud"`,
		"webhook: {groupName: a.example, solverName: s}":                             `"solverName":"s"}`,
		"webhook: {groupName: a.example, solverName: s, config: {a: &x {1: ~, d: 2026-01-02}, b: {<<: *x}, " +
			"c: [~, true, '5', 0x10, 1.5, 12345678901234567891, *x, " +
			"<&>]}}": `"config":{"a":{"1":null,"d":"2026-01-02"},"b":{"1":null,"d":"2026-01-02"},` +
			`"c":[null,true,"5",16,1.5,12345678901234567891,{"1":null,"d":"2026-01-02"},"\u003c\u0026\u003e"]}`,
	} {
		d, err := parseDNS01(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		stored := must(json.Marshal(d))
		if !strings.Contains(string(stored), want) || d.FollowsCNAME() != strings.Contains(text, "follow") {
			t.Errorf("%s: got %s, want %s", text, stored, want)
		}
		var read DNS01
		if err := json.Unmarshal(stored, &read); err != nil || !reflect.DeepEqual(&read, d) {
			t.Errorf("%s: read back %+v, %v", text, read, err)
		}
	}
}

func TestEachSolversCredentialBindsTheIssuer(t *testing.T) {
	issuer := must(ParseIssuer(`acme: {server: "https://ca.example", privateKeySecretRef: {name: account}, solvers: [
  dns01: {cloudDNS: {project: p, serviceAccountSecretRef: {name: google, key: k}}},
  dns01: {azureDNS: {subscriptionID: s, resourceGroupName: g, clientID: c, tenantID: t, clientSecretSecretRef: {name: azure, key: k}}},
  dns01: {digitalocean: {tokenSecretRef: {name: ocean, key: k}}},
  dns01: {route53: {role: "arn:aws:iam::123456789012:role/dns", auth: {kubernetes: {serviceAccountRef: {name: aws}}}}},
  dns01: {cloudDNS: {project: p}}, http01: {ingress: {}}]}`))
	const want = "Secret/account Secret/google Secret/azure Secret/ocean ServiceAccount/aws"
	if got := strings.Join(issuer.Credentials().Sources(), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestInvalidDNS01NamesTheField(t *testing.T) {
	const ref, azure = "{name: s, key: k}", "azureDNS: {subscriptionID: s, resourceGroupName: g, "
	for _, c := range []struct{ text, want string }{
		{"{}", "give exactly one"},
		{"{route53: {}, cloudflare: {}}", "give exactly one"},
		{"{route53: {}, cnameStrategy: always}", "cnameStrategy:"},
		{"akamai: {}", "akamai: is not supported: make _acme-challenge a CNAME"},
		{"akamai: {}", "webhook solver"},
		{"cloudDNS: {project: ' '}", "cloudDNS.project: is required"},
		{"cloudDNS: {project: p, hostedZoneName: ..}", "cloudDNS.hostedZoneName:"},
		{"cloudDNS: {project: " + strings.Repeat("p", 1025) + "}", "the limit of 1024"},
		{"cloudDNS: {project: p, serviceAccountSecretRef: {name: s}}", "cloudDNS.serviceAccountSecretRef.key: is required"},
		{"azureDNS: {}", "azureDNS.subscriptionID: is required"},
		{"azureDNS: {subscriptionID: s, resourceGroupName: ..}", "azureDNS.resourceGroupName:"},
		{azure + "environment: Mars}", "azureDNS.environment:"},
		{azure + "zoneType: Private}", "azureDNS.zoneType:"},
		{azure + "clientID: c, tenantID: t}", "give all of"},
		{azure + "tenantID: t, managedIdentity: {}}", "cannot be combined"},
		{azure + "managedIdentity: {clientID: c, resourceID: r}}", "give only one"},
		{azure + "managedIdentity: {tenantID: t}}", "managedIdentity.clientID: is required"},
		{"digitalocean: {}", "digitalocean.tokenSecretRef.name: is required"},
		{"route53: {auth: {kubernetes: {serviceAccountRef: {name: a, audiences: ['a,b']}}}}", "serviceAccountRef.audiences[0]:"},
		{"rfc2136: {}", "rfc2136.nameserver: is required"},
		{"rfc2136: {nameserver: 'udp://ns'}", "rfc2136.nameserver:"},
		{"rfc2136: {nameserver: 'ns:65536'}", "rfc2136.nameserver:"},
		{"rfc2136: {nameserver: ns, tsigKeyName: k}", "give both"},
		{"rfc2136: {nameserver: ns, tsigKeyName: 'a b', tsigSecretSecretRef: " + ref + "}", "rfc2136.tsigKeyName:"},
		{"rfc2136: {nameserver: ns, tsigKeyName: k, tsigSecretSecretRef: {name: s}}", "rfc2136.tsigSecretSecretRef.key: is required"},
		{"rfc2136: {nameserver: ns, tsigAlgorithm: gss}", "rfc2136.tsigAlgorithm:"},
		{"cloudflare: {}", "cloudflare: give exactly one"},
		{"cloudflare: {apiKeySecretRef: " + ref + "}", "cloudflare.email: is required"},
		{`cloudflare: {email: "a@b\nX: y", apiKeySecretRef: ` + ref + "}", "cloudflare.email:"},
		{"route53: {auth: {kubernetes: {}}}", "--issuer-ambient-credentials"},
		{"route53: {accessKeyID: AKIA}", "together with"},
		{"route53: {accessKeyID: AKIA, accessKeyIDSecretRef: " + ref + "}", "only one"},
		{"route53: {region: example.com/}", "route53.region:"},
		{"route53: {region: s3-us-west-1}", "route53.region:"},
		{"route53: {hostedZoneID: ../x}", "route53.hostedZoneID:"},
		{"route53: {role: dns}", "route53.role:"},
		{"acmeDNS: {host: auth.example.com}", "acmeDNS.host:"},
		{"acmeDNS: {host: 'https://a@b'}", "acmeDNS.host:"},
		{"acmeDNS: {host: 'https://a'}", "acmeDNS.accountSecretRef.name: is required"},
		{"webhook: {groupName: a/b, solverName: s}", "webhook.groupName:"},
		{"webhook: {groupName: a.b}", "webhook.solverName: is required"},
		{"webhook: {groupName: a.b, solverName: ../s}", "webhook.solverName:"},
		{"webhook: {groupName: a.b, solverName: s, config: {a: .inf}}", "webhook.config: holds a value"},
	} {
		if _, err := parseDNS01(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
	}
}
