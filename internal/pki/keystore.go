package pki

import (
	"bytes"
	"cmp"
	"crypto/fips140"
	"crypto/sha256"
	"crypto/x509"
	"io"
	"math/rand/v2"

	"software.sslmate.com/src/go-pkcs12"
)

const (
	// DefaultPKCS12Profile is the profile of an encrypted store whose spec names none.
	DefaultPKCS12Profile = "Modern2023"
	// RC2Profile is cert-manager's default, and was that of earlier releases. OpenSSL 3 cannot read it.
	RC2Profile = "LegacyRC2"
	// desProfile is for old programs that cannot read AES.
	desProfile = "LegacyDES"
	// PasswordlessProfile is for a store that opens with no password, or with the empty one.
	PasswordlessProfile = "Passwordless"
)

// PKCS12Profiles are the sets of algorithms for a PKCS#12 file, by cert-manager's names.
var PKCS12Profiles = map[string]*pkcs12.Encoder{
	RC2Profile:   pkcs12.LegacyRC2,
	desProfile:   pkcs12.LegacyDES,
	"Modern2023": pkcs12.Modern2023,
	"Modern2026": pkcs12.Modern2026,

	PasswordlessProfile: pkcs12.Passwordless,
}

// rc2Algorithm is the object identifier pbeWithSHAAnd40BitRC2-CBC, 1.2.840.113549.1.12.1.6, in DER.
const rc2Algorithm = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x01\x06"

// UsesRC2 reports whether a PKCS#12 file has the RC2Profile. A file names its algorithms in the clear, so this takes no
// password, and the identifier is too long to occur by chance in what is encrypted.
func UsesRC2(store []byte) bool { return bytes.Contains(store, []byte(rc2Algorithm)) }

// salts returns a stream from which to draw a store's salts, seeded with everything that goes into the store. The same content
// then gives the same bytes, so certlet does not rewrite the store, and different content gives different salts.
//
// Pass the password only together with a private key. If the rest of the seed were public, an attacker could test guesses at the
// password quickly against the salt.
func salts(certs []*x509.Certificate, secrets ...[]byte) io.Reader {
	hash := sha256.New()
	for _, cert := range certs {
		hash.Write(cert.Raw)
	}
	for _, secret := range secrets {
		hash.Write(secret)
	}
	return rand.NewChaCha8([32]byte(hash.Sum(nil)))
}

// PKCS12 returns the key and its chain as a keystore.
func (p *Pair) PKCS12(profile, password string) ([]byte, error) {
	if err := checkFIPSProfile(profile); err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(p.Key)
	if err != nil {
		return nil, err
	}
	random := salts(p.FullChain(), key, []byte(password), []byte(profile))
	if profile == PasswordlessProfile {
		return p.passwordlessPKCS12(random)
	}
	return p.encodePKCS12(PKCS12Profiles[profile].WithRand(random), password)
}

// encodePKCS12 takes an encoder that checkFIPSProfile has allowed. In every profile, the library labels the key and its certificate
// with a SHA-1 hash, on which Go would panic in FIPS 140-only mode. The label only pairs the two, and protects nothing.
func (p *Pair) encodePKCS12(encoder *pkcs12.Encoder, password string) (store []byte, err error) {
	fips140.WithoutEnforcement(func() { store, err = encoder.Encode(p.Key, p.Cert, p.Chain, password) })
	return store, err
}

// checkFIPSProfile returns a FIPSError for the profiles that use RC2, 3DES and SHA-1.
func checkFIPSProfile(profile string) error {
	if profile == RC2Profile || profile == desProfile {
		return RefuseInFIPS("the PKCS#12 profile " + profile)
	}
	return nil
}

// PKCS12TrustStore returns roots as a trust store. With no profile it is not encrypted.
func PKCS12TrustStore(roots []*x509.Certificate, profile, password string) ([]byte, error) {
	if err := checkFIPSProfile(profile); err != nil {
		return nil, err
	}
	encoder := PKCS12Profiles[cmp.Or(profile, PasswordlessProfile)]
	var entries []pkcs12.TrustStoreEntry
	for _, root := range roots {
		// Java keeps only one entry for each name. A renewed root has the same subject as before, so name entries by fingerprint.
		entries = append(entries, pkcs12.TrustStoreEntry{Cert: root, FriendlyName: Fingerprint(root)[:16]})
	}
	return encoder.WithRand(salts(roots)).EncodeTrustStoreEntries(entries, password)
}
