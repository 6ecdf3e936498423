package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var caIssuer = &spec.Issuer{CA: &spec.CA{}}

var shop = Scope{Namespace: "shop", ClusterDomain: "k8s.corp.test"}

func read(text string) (*Policy, error) {
	return Read("Secret/corp", map[string]string{names.PolicyAnnotation: text}, shop)
}

func request(fields string) *pki.Request {
	return must(spec.ParseCertificate("{secretName: a, " + fields + "}")).Request()
}

// verdict is the refusal, or what was changed.
func verdict(rules string, r Request) string {
	policy, err := read(rules)
	if err != nil {
		return err.Error()
	}
	allowed, err := Admit([]*Policy{policy}, r)
	if err != nil {
		return err.Error()
	}
	return "allowed: " + Changes(r.Request, allowed) + "."
}

func TestWhatARuleAllows(t *testing.T) {
	const allowed, hosts = "allowed: a policy set the usages.", `[{dnsNames: ["*.shop.example.com", "**.{namespace}.svc", Bücher.Example.]}]`
	const short = "[{dnsNames: ['**.{namespace}.svc'], serviceShortNames: true}]"
	const spiffe, web = `[{uris: ["spiffe://example.org/ns/{namespace}/**", "urn:a:b"]}]`, "dnsNames: [web.shop.svc], "
	for _, c := range []struct{ rules, fields, want string }{
		{hosts, "dnsNames: [WEB.Shop.Example.COM., a.b.shop.svc, '*.shop.example.com', '*.shop.svc', xn--bcher-kva.example]", allowed},
		{hosts, "dnsNames: [shop.example.com]", "rule [0]: dnsName shop.example.com"},
		{hosts, "dnsNames: [a.b.shop.example.com]", "dnsName a.b.shop.example.com"},
		{hosts, "dnsNames: ['*.a.shop.example.com']", "dnsName *.a.shop.example.com"},
		{hosts, "dnsNames: ['*.example']", "dnsName *.example"},
		{hosts, "dnsNames: [a.workshop.svc]", "dnsName a.workshop.svc"},
		{hosts, "dnsNames: [a.ѕhop.svc]", "dnsName a.xn--hop-"},
		{hosts, "dnsNames: ['a。b.shop.example.com']", "dnsName a.b.shop.example.com"},

		{hosts, "commonName: Web.shop.svc", allowed},
		{hosts, web + "commonName: postgres", "subject CN=postgres"},
		{hosts, "commonName: 'admin, a.shop.svc'", "subject CN=admin, a"},
		{hosts, "commonName: \u212a.shop.svc", "subject CN=\u212a"},
		{hosts, "literalSubject: 'CN=web.shop.svc,CN=postgres'", "subject CN=postgres"},
		{hosts, "literalSubject: 'CN=web.shop.svc+2.5.4.3=postgres'", "subject CN=postgres"},
		{hosts, web + "literalSubject: '2.5.4.10=system:masters'", "subject O=system:masters"},
		{hosts, web + "literalSubject: 'UID=root'", "subject UID=root"},
		{hosts, web + "literalSubject: '1.2.3.4=x'", "subject 1.2.3.4=x"},
		{hosts, web + "literalSubject: 'emailAddress=boss@example.com'", "subject EMAILADDRESS=boss@example.com"},
		{hosts, web + "otherNames: [{oid: 1.3.6.1.4.1.311.20.2.3, utf8Value: admin@corp}]", "otherName 1.3.6.1.4.1.311.20.2.3"},
		{"[{commonNames: [app, job-*], organizations: [Shop], countries: [DE]}]",
			"commonName: job-7, subject: {organizations: [Shop], countries: [DE]}", allowed},
		{"[{commonNames: [app]}]", "commonName: App", "subject CN=App"},
		{"[{commonNames: [a.p]}]", "commonName: app", "subject CN=app"},
		{"[{commonNames: [app]}, {dnsNames: [web.shop.svc]}]", web + "commonName: app",
			"rule [0]: dnsName web.shop.svc. Not allowed by rule [1]: subject CN=app"},
		{"[{}, {}, {dnsNames: ['**']}, {}]", web + "commonName: a b", "rule [0] to [1], [3]: dnsName"},

		{"[{ipRanges: [10.0.0.0/8]}]", "ipAddresses: [10.1.2.3, '::ffff:10.0.0.1'], commonName: 10.1.2.3", allowed},
		{"[{ipRanges: ['::/0']}]", "ipAddresses: ['::ffff:11.0.0.1']", "ipAddress 11.0.0.1"},
		{"[{emailAddresses: ['*@example.com']}]", "emailAddresses: [a@Example.com]", allowed},
		{"[{emailAddresses: [ops@example.com]}]", "emailAddresses: [Ops@example.com]", "emailAddress Ops@"},
		{spiffe, "uris: ['spiffe://example.org/ns/shop/sa/web', 'urn:a:b']", allowed},
		{spiffe, "uris: ['spiffe://example.org/ns/shop/../bank']", "uri spiffe"},
		{spiffe, "uris: ['spiffe://example.org/ns/shop/%2e%2e/bank']", "uri spiffe"},
		{spiffe, "uris: ['spiffe://example.org/ns/shop/a,spiffe://bank']", "uri spiffe"},
		{spiffe, "uris: ['spiffe://example.org@bank/ns/shop/a']", "uri spiffe"},
		{spiffe, "uris: ['https://example.org/ns/shop/a']", "uri https"},

		{hosts, web + "usages: [ocsp signing]", "usage ocsp signing"},
		{hosts, web + "usages: [any]", "usage any"},
		{hosts, web + "usages: [crl sign]", "usage crl sign"},
		{"[{dnsNames: ['**'], usages: [Server Auth]}]", web + "usages: [client auth]", "usage client auth"},
		{"[{dnsNames: ['**'], usages: [server auth]}]", web, "a policy set the usages"},
		{"[{dnsNames: ['**'], usages: [code signing]}]", web, "usages left out"},
		{"[{dnsNames: ['**'], usages: [code signing]}]", web + "usages: [code signing]", "allowed: ."},
		{"[{dnsNames: ['**'], maxDuration: 1d}, {dnsNames: ['**'], maxDuration: 30d}]", web, "cut the duration to 30d"},
		{"[{namespaces: [bank], dnsNames: ['**']}]", web, "rule [0]: any request from this namespace"},
		{"[{namespaces: ['sh*'], dnsNames: ['**']}]", web, allowed},

		{hosts, "commonName: a.shop.svc, isCA: true", "isCA true"},
		{"[{commonNames: [CA], isCA: true, dnsNames: ['**.a']}]", "commonName: CA, isCA: true", "path length 0"},
		{"[{commonNames: [CA], isCA: true, dnsNames: ['*.a']}]", "commonName: CA, isCA: true", "no name constraint can mean *.a"},
		{"[{commonNames: [CA], isCA: true, dnsNames: ['**.a']}]",
			"commonName: CA, isCA: true, nameConstraints: {permitted: {dnsDomains: [b]}}", "nameConstraints permits b"},

		{short, "dnsNames: [web, web.shop, web.shop.svc]", allowed},
		{short, web + "commonName: web", "subject CN=web"},
		{short, "dnsNames: [db, web.shop.svc]", "dnsName db"},
		{short, "dnsNames: [web.com, web.shop.svc]", "dnsName web.com"},
		{short, "dnsNames: ['*.shop', '*.shop.svc']", "dnsName *.shop"},
		{short, "dnsNames: ['*.com', com.shop.svc]", "dnsName *.com"},
		{"[{dnsNames: [db.shop.svc], serviceShortNames: true}]", "dnsNames: [web, web.shop.svc]", "rule [0]: dnsName web"},

		{"[{unrestricted: true}]", "commonName: CA, isCA: true, uris: ['urn:a:b'], subject: {postalCodes: [A1]}", "allowed: ."},
		{"[{dnsNames: ['**'], maxDuration: 1d}, {unrestricted: true}]", web, "allowed: ."},
		{"[{unrestricted: false}]", web, "dnsName web.shop.svc"},
		{"[{unrestricted: true, namespaces: [bank]}]", web, "[0].unrestricted: is only for this namespace"},
		{"[{unrestricted: true, maxDuration: 1d}]", web, "takes no other field"},
		{"[{dnsNames: ['*.{namespace}.svc.{clusterDomain}']}]", "dnsNames: [web.shop.svc.k8s.corp.test]", allowed},
		{"[{dnsNames: ['*.{namespace}.svc.{clusterDomain}']}]", "dnsNames: [web.shop.svc.cluster.local]", "dnsName web.shop.svc.cluster"},

		{"\ufeff- DNSNames: [ web.shop.svc ]\r\n", web, allowed},
		{"[]", web, "It has no rules"},
		{" ", web, "it is empty"},
		{"dnsNames: [a]", web, "must be a list"},
		{"[{dnsName: [a]}]", web, "did you mean dnsNames?"},
		{"[{}, {dnsNames: [a, 'web-*.b']}]", web, `[1].dnsNames[1]: "web-*.b" is not a DNS name`},
		{"[{dnsNames: ['a.**.b']}]", web, "** the first"},
		{"[" + strings.Repeat("{},", 501) + "]", web, "the limit is 500"},
	} {
		if got := verdict(c.rules, Request{Request: request(c.fields), Issuer: caIssuer}); !strings.Contains(got, c.want) {
			t.Errorf("%.100s\n%s\ngot  %s\nwant %s", c.rules, c.fields, got, c.want)
		}
	}
}

