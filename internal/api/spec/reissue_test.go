package spec

import (
	"cmp"
	"crypto"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
)

var now = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

var testKeys = sync.OnceValue(func() map[pki.KeyType]crypto.Signer {
	keys := map[pki.KeyType]crypto.Signer{}
	for _, keyType := range []pki.KeyType{
		{Algorithm: pki.RSA, Size: 2048}, pki.P256, {Algorithm: pki.ECDSA, Size: 384}, {Algorithm: pki.Ed25519},
	} {
		keys[keyType] = must(keyType.Generate())
	}
	return keys
})

var testCA = sync.OnceValue(func() *pki.CA {
	r := must(ParseCertificate("{secretName: a, isCA: true, commonName: root, duration: 200d, privateKey: {algorithm: ECDSA}}")).Request()
	root := must(r.SelfSign(must(r.Key.Generate()), pki.URLs{}, now))
	return &pki.CA{Key: root.Key, Cert: root.Cert, Roots: root.Roots, End: root.Cert.NotAfter}
})

var longName = strings.Repeat("a", 60) + ".example.com"

// choices are groups of fields. One from each group makes a valid spec.
var choices = [][]string{
	{"dnsNames: [Web.Example.COM, web.example.com.]", "dnsNames: [Bücher.example, '*.straße.example', _a.b]",
		"dnsNames: [" + longName + "]", "emailAddresses: [Ann@Example.com]"},
	{"", "ipAddresses: [192.0.2.1, '::ffff:192.0.2.1', '2001:DB8:0::1']"},
	{"", "uris: ['SPIFFE://Example.org/a%2fb?x#', 'urn:uuid:1', 'https://u:p@a.example:8443/{x}']", "uris: ['spiffe://example.org/ns/a']"},
	{"", "otherNames: [{oid: 1.3.6.1.4.1.311.20.2.3, utf8Value: zoë@example.com}, {oid: 2.999.2147483647, utf8Value: b}]"},
	{
		"", "commonName: root", "commonName: '*.Müller & Söhne'", "subject: {organizations: [z, a, a], countries: [de, NO], serialNumber: 007}",
		"literalSubject: 'UID=z+CN=a,OU=b,OU=a,DC=example,DC=cöm,emailAddress=a@example.com,1.2.3=x'", "commonName: ca\nisCA: true",
		"commonName: ca\nisCA: true\n" +
			"nameConstraints: {critical: true, permitted: {dnsDomains: [.Example.com], ipRanges: [10.1.2.3/8, '2001:db8::/32']}, " +
			"excluded: {emailAddresses: [a@b.example, c.example], uriDomains: [d.example]}}",
	},
	{"", "privateKey: {algorithm: ECDSA}", "privateKey: {algorithm: ecdsa, size: 384}\nsignatureAlgorithm: ECDSAWithSHA512",
		"privateKey: {algorithm: Ed25519}"},
	{"", "usages: [key encipherment]", "usages: [server auth, client auth, signing, digital signature]",
		"usages: [any, s/mime, email protection, netscape sgc, key agreement, decipher only]"},
	{"", "duration: 1h", "duration: 360d", "duration: 1h0.5s", "duration: 36500d"},
	{"", "renewBefore: 5m", "renewBefore: 1h", "renewBefore: 400d", "renewBeforePercentage: 99"},
}

func randomSpec(random *rand.Rand) string {
	lines := []string{"secretName: a"}
	for _, group := range choices {
		lines = append(lines, group[random.IntN(len(group))])
	}
	return strings.Join(lines, "\n")
}

// checkSettles fails if a new certificate would at once be replaced. It returns why one could not be signed.
func checkSettles(t *testing.T, text string, c *Certificate) error {
	t.Helper()
	r, ca := c.Request(), testCA()
	own, ownErr := r.SelfSign(testKeys()[r.Key], pki.URLs{}, now)
	signed, signedErr := ca.Issue(r, testKeys()[r.Key].Public(), pki.URLs{}, now)
	for end, pair := range map[time.Time]*pki.Pair{{}: own, ca.End: signed} {
		if pair == nil {
			continue
		}
		if field := r.Differs(pair.Cert, end); field != "" {
			t.Errorf("a new certificate differs in %s from\n%s", field, text)
		}
		if due := c.Schedule().Time(pair.Cert); !due.IsZero() && (!due.After(now) || !due.Before(pair.Cert.NotAfter)) {
			t.Errorf("a new certificate is due at %v for\n%s", due, text)
		}
	}
	return cmp.Or(ownErr, signedErr)
}

func TestNoValidSpecIsReissuedInALoop(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := randomSpec(random)
		c, err := ParseCertificate(text)
		if err == nil {
			err = checkSettles(t, text, c)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
	}
}

func TestLongFirstNameIsNoCommonName(t *testing.T) {
	r := must(ParseCertificate("{secretName: a, dnsNames: [" + longName + "]}")).Request()
	key := testKeys()[r.Key]
	for _, pair := range []*pki.Pair{must(r.SelfSign(key, pki.URLs{}, now)), must(testCA().Issue(r, key.Public(), pki.URLs{}, now))} {
		if err := pair.Cert.VerifyHostname(longName); err != nil || pair.Cert.Subject.CommonName != "" {
			t.Errorf("got subject %q, %v", pair.Cert.Subject, err)
		}
	}
}

func FuzzCertificate(f *testing.F) {
	for _, text := range specsAsSaved() {
		f.Add(text)
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		f.Add(randomSpec(random))
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := ParseCertificate(text)
		if err != nil {
			wantError(t, text, err, "")
		} else if testKeys()[c.Request().Key] != nil {
			// A refusal to sign is reported to the user, and is no loop.
			_ = checkSettles(t, text, c)
		}
	})
}
