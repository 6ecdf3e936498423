package dns01_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/acme/dns01"
	"github.com/certlet/certlet/test/dnsapi"
)

func (f *fixture) rfc2136(key, algorithm, protocol string) spec.DNS01 {
	return spec.DNS01{RFC2136: &spec.RFC2136{
		Nameserver: f.dns.Addr, TSIGKeyName: key, TSIGSecret: f.secret(f.dns.KeySecret), TSIGAlgorithm: algorithm, Protocol: protocol,
	}}
}

func (f *fixture) cloudflare() spec.DNS01 {
	api := dnsapi.NewCloudflare(f.dns)
	f.api = api
	return spec.DNS01{Cloudflare: &spec.Cloudflare{APIToken: f.secret(api.Token)}}
}

func (f *fixture) route53() (*dnsapi.Route53, spec.DNS01) {
	api := dnsapi.NewRoute53(f.dns)
	f.api = api
	return api, spec.DNS01{Route53: &spec.Route53{AccessKeyIDRef: f.secret(api.AccessKeyID),
		SecretAccessKey: f.secret(api.SecretAccessKey)}}
}

func (f *fixture) acmeDNS(accounts string) spec.DNS01 {
	return spec.DNS01{AcmeDNS: &spec.AcmeDNS{Host: "https://Auth.example.test:8443/", AccountSecret: *f.secret(accounts)}}
}

func (f *fixture) webhook() (*dnsapi.Webhook, spec.DNS01) {
	api := dnsapi.NewWebhook(f.dns, "acme.example.test", "solver")
	f.api = api
	return api, spec.DNS01{Webhook: &spec.Webhook{GroupName: "acme.example.test", SolverName: "solver", Config: spec.JSON(`{"ttl":5}`)}}
}

func TestValuesOnOneNameComeAndGoAlone(t *testing.T) {
	for name, configure := range map[string]func(*fixture) spec.DNS01{
		"rfc2136 md5":        func(f *fixture) spec.DNS01 { return f.rfc2136("hmac-md5", "HMACMD5", "UDP") },
		"rfc2136 sha1":       func(f *fixture) spec.DNS01 { return f.rfc2136("HMAC-sha1.", "HMACSHA1", "UDP") },
		"rfc2136 sha256":     func(f *fixture) spec.DNS01 { return f.rfc2136(f.dns.KeyName, f.dns.Algorithm, "UDP") },
		"rfc2136 sha512 tcp": func(f *fixture) spec.DNS01 { return f.rfc2136("hmac-sha512", "HMACSHA512", "TCP") },
		"cloudflare token":   (*fixture).cloudflare,
		"cloudflare key": func(f *fixture) spec.DNS01 {
			api := dnsapi.NewCloudflare(f.dns)
			f.api = api
			return spec.DNS01{Cloudflare: &spec.Cloudflare{Email: api.Email, APIKey: f.secret(api.Key)}}
		},
		"route53": func(f *fixture) spec.DNS01 { _, config := f.route53(); return config },
		"route53 role": func(f *fixture) spec.DNS01 {
			api, config := f.route53()
			api.RoleOnly = true
			config.Route53.Role, config.Route53.Region, config.Route53.HostedZoneID = api.Role, "eu-west-1", api.ZoneID(zone)
			return config
		},
		"cloudDNS": func(f *fixture) spec.DNS01 { _, config := f.cloudDNS(); return config },
		"cloudDNS named zone": func(f *fixture) spec.DNS01 {
			api, config := f.cloudDNS()
			config.CloudDNS.HostedZoneName = api.ZoneName(zone)
			return config
		},
		"azureDNS": func(f *fixture) spec.DNS01 { _, config := f.azureDNS(); return config },
		"azureDNS private, in China": func(f *fixture) spec.DNS01 {
			api, config := f.azureDNSAt("login.chinacloudapi.cn", "management.chinacloudapi.cn")
			api.Private, config.AzureDNS.ZoneType, config.AzureDNS.Environment = true, "AzurePrivateZone", "AzureChinaCloud"
			return config
		},
		"azureDNS named zone, US government": func(f *fixture) spec.DNS01 {
			_, config := f.azureDNSAt("login.microsoftonline.us", "management.usgovcloudapi.net")
			config.AzureDNS.HostedZoneName, config.AzureDNS.Environment = "Example.test.", "AzureUSGovernmentCloud"
			return config
		},
		"externalDNS":  (*fixture).externalDNS,
		"digitalocean": func(f *fixture) spec.DNS01 { _, config := f.digitalOcean(); return config },
		"webhook":      func(f *fixture) spec.DNS01 { _, config := f.webhook(); return config },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			config := configure(f)
			var records []dns01.Record
			var wg sync.WaitGroup
			for i := range 5 {
				record, provider := challenge(fmt.Sprint(i)), f.provider(config)
				records = append(records, record)
				wg.Go(func() {
					for range 2 {
						if err := provider.Present(t.Context(), record); err != nil {
							t.Error(err)
						}
					}
				})
			}
			wg.Wait()
			f.holds(records[0].FQDN, records...)
			for i, record := range records {
				f.check(f.resolver.Check(t.Context(), record))
				for range 2 {
					f.check(f.provider(config).CleanUp(t.Context(), record))
					f.holds(record.FQDN, records[i+1:]...)
				}
			}
			for _, host := range f.sentTo {
				if want := map[bool]string{true: "127.0.0.1"}[config.RFC2136 != nil]; host != want {
					t.Fatalf("a credential was read for %q, want %q", host, want)
				}
			}
		})
	}
}