func TestWhatAnotherCAWouldSignIsJudged(t *testing.T) {
	acme := &spec.Issuer{ACME: &spec.ACME{}}
	for _, c := range []struct{ rules, fields, want string }{
		{"[{commonNames: ['*'], dnsNames: [a.test]}]", "commonName: bank.test", "dnsName bank.test"},
		{"[{dnsNames: [a.test], usages: [client auth]}]", "dnsNames: [a.test], usages: [client auth]", "usage server auth"},
		{"[{dnsNames: ['**'], isCA: true}]", "commonName: a.test, isCA: true", "only a ca Issuer"},
	} {
		if got := verdict(c.rules, Request{Request: request(c.fields), Issuer: acme}); !strings.Contains(got, c.want) {
			t.Errorf("%s\n%s\ngot  %s\nwant %s", c.rules, c.fields, got, c.want)
		}
	}
}

func TestAServiceDoesWithoutItsShortNames(t *testing.T) {
	r := Request{Issuer: caIssuer, Request: request("dnsNames: [db, db.shop, db.shop.svc, '*.db.shop.svc', db.shop.svc.cluster.local], " +
		"usages: [server auth]")}
	r.Optional = ServiceShortNames("db", "shop", r.DNSNames)
	for rules, want := range map[string]string{
		"[{dnsNames: ['**.shop.svc']}]":                   "left out db, db.shop, db.shop.svc.cluster.local.",
		"[{dnsNames: [db.shop.svc]}, {dnsNames: ['**']}]": "allowed: .",
		"[{dnsNames: [db, '**.local']}]":                  "dnsName db.shop.svc",
	} {
		if got := verdict(rules, r); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", rules, got, want)
		}
	}
	if got := ServiceShortNames("db", "shop", []string{"db.shop.svc", "db", "bank.example"}); !slices.Equal(got, []string{"db"}) {
		t.Errorf("these are optional: %q", got)
	}
}

