package signer_test

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const (
	withSigner = "--controllers=*,signer"
	shopsShare = `[{namespaces: [shop], dnsNames: ["**.shop.test"]}]`
	day        = 24 * time.Hour
)

func (t tenant) poll(holdings signing.Holdings) error {
	request := signing.DescribeRequest{WantsNews: true, From: "shared", Holdings: &holdings}
	_, err := signing.Call[signing.Issuer](t.s.Context(), t.caller, signing.IssuerPath(t.issuer, signing.Describe), request)
	return err
}

func holding(digit string, count int) signing.Holdings {
	root := strings.Repeat(digit, 32)
	return signing.Holdings{Roots: []string{root}, Certificates: []signing.Count{{Origin: signing.Origin{Root: root}, Count: count}}}
}

func TestWhichPollsAreRecorded(t *testing.T) {
	polls := func(holdings ...signing.Holdings) act {
		return func(_ context.Context, s *controllertest.Scene) (err error) {
			shop := newTenant(s, "shop", "corp")
			for _, held := range holdings {
				err = errors.Join(err, shop.poll(held))
			}
			return err
		}
	}
	run(t, []controllertest.Case{{
		Name: "a replica that does not lead records the first poll, and none that only counts differently",
		Prepare: func(s *controllertest.Scene) {
			shared(s)
			s.Fence = func() error { return errors.New("another replica leads") }
		},
		Act:  polls(holding("a", 1), holding("a", 1), holding("a", 2)),
		Want: leavesCopy(),
	}, {
		Name:    "other roots are recorded",
		Prepare: shared,
		Act:     polls(holding("a", 1), holding("b", 1)),
		Want:    controllertest.Want{Writes: []string{createCopy, createCopy}},
	}, {
		Name:    "reports that are too large or hold no IDs all count as silence",
		Prepare: shared,
		Act:     polls(holding("x", 1), holding("y", 1), holding("a", -1), signing.Holdings{Roots: make([]string, 33)}),
		Want:    leavesCopy(),
	}, {
		Name:    "a tenant whose roots change at every poll is recorded only fifty times in all",
		Prepare: shared,
		Act:     polls(slices.Repeat([]signing.Holdings{holding("a", 1), holding("b", 1)}, 40)...),
		Want:    controllertest.Want{Writes: slices.Repeat([]string{createCopy}, 49)},
	}, {
		Name: "a poll that cannot be recorded is answered all the same",
		Prepare: func(s *controllertest.Scene) {
			shared(s)
			s.BreakRequests("create", "secrets")
		},
		Act:  polls(holding("a", 1)),
		Want: controllertest.Want{Writes: []string{createCopy + ": 500"}},
	}})
}

// tenantRow returns the row of a namespace on corp's page, with single spaces.
func (p platform) tenantRow(namespace string) string {
	p.T.Helper()
	for line := range strings.Lines(p.Succeeds("status", "issuer/corp")) {
		if cells := strings.Fields(line); len(cells) > 0 && cells[0] == namespace {
			return strings.Join(cells[1:], " ")
		}
	}
	return ""
}

func (p platform) expectRow(namespace, want string) {
	p.T.Helper()
	if got := p.tenantRow(namespace); got != want {
		p.T.Errorf("the row of %s is %q, want %q", namespace, got, want)
	}
}

func TestATenantWithTheSameRootsIsNotRecordedAgain(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		p.expectRow("shop", "shared 2030-01-01 current 0")
		p.ExpectText(p.Succeeds("status", "issuer/corp", "-o", "json"), `"certificatesOnOldRoot": 0`)
		before := p.Secret("certlet-tenant.shop.corp").ResourceVersion

		p.applyInShop(shopsCertificate("api"))
		p.Pass(5 * time.Minute)
		p.Restart()
		p.Pass(5 * time.Minute)
		if p.Secret("certlet-tenant.shop.corp").ResourceVersion != before {
			t.Error("the record was written again, though the tenant has the same roots")
		}
	}, withSigner)
}

func TestRotateCAWaitsForATenant(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		before := p.pair("shop", "web")
		p.ExpectText(p.Succeeds("rotate-ca", "corp"), "tenants that have followed: 1 of 1\n")
		if p.pair("shop", "web").Cert.Equal(before.Cert) {
			t.Error("the command has returned before the tenant's certificate was reissued")
		}
		p.expectRow("shop", "shared 2030-01-01 current, 1 old 0")
		p.rotate("corp", "--drop-previous")
	}, withSigner)
}

