package pki

import (
	"bytes"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
)

// withNegativeSerial returns a copy of cert that crypto/x509 refuses.
func withNegativeSerial(cert *x509.Certificate) *x509.Certificate {
	raw := slices.Clone(cert.Raw)
	const version3 = "\xa0\x03\x02\x01\x02"
	// The serial's tag and length follow the version.
	raw[bytes.Index(raw, []byte(version3))+len(version3)+2] = 0x80
	return &x509.Certificate{Raw: raw}
}

func TestAPairKeepsOrNamesWhatGoCannotParse(t *testing.T) {
	pair := newRoot("a", day)
	good, odd := string(EncodeCertificates(pair.Cert)), string(EncodeCertificates(withNegativeSerial(newRoot("odd", day).Cert)))
	for name, c := range map[string]struct {
		crt, ca, warning string
		kept             int
	}{
		"clean":        {good, good, "", 1},
		"no ca.crt":    {good, "", "", 0},
		"in ca.crt":    {good, good + odd, "negative serial number", 2},
		"in the chain": {good + odd, "", "negative serial number", 1},
		"damaged":      {good, good[:100], "ca.crt is not kept, since it holds a PEM block that is cut short", 0},
	} {
		got := must(ParsePair(keyPEM(pair), []byte(c.crt), []byte(c.ca)))
		if w := got.Warning(); len(got.Chain)+len(got.Roots) != c.kept || !strings.Contains(w, c.warning) || c.warning == "" && w != "" {
			t.Errorf("%s: a chain of %d, %d roots, and the warning %q", name, len(got.Chain), len(got.Roots), w)
		}
	}
	_, err := ParsePair(keyPEM(pair), []byte(odd), nil)
	wantError(t, "the leaf", err, "negative serial number")
	_, err = ParseCertificates([]byte(good + odd))
	wantError(t, "ParseCertificates", err, `"CN=odd"`)
}

func TestAKeyIsNeverCopiedAsARoot(t *testing.T) {
	root := newRoot("a", day)
	key := must(x509.MarshalPKCS8PrivateKey(root.Key))
	_, err := ParseRoots([]byte(block("CERTIFICATE", key)))
	wantError(t, "labelled as a certificate", err, "not valid X.509 (x509: ")
	_, err = ParseRoots(key)
	wantError(t, "in DER", err, "not one in DER")
	if got := must(ParseRoots(slices.Concat(root.Cert.Raw, key))); !sameCerts(got.Certificates, root.Cert) {
		t.Errorf("after a certificate: got %d roots", len(got.Certificates))
	}
	// encoding/asn1 would go on to show the first two bytes as a tag and a length.
	if _, err = ParseKey([]byte(block("PRIVATE KEY", []byte("hunter2")))); err == nil || !strings.HasSuffix(err.Error(), "tags don't match)") {
		t.Errorf("got %v", err)
	}
}

func TestACANamesWhatIsOutsideItsChain(t *testing.T) {
	root := newRoot("root", day)
	ca := must(ParseCA(keyPEM(root), EncodeCertificates(root.Cert), EncodeCertificates(root.Cert, newRoot("other", day).Cert)))
	if got := ca.Unused(); !strings.Contains(got, "CN=other") || strings.Contains(got, "CN=root") || ca.Warning() != "" {
		t.Errorf("got %q, and the warning %q", got, ca.Warning())
	}
}
