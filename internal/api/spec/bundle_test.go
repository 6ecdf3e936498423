package spec

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/pki"
)

func fullBundle() string {
	text := string(must(pki.EncodeKey(testCA().Key, true))) + string(pki.EncodeCertificates(testCA().Cert))
	return fmt.Sprintf(`sources:
- issuer: certlet-ca
- secret: {name: db}
- configMap: {name: trust, key: extra.pem}
- useDefaultCAs: true
- inLine: %q
- inLine: "%[1]s"
target:
  configMap: {name: trust}
  additionalFormats: {pkcs12: {key: trust.p12, password: pw}}
`, text)
}

func TestBundleDefaults(t *testing.T) {
	b := must(ParseBundle(fullBundle()))
	if b.Sources[1].Secret.Key != "ca.crt" || b.Target.ConfigMap.Key != "ca.crt" || b.Target.AdditionalFormats.PKCS12.Profile != "Modern2023" {
		t.Errorf("got %s", must(json.Marshal(b)))
	}
	// YAML folds the lines of the second into one.
	for i, source := range b.Sources[4:] {
		if got := source.Certificates(); len(got) != 1 || !got[0].Equal(testCA().Cert) {
			t.Errorf("inLine %d: got %d certificates", i, len(got))
		}
	}
}

func TestInvalidBundleNamesTheField(t *testing.T) {
	const source, target = "issuer: a", "secret: {name: t}"
	for _, c := range []struct{ sources, target, want string }{
		{"", target, "sources: give from 1"},
		{strings.Repeat(source+",", maxSources+1), target, "sources: give from 1"},
		{"{}", target, "sources[0]: give exactly one"},
		{"{issuer: a, useDefaultCAs: true}", target, "sources[0]: give exactly one"},
		{"inLine: text", target, "sources[0].inLine: holds no PEM certificate"},
		{"secret: {name: t, key: ca.crt}", target, "is the target itself"},
		{source, "", "target: give exactly one"},
		{source, "secret: {name: certlet-ca}", "target.secret.name"},
		{source, "configMap: {name: certlet-ca-bundle}", "target.configMap.name"},
		{source, "configMap: {name: t, key: a/b}", "target.configMap.key"},
		{source, target + ", namespaceSelector: {}", "own namespace only"},
		{source, target + ", additionalFormats: {pkcs12: {key: ca.crt}}", "also the key of the PEM"},
	} {
		text := fmt.Sprintf("{sources: [%s], target: {%s}}", c.sources, c.target)
		_, err := ParseBundle(text)
		wantError(t, text, err, c.want)
	}
}

func FuzzBundleAndIssuer(f *testing.F) {
	f.Add(fullBundle())
	f.Add("selfSigned: {crlDistributionPoints: ['http://example.com/crl']}")
	f.Add("ca: {secretName: a, ocspServers: ['http://example.com']}")
	f.Fuzz(func(t *testing.T, text string) {
		if b, err := ParseBundle(text); err != nil {
			wantError(t, text, err, "")
		} else if len(b.Sources) == 0 || (b.Target.Secret == nil) == (b.Target.ConfigMap == nil) {
			t.Errorf("accepted without a source or one target: %q", text)
		}
		if issuer, err := ParseIssuer(text); err != nil {
			wantError(t, text, err, "")
		} else if issuer.CA != nil && (issuer.CA.SecretName == "" || issuer.SelfSigned != nil) {
			t.Errorf("accepted without a Secret or one type: %q", text)
		}
	})
}