func TestAnUnrestrictedRuleGivesATenantNothing(t *testing.T) {
	policy := must(read("[{unrestricted: true}, {namespaces: [bank], dnsNames: ['*.{namespace}.svc.{clusterDomain}']}]"))
	if must(policy.For("other")).HasRules() || must(policy.For("shop")).HasRules() {
		t.Error("a namespace that no rule lists has rules")
	}
	forBank := []*Policy{must(policy.For("bank"))}
	for name, isRefused := range map[string]bool{"web.bank.svc.k8s.corp.test": false, "web.shop.svc.k8s.corp.test": true} {
		if _, err := Admit(forBank, Request{Request: request("dnsNames: [" + name + "]"), Issuer: caIssuer}); Refused(err) != isRefused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAMisspeltAnnotationRefuses(t *testing.T) {
	for key, want := range map[string]bool{"certlet.io/Policy": true, "certlet.io/policies": true, "certlet/policy": true,
		names.AdoptAnnotation: false, names.KeysAnnotation: false, names.PolicyFromAnnotation: false} {
		if _, err := Read("Secret/corp", map[string]string{key: "[]"}, shop); Refused(err) != want {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestARuleCannotListWhoeverAsks(t *testing.T) {
	for _, list := range []string{"['{namespace}']", "[shop, '{namespace}*']"} {
		if _, err := read("[{namespaces: " + list + "}]"); !Refused(err) || !strings.Contains(err.Error(), "would admit all") {
			t.Errorf("%s: %v", list, err)
		}
	}
}

func TestAsIssuedAcceptsWhatAPolicyChanged(t *testing.T) {
	asked := Request{Issuer: caIssuer, Request: request("commonName: CA, isCA: true, dnsNames: [a.test, a], privateKey: {algorithm: ECDSA}"),
		Optional: []string{"a"}}
	policy := must(read("[{commonNames: [CA], dnsNames: ['**.test'], isCA: true, usages: [server auth], maxDuration: 2d}]"))
	cert := must(must(Admit([]*Policy{policy}, asked)).SelfSign(must(pki.P256.Generate()), pki.URLs{}, time.Now())).Cert
	if asked.Differs(cert, time.Time{}) == "" || AsIssued(asked, cert).Differs(cert, time.Time{}) != "" {
		t.Errorf("it differs in %q", AsIssued(asked, cert).Differs(cert, time.Time{}))
	}
}

func BenchmarkAdmitByTheLastOf100Rules(b *testing.B) {
	var rules strings.Builder
	for i := range 100 {
		fmt.Fprintf(&rules, "- dnsNames: ['**.team-%d.test']\n", i)
	}
	policies, r := []*Policy{must(read(rules.String()))}, Request{Request: request("dnsNames: [a.team-99.test]"), Issuer: caIssuer}
	for b.Loop() {
		must(Admit(policies, r))
	}
}
