package integration

import (
	"testing"
	"time"

	"github.com/certlet/certlet/test/rig"
)

const toBuiltin = "fallbackIssuerRef: {name: certlet-ca}"

func TestTheFallbackSignsInTheLastTenthAndTheNextRenewalGoesBack(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet, corp := team.Run(), team.CA("corp")
	first := issue(team, "web", caIssuer(team, "corp", corp), toBuiltin, "duration: 10d")

	team.DeleteSecret("corp")
	team.NotReady("corp.issuer", "Secret corp does not exist")
	team.Advance(8 * 24 * time.Hour)
	team.Await("web.certificate", "Issuing=True", "Secret corp does not exist")
	team.Ready("web.certificate")
	team.Advance(time.Hour)
	certlet.Settle()
	team.Kept(first)

	team.Advance(24 * time.Hour)
	second := team.Reissued(first)
	team.Check(team.Verify(second, team.Roots()))
	team.Await("web.certificate", "FallbackInUse", "certlet renew web")
	team.Ready("web.certificate")
	team.AwaitEvent("Warning FallingBack", "Secret corp does not exist")

	team.PutSecret("corp", corp)
	team.Ready("corp.issuer")
	certlet.Settle()
	team.Kept(second)
	team.Advance(7 * 24 * time.Hour)
	team.Check(team.Verify(team.Reissued(second), corp["tls.crt"]))
	team.AwaitEvent("Issued", "issued by corp", "time to renew")
}

func TestTheFallbackIsNoWayRoundAPolicy(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet := team.Run()
	team.Put("web.certificate", leaf("web", guardedCA(team, "[]"), toBuiltin))
	team.Put("lost.certificate", leaf("lost", "issuerRef: {name: absent}", toBuiltin))
	team.NotReady("web.certificate", "PolicyDenied")
	team.NotReady("lost.certificate", "IssuerNotFound")
	team.Advance(time.Hour)
	team.Await("lost.certificate", "FallbackInUse")
	team.Ready("lost.certificate")
	certlet.Settle()
	team.NoSecret("web")

	// What is from the fallback already gains nothing by waiting for its last tenth.
	before := team.Pair("lost")
	team.Put("lost.certificate", leaf("lost", "issuerRef: {name: absent}", toBuiltin, "commonName: more"))
	team.NotReady("lost.certificate", "IssuerNotFound")
	team.Advance(time.Minute)
	team.Reissued(before)
}

func TestFallingBackFromOneACMEIssuerToAnother(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	internet, certlet := withACME(team)
	internet.Issuer("second", internet.RFC2136)
	// A wildcard needs DNS-01.
	team.Put("web.certificate", wildcard("web", internet.Issuer("first", ownIngress)+"\nfallbackIssuerRef: {name: second}"))
	team.NotReady("web.certificate", "NoSolver")
	team.Advance(time.Minute)
	team.Check(team.Verify(team.Pair("web"), internet.Root()))
	team.Await("web.certificate", "FallbackInUse")
	internet.AwaitSwept("web.example.test")
	if certlet.Settle(); internet.Orders() > 2 {
		t.Errorf("%d orders were placed", internet.Orders())
	}
}
