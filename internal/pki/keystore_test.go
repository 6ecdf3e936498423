package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"slices"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

func twoRootPair() *Pair {
	pair := issue(asCA(issue(asCA(newRoot("root", 365*day)), caRequest("intermediate", 200*day))), leafRequest())
	pair.Roots = append(pair.Roots, newRoot("root", day).Cert)
	return pair
}

func TestPKCS12IsReadableAndRepeatable(t *testing.T) {
	pair := twoRootPair()
	for profile := range PKCS12Profiles {
		password := "secret"
		if profile == PasswordlessProfile {
			password = ""
		}
		keys, roots := must(pair.PKCS12(profile, password)), must(PKCS12TrustStore(pair.Roots, profile, password))
		if !bytes.Equal(keys, must(pair.PKCS12(profile, password))) ||
			!bytes.Equal(roots, must(PKCS12TrustStore(pair.Roots, profile, password))) {
			t.Errorf("%s: the same content gave other bytes", profile)
		}
		if _, cert, chain, err := pkcs12.DecodeChain(keys, password); err != nil || !cert.Equal(pair.Cert) || !sameCerts(chain, pair.Chain...) {
			t.Errorf("%s: the keystore does not hold the chain: %v", profile, err)
		}
		if got, err := pkcs12.DecodeTrustStore(roots, password); err != nil || !sameCerts(got, pair.Roots...) {
			t.Errorf("%s: the trust store does not hold the roots: %v", profile, err)
		}
		if want := profile == RC2Profile; UsesRC2(keys) != want || UsesRC2(roots) != want {
			t.Errorf("%s: RC2 is found in the keystore: %t, and in the trust store: %t", profile, UsesRC2(keys), UsesRC2(roots))
		}
		if _, _, _, err := pkcs12.DecodeChain(keys, "other"); err == nil {
			t.Errorf("%s: another password opens the keystore", profile)
		}
	}
	if got, err := pkcs12.DecodeTrustStore(must(PKCS12TrustStore(pair.Roots, "", "")), ""); err != nil || !sameCerts(got, pair.Roots...) {
		t.Errorf("the trust store without a password does not hold the roots: %v", err)
	}
}

func TestJKSIsReadableAndRepeatable(t *testing.T) {
	pair := twoRootPair()
	load := func(encode func() ([]byte, error), aliases ...string) keystore.KeyStore {
		store, file := keystore.New(keystore.WithOrderedAliases()), must(encode())
		if !bytes.Equal(file, must(encode())) {
			t.Error("the same content gave other bytes")
		}
		if err := store.Load(bytes.NewReader(file), []byte("pw")); err != nil || !slices.Equal(store.Aliases(), aliases) {
			t.Fatalf("got aliases %v, %v; want %v", store.Aliases(), err, aliases)
		}
		return store
	}
	load(func() ([]byte, error) { return JKSTrustStore(pair.Roots, "pw") }, "ca", "ca-1")
	store := load(func() ([]byte, error) { return pair.JKS("web", "pw") }, "ca", "ca-1", "web")
	entry := must(store.GetPrivateKeyEntry("web", []byte("pw")))
	key := must(ParseKey([]byte(block("PRIVATE KEY", entry.PrivateKey))))
	if !SameKey(key.Public(), pair.Cert.PublicKey) || len(entry.CertificateChain) != 2 {
		t.Errorf("another key, or a chain of %d", len(entry.CertificateChain))
	}
}

// Earlier releases wrote JKS with keystore-go, and an upgrade must rewrite nothing.
func TestJKSHasTheBytesOfKeystoreGo(t *testing.T) {
	pair := twoRootPair()
	key := must(x509.MarshalPKCS8PrivateKey(pair.Key))
	entry := func(cert *x509.Certificate) keystore.Certificate {
		return keystore.Certificate{Type: "X509", Content: cert.Raw}
	}
	for _, password := range []string{"changeit", "Latin-1: \xe4"} {
		random := keystore.WithCustomRandomNumberGenerator(salts(pair.FullChain(), key, []byte(password)))
		store, want := keystore.New(keystore.WithOrderedAliases(), random), new(bytes.Buffer)
		root := func(i int) keystore.TrustedCertificateEntry {
			return keystore.TrustedCertificateEntry{CreationTime: pair.Roots[i].NotBefore, Certificate: entry(pair.Roots[i])}
		}
		chain := []keystore.Certificate{entry(pair.Cert), entry(pair.Chain[0])}
		private := keystore.PrivateKeyEntry{CreationTime: pair.Cert.NotBefore, PrivateKey: key, CertificateChain: chain}
		err := errors.Join(store.SetPrivateKeyEntry("App", private, []byte(password)),
			store.SetTrustedCertificateEntry("ca", root(0)), store.SetTrustedCertificateEntry("ca-1", root(1)), store.Store(want, []byte(password)))
		if err != nil || !bytes.Equal(must(pair.JKS("App", password)), want.Bytes()) {
			t.Errorf("%q: other bytes, or %v", password, err)
		}
	}
}

func TestChainWithRoot(t *testing.T) {
	pair := twoRootPair()
	root, namesake := pair.Roots[0], pair.Roots[1]
	withRoot := append(pair.FullChain(), root)
	for name, c := range map[string]struct{ chain, roots, want []*x509.Certificate }{
		"only the root that signed":     {pair.Chain, []*x509.Certificate{namesake, root}, withRoot},
		"no roots, as from an ACME CA":  {pair.Chain, nil, pair.FullChain()},
		"a chain that ends in its root": {withRoot[1:], pair.Roots, withRoot},
	} {
		given := Pair{Cert: pair.Cert, Chain: c.chain, Roots: c.roots}
		if got := given.ChainWithRoot(); !slices.EqualFunc(got, c.want, (*x509.Certificate).Equal) {
			t.Errorf("%s: got %d certificates, want these %d in order", name, len(got), len(c.want))
		}
	}
}