func TestRFC2136NamesTheMistake(t *testing.T) {
	f := setUp(t)
	wrongSecret := f.rfc2136(f.dns.KeyName, f.dns.Algorithm, "UDP")
	wrongSecret.RFC2136.TSIGSecret = f.secret("d3Jvbmc=")
	for want, config := range map[string]spec.DNS01{
		"BADKEY; check tsigKeyName": f.rfc2136(f.dns.KeyName, "HMACMD5", "UDP"),
		"BADSIG; check the secret":  wrongSecret,
		"REFUSED":                   {RFC2136: &spec.RFC2136{Nameserver: f.dns.Addr}},
	} {
		f.fails(f.provider(config).Present(t.Context(), challenge("a")), want, f.dns.Addr)
	}
	f.fails(f.provider(f.rfc2136(f.dns.KeyName, f.dns.Algorithm, "UDP")).Present(t.Context(), elsewhere()), "NOTAUTH", "primary server")
	f.holds(challenge("a").FQDN)
}

func elsewhere() dns01.Record {
	return dns01.Record{Domain: "absent.test", FQDN: "_acme-challenge.absent.test.", Zone: "absent.test.", Value: challenge("a").Value}
}

func TestCloudflareErrors(t *testing.T) {
	f := setUp(t)
	config := f.cloudflare()
	f.fails(f.provider(config).Present(t.Context(), elsewhere()), "absent.test.", "Zone:Read")
	f.check(f.provider(config).CleanUp(t.Context(), elsewhere()))
	config.Cloudflare.APIToken = f.secret("revoked-token")
	f.fails(f.provider(config).Present(t.Context(), challenge("a")), "Invalid access token (code 9109)")
	f.fails(f.provider(config).CleanUp(t.Context(), challenge("a")), "Invalid access token")
}

func TestRoute53Errors(t *testing.T) {
	f := setUp(t)
	api, good := f.route53()
	f.fails(f.provider(good).Present(t.Context(), elsewhere()), "absent.test.", "hostedZoneID")
	f.check(f.provider(good).CleanUp(t.Context(), elsewhere()))
	for _, id := range []string{"ZNONE", api.ZoneID(otherZone)} {
		config := *good.Route53
		config.HostedZoneID = id
		f.check(f.provider(spec.DNS01{Route53: &config}).CleanUp(t.Context(), challenge("a")))
	}
	for want, change := range map[string]func(*spec.Route53){
		"SignatureDoesNotMatch":       func(c *spec.Route53) { c.SecretAccessKey = f.secret("wrong-secret") },
		"InvalidClientTokenId":        func(c *spec.Route53) { c.AccessKeyIDRef, c.AccessKeyID = nil, "AKIAOTHER" },
		"NoSuchHostedZone":            func(c *spec.Route53) { c.HostedZoneID = "ZNONE" },
		"is not permitted in zone":    func(c *spec.Route53) { c.HostedZoneID = api.ZoneID(otherZone) },
		"not authorized to perform: ": func(c *spec.Route53) { c.Role = api.Role + "2" },
	} {
		config := *good.Route53
		change(&config)
		f.fails(f.provider(spec.DNS01{Route53: &config}).Present(t.Context(), challenge("a")), want)
	}
}

func TestAcmeDNSKeepsTheSiblingOfARepeatedValue(t *testing.T) {
	f := setUp(t)
	api := dnsapi.NewAcmeDNS(f.dns, otherZone)
	f.api = api
	a, b := challenge("a"), challenge("b")
	accounts, err := api.Register(a.Domain)
	f.check(err)
	provider := f.provider(f.acmeDNS(strings.Replace(string(accounts), a.Domain, "*.WWW.example.test.", 1)))
	for _, record := range []dns01.Record{a, b, b} {
		f.check(provider.Present(t.Context(), record))
	}
	f.check(provider.CleanUp(t.Context(), b))
	target, _, err := f.resolver.Locate(t.Context(), a.Domain, true)
	f.check(err)
	f.holds(target, a, b)
	if !slices.Equal(f.sentTo, []string{"auth.example.test"}) {
		t.Errorf("the accounts were read for %q", f.sentTo)
	}

	f.fails(provider.Present(t.Context(), elsewhere()), "absent.test", "register")
	wrong := f.acmeDNS(strings.Replace(string(accounts), `"password":"`, `"password":"x`, 1))
	f.fails(f.provider(wrong).Present(t.Context(), challenge("c")), "401", "forbidden")
}

func TestWebhookRequestAndError(t *testing.T) {
	f := setUp(t)
	api, config := f.webhook()
	f.fails(f.provider(config).Present(t.Context(), elsewhere()), "the solver has no zone absent.test.")
	got := api.Requests()[0]
	if got.UID == "" || got.Type != "dns-01" || got.DNSName != "absent.test" || got.ResourceNamespace != "team" ||
		got.AllowAmbientCredentials || string(got.Config) != `{"ttl":5}` {
		t.Errorf("got %+v", got)
	}
}
