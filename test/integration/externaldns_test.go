package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/certlet/certlet/test/externaldns"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestAWildcardAndItsApexThroughExternalDNS(t *testing.T) {
	team := rig.Parallel(t)
	internet := team.Internet(pebble.Config{})
	const name = "_acme-challenge.shop.example.test"
	team.Check(internet.DNS.Update(name + ". 777 TXT someone-elses"))
	newAddress := func() string { return fmt.Sprint("127.0.0.1:", rig.Must(programs.FreePort())) }
	team.Run(internet.Flags...)

	// waitInsteadOfSelfCheck spares the minute that a provider is given after the self-check.
	issuer := internet.Issuer("public", "{waitInsteadOfSelfCheck: 0s, dns01: {externalDNS: {secretRef: {name: provider}}}}")
	team.PutSecret("provider", rig.Data{"url": []byte("localhost")})
	team.Put("shop.certificate", wildcard("shop", issuer))
	team.NotReady("shop.certificate", "key url of Secret provider is not a URL")

	away := newAddress()
	team.PutSecret("provider", rig.Data{"url": []byte("http://" + away)})
	team.NotReady("shop.certificate", "no answer from "+away, "connection refused")

	address := newAddress()
	rig.Program(t, programs.ExternalDNS)
	t.Cleanup(rig.Must(externaldns.Start(t.Context(), team.Dir, address, internet.DNS, "example.test")).Kill)
	team.PutSecret("provider", rig.Data{"url": []byte("http://" + address + "\n")})
	team.Ready("shop.certificate")
	internet.AwaitSwept()
	if left := rig.Must(internet.DNS.TXT(name)); !slices.Equal(left, []string{"someone-elses"}) {
		t.Errorf("%s now has the values %q", name, left)
	}

	team.Annotate("provider", "certlet.io/policy", `[dnsNames: [shop.example.test, "*.shop.example.test"]]`)
	team.Put("forbidden.certificate", wildcard("forbidden", issuer))
	team.NotReady("forbidden.certificate", "policy", "provider")
}
