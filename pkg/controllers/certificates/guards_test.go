package certificates_test

import (
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

func TestAGuardedCAsSecretIsRefilledOnlyFromWhereItsCACame(t *testing.T) {
	for name, first := range map[string]string{"a root": "self", "an intermediate": "certlet-ca"} {
		t.Run(name, func(t *testing.T) {
			controllertest.RunStory(t, func(s *controllertest.Story) {
				askOf := func(issuer string) {
					s.PutObject(objects.Certificate, "corp",
						"{secretName: corp, commonName: corp, isCA: true, privateKey: {algorithm: ECDSA}, issuerRef: {name: "+issuer+"}}")
					s.Pass(time.Minute)
				}
				s.PutObject(objects.Issuer, "self", "selfSigned: {}")
				s.PutForeign("other", s.ForeignRoot("other", 365*24*time.Hour))
				s.PutObject(objects.Issuer, "other", "ca: {secretName: other}")
				askOf(first)
				s.AnnotateSecret("corp", names.PolicyAnnotation, "[{dnsNames: [web.example]}]")
				s.PutObject(objects.Issuer, "corp", "ca: {secretName: corp}")

				s.RemoveObject(objects.Certificate, "corp")
				s.RemoveSecret("corp")
				askOf("other")
				s.ExpectCondition(objects.Certificate, "corp", "SecretIsCA", "did not come from Issuer other", names.AdoptAnnotation)
				if s.Secret("corp") != nil {
					s.T.Fatal("the Secret was refilled")
				}

				askOf(first)
				s.ExpectCondition(objects.Certificate, "corp", "Ready=True")

				s.RemoveObject(objects.Certificate, "corp")
				s.RemoveSecret("corp")
				s.PutSecretData("corp", nil)
				s.AnnotateSecret("corp", names.AdoptAnnotation, "true")
				askOf("other")
				s.ExpectText(s.KeyPair("corp").Leaf.Issuer.String(), "CN=other")
			})
		})
	}
}

func TestASecretLeavesAnIssuerWithAPolicyOnlyIfItIsAdopted(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Issue("web")
		s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, "[{dnsNames: [web.example]}]")
		s.PutObject(objects.Issuer, "self", "selfSigned: {}")
		guarded := s.KeyPair("web")

		s.PutObject(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: self}"))
		s.ExpectCondition(objects.Certificate, "web", "PolicyDenied", "Issuer self has none")
		s.ExpectKept(guarded)

		s.AnnotateSecret("web", names.AdoptAnnotation, "true")
		s.ExpectReissued(guarded)
	})
}

func TestAnUnrestrictedPolicyCountsAsNoneWhenASecretMoves(t *testing.T) {
	const strict, open, unreadable = "[{dnsNames: [web.example]}]", "[{unrestricted: true}]", "[{dnsNames: 5"
	for name, c := range map[string]struct {
		from, to string
		moves    bool
	}{
		"from a strict policy to an unrestricted one":      {strict, open, false},
		"from an unreadable policy to an unrestricted one": {unreadable, open, false},
		"from an unrestricted policy to none":              {open, "none", true},
		"from an unrestricted policy to a strict one":      {open, strict, true},
	} {
		t.Run(name, func(t *testing.T) {
			controllertest.RunStory(t, func(s *controllertest.Story) {
				s.Issue("web")
				s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, c.from)
				s.PutForeign("other", s.ForeignRoot("other", 365*24*time.Hour))
				s.AnnotateSecret("other", names.PolicyAnnotation, c.to)
				s.PutObject(objects.Issuer, "other", "ca: {secretName: other}")
				before := s.KeyPair("web")

				s.PutObject(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: other}"))
				if c.moves {
					s.ExpectReissued(before)
					return
				}
				s.ExpectCondition(objects.Certificate, "web", "PolicyDenied", "has none that restricts this namespace")
				s.ExpectKept(before)
			})
		})
	}
}
