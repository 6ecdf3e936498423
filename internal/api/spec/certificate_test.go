package spec

import (
	"crypto/x509"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
)

func TestCertificateDefaults(t *testing.T) {
	c := must(ParseCertificate("{secretName: a, dnsNames: [Web.Example.COM, web.example.com., Bücher.example, '*.Example.com', _a.example]}"))
	want := &pki.Request{
		DNSNames: []string{"web.example.com", "xn--bcher-kva.example", "*.example.com", "_a.example"},
		Lifetime: 90 * day, Key: pki.KeyType{Algorithm: pki.RSA, Size: 2048},
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
	}
	if !reflect.DeepEqual(c.Request(), want) || c.IssuerRef.Name != "certlet-ca" || c.PrivateKey.PKCS8() || c.PrivateKey.Reused() {
		t.Errorf("got %+v", c)
	}
}

func TestInvalidCertificateNamesTheField(t *testing.T) {
	window := func(fields string) string { return "renewal: {windows: [{windowDuration: 1h, " + fields + "}]}" }
	for fields, want := range map[string]string{
		"issuerRef: {name: a, kind: ClusterIssuer}":            "issuerRef.kind: certlet serves one namespace",
		"issuerRef: {kind: Issuer}":                            "issuerRef.name: is required",
		"issuerRef: {name: a, group: awspca.example}":          "issuerRef.group",
		"secretTemplate: {annotations: {certlet.io/adopt: a}}": "certlet's or cert-manager's to set",
		"commonName: " + strings.Repeat("a", 65):               "commonName: is longer",
		"commonName: a, literalSubject: CN=a":                  "literalSubject: cannot be combined",
		"literalSubject: web":                                  "literalSubject: is not a distinguished name",
		"subject: {organizations: ['']}":                       "empty item",
		`commonName: "a\0b"`:                                   "commonName: holds a line break",
		`subject: {localities: ["a\nb"]}`:                      "subject: holds a line break",
		`literalSubject: CN=a\00b`:                             "literalSubject: holds a line break",
		"ipAddresses: [10.0.0.0/8]":                            "ipAddresses[0]",
		"uris: [/path]":                                        "uris[0]",
		"emailAddresses: ['A <a@example.com>']":                "emailAddresses[0]",
		"otherNames: [{oid: upn, utf8Value: a}]":               "otherNames[0]",
		"otherNames: [{oid: 2.2147483647, utf8Value: a}]":      "otherNames[0]",
		"nameConstraints: {}":                                  "only a CA",
		"privateKey: {size: 1024}":                             "privateKey.size",
		"privateKey: {algorithm: ECDSA, size: 2048}":           "privateKey.size",
		"privateKey: {algorithm: DSA}":                         "not one of RSA, ECDSA, Ed25519",
		"usages: [serverAuth]":                                 `did you mean "server auth"`,
		"duration: 59m":                                        "duration: must be at least 1h",
		"duration: 1y":                                         "duration: \"1y\" is not",
		"renewBefore: 1m":                                      "renewBefore: must be at least 5m",
		"renewBefore: 1h, renewBeforePercentage: 5":            "cannot be combined",
		"renewBeforePercentage: 100":                           "from 1 to 99",
		window("cron: '0 2 30 2 *'"):                           "would never open",
		window("cron: '0 2 * * *', timezone: Berlin"):          "renewal.windows[0].timezone",
		window("cron: '0 2 * * *', timezone: Local"):           "renewal.windows[0].timezone",
		"keystores: {pkcs12: {create: true}}":                  "one of password and passwordSecretRef",
		"keystores: {jks: {create: true, alias: CA}}":          "alias of a root",
		"additionalOutputFormats: [{}]":                        "additionalOutputFormats[0].type: is required",
	} {
		_, err := ParseCertificate("{secretName: a, dnsNames: [a], " + fields + "}")
		wantError(t, fields, err, want)
	}
	for name, want := range map[string]string{
		"certlet-ca": "keeps the name", "certlet-issuer.a": "keeps the name", "other/a": "in this namespace", "a": "names nothing",
	} {
		_, err := ParseCertificate("secretName: " + name)
		wantError(t, name, err, want)
	}
}

func TestBadDNSNames(t *testing.T) {
	for _, name := range []string{
		"", ".", "*", "a.*.example", "*a.example", "a..example", "-a.example", "a b", "a,b",
		"https://a.example", "a.example:443", "192.0.2.1", "::1",
		strings.Repeat("a", 64) + ".example", "*." + strings.Repeat("a.", 126) + "a",
	} {
		if got, err := DNSName(name); err == nil {
			t.Errorf("%q is taken as %q", name, got)
		}
	}
}

func TestDuration(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"360d": 360 * day, "1.5d": 36 * time.Hour, "1D 12H": 36 * time.Hour, "2160h0m0s": 90 * day,
		"90m": 90 * time.Minute, "1H30M": 90 * time.Minute,
		"": refused, "90": refused, "3M": refused, "2w": refused, "90 days": refused, "1,5h": refused,
		"-1h": refused, "1d-1h": refused, "999999d": refused,
	} {
		var got Duration
		if got.UnmarshalText([]byte(text)) != nil {
			got = refused
		}
		if time.Duration(got) != want {
			t.Errorf("%q: got %v, want %v", text, time.Duration(got), want)
		}
	}
}

func TestWindowKeepsLocalTime(t *testing.T) {
	c := must(ParseCertificate("{secretName: a, dnsNames: [a], " +
		"renewal: {windows: [{cron: '0 4 * * sun', windowDuration: 2h, timezone: Europe/Berlin}]}}"))
	// Summer time begins between the two dates.
	got := c.Schedule().Time(&x509.Certificate{
		NotBefore: time.Date(2030, 2, 9, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2030, 5, 10, 0, 0, 0, 0, time.UTC),
	})
	if want := time.Date(2030, 4, 7, 2, 0, 0, 0, time.UTC); !got.Equal(want) {
		t.Errorf("renews at %v, want %v", got, want)
	}
}

func TestLiteralSubjectIsWrittenLastNameFirst(t *testing.T) {
	var got []string
	c := must(ParseCertificate(`{secretName: a, literalSubject: 'cn=web, O=A\, B,C=DE'}`))
	for _, part := range slices.Concat(c.Request().Subject...) {
		got = append(got, part.Value.(string))
	}
	if want := []string{"DE", "A, B", "web"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