func TestDroppingARootUnderATenantsCertificateTakesForce(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		p.AnnotateSecret("corp", names.PolicyAnnotation, `[{namespaces: [shop], dnsNames: [other.shop.test]}]`)
		p.ExpectText(p.Exits(2, "rotate-ca", "corp"), "these tenants have not followed:\n"+
			"  shop (last seen 2030-01-01) has certificates from an earlier CA: 1\n")
		p.expectRow("shop", "shared 2030-01-01 current, 1 old 1")

		refusal := p.Exits(1, "rotate-ca", "corp", "--drop-previous")
		p.ExpectText(refusal, "shop (last seen 2030-01-01) has certificates under a previous root: 1")
		p.ExpectText(refusal, "add --force")
		p.awaitPoll()
		p.Must(p.pair("shop", "web").Verify(p.Certificates(p.shopsBundle()), time.Now()))

		p.ExpectText(p.Succeeds("rotate-ca", "corp", "--drop-previous", "--force"), "warning: these tenants may be cut off:\n  shop")
		p.awaitPoll()
		p.expectRow("shop", "shared 2030-01-01 current 1")
	}, withSigner)
}

func TestTheLeavesOfATenantsIntermediateCountToo(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		p.AnnotateSecret("corp", names.PolicyAnnotation, `[{namespaces: [shop], isCA: true, commonNames: [sub], dnsNames: ["**.shop.test"]}]`)
		leaf := func(name string) string {
			return inprocess.Object(objects.Certificate, "below",
				"{secretName: below, dnsNames: ["+name+"], duration: 10d, privateKey: {algorithm: ECDSA}, issuerRef: {name: sub}}")
		}
		p.applyInShop(inprocess.Object(objects.Certificate, "sub",
			"{secretName: sub, isCA: true, commonName: sub, privateKey: {algorithm: ECDSA}, issuerRef: {name: shared}}") +
			inprocess.Object(objects.Issuer, "sub", "ca: {secretName: sub}") + leaf("below.shop.test"))
		p.awaitPoll()
		p.shopsObjectIs("below.certificate", "")

		// The intermediate cannot sign this name, so the certificate stays where it is.
		p.applyInShop(leaf("elsewhere.test"))
		p.ExpectText(p.Exits(2, "rotate-ca", "corp"), "has certificates from an earlier CA: 1\n")
		p.ExpectText(p.Exits(1, "rotate-ca", "corp", "--drop-previous"), "has certificates under a previous root: 1")
	}, withSigner)
}

func TestTheTenantsOfAnIntermediateFollowItsRoot(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("top") + inprocess.Object(objects.Issuer, "corp", "ca: {secretName: corp}") + inprocess.Object(objects.Certificate,
			"corp", "{secretName: corp, isCA: true, commonName: corp, privateKey: {algorithm: ECDSA}, issuerRef: {name: top}}"))
		p.startShop()
		before := p.pair("shop", "web")
		p.ExpectText(p.Succeeds("rotate-ca", "corp"), "tenants that have followed: 1 of 1\n")
		if p.pair("shop", "web").Cert.Equal(before.Cert) {
			t.Error("the command has returned before the tenant's certificate was reissued")
		}

		p.AnnotateSecret("corp", names.PolicyAnnotation, `[{namespaces: [shop], dnsNames: [other.shop.test]}]`)
		p.ExpectText(p.Exits(2, "rotate-ca", "top"), "shop (last seen 2030-01-01) has certificates from an earlier CA: 1")
		p.ExpectText(p.Exits(1, "rotate-ca", "top", "--drop-previous"), "has certificates under a previous root: 1")
	}, withSigner)
}

func TestRotateCAWaitsForTheTenantsOfAnotherIssuerOnTheSameIntermediate(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("top") + inprocess.Object(objects.Issuer, "corp", "ca: {secretName: corp}") + inprocess.Object(objects.Certificate,
			"corp", "{secretName: corp, isCA: true, commonName: corp, privateKey: {algorithm: ECDSA}, issuerRef: {name: top}}"))
		p.PutObject(objects.Issuer, "twin", "ca: {secretName: corp}")
		p.startShop()
		p.AnnotateSecret("corp", names.PolicyAnnotation, `[{namespaces: [shop], dnsNames: [other.shop.test]}]`)
		p.ExpectText(p.Exits(2, "rotate-ca", "twin"), "shop (last seen 2030-01-01) has certificates from an earlier CA: 1")
	}, withSigner)
}

// startWithEarlierTenant returns a tenant that polls as the last release does, but only when the test says so.
func startWithEarlierTenant(s *controllertest.Story) (_ platform, poll func()) {
	p := platform{s}
	p.Apply(rootIssuer("corp"))
	p.awaitPoll()
	p.AnnotateSecret("corp", names.PolicyAnnotation, shopsShare)
	poll = func() {
		p.Pass(time.Second)
		_, err := newTenant(s.Scene, "shop", "corp").describe()
		p.Must(err)
	}
	poll()
	return p, poll
}

func TestATenantOfAnEarlierReleaseIsNotTakenToHaveFollowed(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p, poll := startWithEarlierTenant(s)
		p.expectRow("shop", "unknown 2030-01-01 unknown (was sent: current) unknown")
		p.ExpectText(p.Exits(2, "rotate-ca", "corp", "--timeout=10s"), "shop (last seen 2030-01-01) does not hold the current root")
		poll()
		p.ExpectText(p.Exits(1, "rotate-ca", "corp", "--drop-previous"), "does not report its certificates")

		// Once it is upgraded, it speaks for itself.
		p.startShop()
		p.expectRow("shop", "shared 2030-01-01 current, 1 old 0")
		p.rotate("corp", "--drop-previous")
	}, withSigner)
}

