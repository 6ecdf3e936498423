package pki

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const day = 24 * time.Hour

// now is a Monday.
var now = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

var (
	rsa2048 = KeyType{RSA, 2048}
	ed      = KeyType{Algorithm: Ed25519}
	rsaKey  = sync.OnceValue(func() crypto.Signer { return must(rsa2048.Generate()) })
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newKey shares one RSA key, since they are slow to make.
func newKey(keyType KeyType) crypto.Signer {
	if keyType == rsa2048 {
		return rsaKey()
	}
	return must(keyType.Generate())
}

func caRequest(name string, lifetime time.Duration) *Request {
	return &Request{
		Subject: pkix.Name{CommonName: name}.ToRDNSequence(), Lifetime: lifetime, IsCA: true, KeyUsage: x509.KeyUsageCertSign, Key: P256,
	}
}

func leafRequest() *Request {
	return &Request{DNSNames: []string{"web.example.com"}, Lifetime: 90 * day, KeyUsage: x509.KeyUsageDigitalSignature, Key: P256}
}

func newRoot(name string, lifetime time.Duration) *Pair {
	return must(caRequest(name, lifetime).SelfSign(newKey(P256), URLs{}, now))
}

func asCA(p *Pair) *CA {
	return must(ParseCA(keyPEM(p), EncodeCertificates(p.FullChain()...), EncodeCertificates(p.Roots...)))
}

func issue(ca *CA, r *Request) *Pair {
	key := newKey(r.Key)
	pair := must(ca.Issue(r, key.Public(), URLs{}, now))
	pair.Key = key
	return pair
}

func keyPEM(p *Pair) []byte { return must(EncodeKey(p.Key, false)) }

func sameCerts(got []*x509.Certificate, want ...*x509.Certificate) bool {
	return slices.EqualFunc(got, want, (*x509.Certificate).Equal)
}

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got error %v, want one with %q", name, err, want)
	}
}
