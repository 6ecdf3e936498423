package certificates

import (
	"bytes"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

const (
	day         = 24 * time.Hour
	propagation = 10 * time.Minute
)

var issuedAt = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func specWith(fields string) *spec.Certificate {
	return must(spec.ParseCertificate("{secretName: a, dnsNames: [Web.Example.COM], privateKey: {algorithm: ECDSA}, " + fields + "}"))
}

// newSigner returns the Issuer with a new CA in place of the one that trust is for.
func newSigner(lifetime string, trust authority.Trust) *authority.Signer {
	root := must(specWith("isCA: true, commonName: root, duration: "+lifetime).Request().SelfSign(must(pki.P256.Generate()), pki.URLs{}, issuedAt))
	ca := &authority.CA{CA: &pki.CA{Key: root.Key, Cert: root.Cert, Roots: root.Roots, End: root.Cert.NotAfter}}
	trust = trust.Follow(ca, issuedAt, propagation, func() time.Time { return issuedAt.Add(90 * day) })
	return &authority.Signer{Name: names.BuiltinCA, ID: storage.ByCA(pki.ID(ca.Cert)), CA: ca, Trust: trust}
}

func justIssued(fields, caLifetime string) situation {
	s := situation{spec: specWith(fields), signer: newSigner(caLifetime, authority.Trust{}), now: issuedAt}
	pair := must(s.signer.CA.Issue(s.spec.Request(), must(pki.P256.Generate()), pki.URLs{}, issuedAt))
	s.hold(storage.TLS{Pair: pair, Issuer: s.signer.Name, Signer: s.signer.ID})
	return s
}

func (s *situation) hold(content storage.TLS) {
	s.secret = content.Secret(nil, "a", objects.ID{Kind: objects.Certificate, Name: "a"}, must(content.Data(false)))
	s.stored = storage.ReadTLS(s.secret)
}

type change = func(*situation)

func after(wait time.Duration) change { return func(s *situation) { s.now = issuedAt.Add(wait) } }
func edited(fields string) change     { return func(s *situation) { s.spec = specWith(fields) } }
func annotated(key, value string) change {
	return func(s *situation) { s.secret.Annotations[key] = value }
}
func unrecorded(s *situation) { delete(s.secret.Annotations, names.FingerprintAnnotation) }
func noIssuer(s *situation)   { s.signer = nil }
func otherCA(s *situation)    { s.signer = newSigner("365d", authority.Trust{}) }
func replacedCA(s *situation) { s.signer = newSigner("365d", s.signer.Trust) }
func movedTo(server string) change {
	return func(s *situation) {
		s.secret.Annotations[names.SignerAnnotation] = string(storage.ByACME("staging"))
		s.signer = &authority.Signer{Name: names.BuiltinCA, ID: storage.ByACME(server)}
	}
}

func TestDue(t *testing.T) {
	overwriteKey := func(s *situation) {
		s.secret.Data[corev1.TLSPrivateKeyKey] = must(pki.EncodeKey(s.signer.CA.Key, false))
	}
	const sundays = "renewal: {windows: [{cron: '0 2 * * 0', windowDuration: 2h}]}"
	for name, c := range map[string]struct {
		fields, caLifetime string
		changes            []change
		want               string
	}{
		"fresh":                       {"", "365d", []change{after(58 * day)}, ""},
		"two thirds":                  {"", "365d", []change{after(60 * day)}, "time to renew"},
		"renewBefore is the lifetime": {"renewBefore: 90d", "365d", []change{after(58 * day)}, ""},
		"renewal disabled":            {"renewal: {policy: Disabled}", "365d", []change{after(89 * day)}, ""},
		"a missed window":             {sundays, "365d", []change{after(60 * day)}, ""},
		"the next window":             {sundays, "365d", []change{after(61*day + 15*time.Hour)}, "time to renew"},
		"expired":                     {"", "365d", []change{after(90 * day)}, "expired"},
		"ends with its CA":            {"renewBefore: 45d", "30d", []change{after(29 * day)}, ""},
		"cut short, Issuer gone":      {"", "30d", []change{noIssuer}, ""},
		"Secret deleted":              {"", "365d", []change{func(s *situation) { s.secret = nil }}, "does not exist"},
		"key overwritten":             {"", "365d", []change{overwriteKey}, "does not match"},
		"spec edited":                 {"", "365d", []change{edited("duration: 30d")}, "match duration"},
		"only the schedule edited":    {"", "365d", []change{edited("renewBefore: 1d")}, ""},
		"another issuerRef":           {"", "365d", []change{edited("issuerRef: {name: b}")}, "issuerRef changed"},
		"staging to production":       {"", "365d", []change{movedTo("production")}, "server changed"},
		"what ACME does not honour":   {"", "365d", []change{movedTo("staging"), edited("duration: 30d, usages: [client auth]")}, ""},
		"CA replaced":                 {"", "30d", []change{replacedCA}, "CA changed"},
		"CA re-signed to end sooner":  {"", "365d", []change{func(s *situation) { s.signer.CA.End = issuedAt.Add(day) }}, "ends before it"},
		"renewal requested":           {"", "365d", []change{annotated(names.RequestAnnotation, " Renew")}, "requested"},
		"dropping roots requested":    {"", "365d", []change{annotated(names.RequestAnnotation, names.RequestDropPrevious)}, ""},
		"foreign, from the Issuer":    {"", "365d", []change{unrecorded}, ""},
		"foreign, from elsewhere":     {"", "365d", []change{unrecorded, otherCA}, "not from this Issuer"},
		"cert-manager's":              {"", "365d", []change{unrecorded, noIssuer, annotated(names.CertManagerIssuerName, names.BuiltinCA)}, ""},
	} {
		s := justIssued(c.fields, c.caLifetime)
		for _, apply := range c.changes {
			apply(&s)
		}
		s.stored = storage.ReadTLS(s.secret)
		if got := s.due(); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: due because %q, want %q", name, got, c.want)
		}
	}
}

func TestLeafWaitsForAReplacedRootToSpread(t *testing.T) {
	s := justIssued("", "365d")
	replacedCA(&s)
	if got := s.holdUntil(); !got.Equal(issuedAt.Add(propagation)) {
		t.Errorf("held until %v", got)
	}
	if kept := s.kept(t.Context()); len(kept.Roots) != 2 || kept.Verify(kept.Roots, s.now) != nil || kept.Signer == s.signer.ID {
		t.Errorf("meanwhile it has %d roots, and the signer %s", len(kept.Roots), kept.Signer)
	}
	for name, apply := range map[string]change{"after propagation": after(propagation), "without its root": otherCA} {
		s := s
		if apply(&s); s.now.Before(s.holdUntil()) {
			t.Errorf("%s: held until %v", name, s.holdUntil())
		}
	}
}

func TestKeptPairSettles(t *testing.T) {
	s := justIssued("", "365d")
	want := s.secret
	s.stored = storage.TLS{Pair: &pki.Pair{Key: s.stored.Key, Cert: s.stored.Cert}}
	for range 2 {
		s.hold(s.kept(t.Context()))
		if !bytes.Equal(must(s.secret.Marshal()), must(want.Marshal())) || s.due() != "" {
			t.Errorf("differs from the Secret as issued, or is due because %q", s.due())
		}
	}
}