func TestATenantThatStopsAfterItsFirstPollIsNotCutOff(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p, _ := startWithEarlierTenant(s)
		p.Pass(time.Second)
		p.Must(newTenant(s.Scene, "shop", "corp").poll(signing.Holdings{}))
		p.Exits(2, "rotate-ca", "corp", "--timeout=10s")
		p.ExpectText(p.Exits(1, "rotate-ca", "corp", "--drop-previous"), "shop (last seen 2030-01-01) does not hold the current root")
	}, withSigner)
}

func TestEveryTenantNeedsTheListenersNewRoot(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p, poll := startWithEarlierTenant(s)
		const lacks = "shop (last seen 2030-01-01) does not hold the current root of the signer's own certificate"
		p.ExpectText(p.Exits(2, "rotate-ca", "--timeout=10s"), lacks)
		p.ExpectText(p.Exits(1, "rotate-ca", "--drop-previous"), lacks)
		poll()
		p.rotate("--drop-previous")
		p.ExpectText(p.Succeeds("rotate-ca", "--compromised"), "has the new certlet-ca-bundle:\n  "+lacks)
	}, withSigner)
}

func TestATenantThatHasGoneHoldsNoRotationUp(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p, poll := startWithEarlierTenant(s)
		p.AnnotateSecret("corp", names.PolicyAnnotation, "[]")
		p.Pass(time.Second)
		p.expectRow("shop", "unknown 2030-01-01 (removed) unknown (was sent: current) unknown")
		p.rotate("corp")
		p.rotate("corp", "--drop-previous")

		p.AnnotateSecret("corp", names.PolicyAnnotation, shopsShare)
		p.Pass(day)
		poll()
		p.Pass(2 * day)
		p.ExpectText(p.Exits(2, "rotate-ca", "corp", "--timeout=10s"), "shop (last seen 2030-01-02)")
		p.Pass(day)
		p.rotate("corp")
		p.rotate("corp", "--drop-previous")

		p.Pass(28 * day)
		p.expectRow("shop", "")
		if p.Secret("certlet-tenant.shop.corp") != nil {
			t.Error("the record has outlasted its month")
		}
	}, withSigner)
}

func TestRevokingATenantsCertificateByItsSerialNumber(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		p.applyInShop(inprocess.Object(objects.Certificate, "kept",
			"{secretName: kept, dnsNames: [kept.shop.test], privateKey: {algorithm: ECDSA, rotationPolicy: Never}, issuerRef: {name: shared}}"))
		p.Apply(inprocess.Object(objects.Bundle, "crl",
			"{sources: [{issuer: corp}], target: {configMap: {name: crl}, additionalFormats: {crl: {key: ca.crl}}}}"))
		p.awaitPoll()
		leaked := p.pair("shop", "kept")
		// The certificate stays with the earlier CA, since its successor's CRL has yet to reach the servers.
		p.ExpectText(p.Succeeds("rotate-ca", "corp"), "its certificates move to it at")

		printed := p.Succeeds("revoke", "--issuer=corp", "--serial="+strings.ToLower(pki.Serial(leaked.Cert)))
		p.ExpectText(printed, "Issuer corp has revoked serial "+pki.Serial(leaked.Cert))
		p.ExpectText(printed, "could not check the number")
		lists := pki.DecodeCRLs([]byte(p.ConfigMap("crl").Data["ca.crl"]))
		if !slices.ContainsFunc(lists, func(list *x509.RevocationList) bool { return pki.Revokes(list, leaked.Cert) }) {
			t.Error("the Bundle's CRLs do not list the certificate")
		}
		p.awaitPoll()
		if pki.SameKey(p.pair("shop", "kept").Cert.PublicKey, leaked.Cert.PublicKey) {
			t.Error("the tenant still has the key")
		}

		refused := p.Run(p.Context(), inprocess.Command{Namespace: "shop", Args: []string{"revoke", "--issuer=shared", "--serial=0A"}})
		p.ExpectText(refused.Stderr, "ask whoever runs the signer")
		for _, secret := range memoryapi.List[*corev1.Secret](p.API, "shop") {
			if strings.HasPrefix(secret.Name, "certlet-revoke.") {
				t.Errorf("the refused request stays in Secret %s", secret.Name)
			}
		}
	}, withSigner)
}

func TestRevokingAStoredCertificateByItsSerialNumberBarsItsKey(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Issue("web")
		leaked := platform{s}.pair(controllertest.Namespace, "web")
		s.Succeeds("revoke", "--issuer=certlet-ca", "--serial="+pki.Serial(leaked.Cert))
		fingerprint := pki.KeyFingerprint(leaked.Cert.PublicKey)
		s.ExpectText(string(s.Secret("certlet-leaked." + fingerprint[:1]).Data[names.StateKey]), fingerprint)
	})
}
