package pki

import (
	"crypto"
	"crypto/fips140"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// These are FIPS 140's limits on keys.
const (
	minFIPSHMACKey     = 112 / 8
	minFIPSRSABits     = 2048
	minFIPSRSAExponent = 65537
)

// FIPSError says that an algorithm or a key cannot be used, because certlet runs with GODEBUG=fips140=only.
// Go panics on many of those, so certlet checks first.
type FIPSError struct{ what string }

func (e *FIPSError) Error() string { return "FIPS 140-only mode does not allow " + e.what }

// IsFIPSError reports whether err holds a FIPSError.
func IsFIPSError(err error) bool {
	_, is := errors.AsType[*FIPSError](err)
	return is
}

// RefuseInFIPS returns a FIPSError about what, or nil if certlet does not run in that mode.
func RefuseInFIPS(what string) error {
	if !fips140.Enforced() {
		return nil
	}
	return &FIPSError{what}
}

// CheckHMACKey returns a FIPSError if the key is too short for that mode.
func CheckHMACKey(key []byte) error {
	if len(key) >= minFIPSHMACKey {
		return nil
	}
	return RefuseInFIPS(fmt.Sprintf("an HMAC key of fewer than %d bytes", minFIPSHMACKey))
}

// CheckFIPS returns a FIPSError if that mode does not allow keys of this type.
func (t KeyType) CheckFIPS() error {
	if t.Algorithm == RSA && (t.Size < minFIPSRSABits || t.Size%2 == 1) {
		return RefuseInFIPS(fmt.Sprintf("an RSA key of %d bits", t.Size))
	}
	return nil
}

// CheckFIPSKey returns a FIPSError if that mode does not allow this key.
func CheckFIPSKey(key crypto.PublicKey) error {
	if key, isRSA := key.(*rsa.PublicKey); isRSA && key.E < minFIPSRSAExponent {
		return RefuseInFIPS(fmt.Sprintf("an RSA key with the exponent %d", key.E))
	}
	return TypeOf(key).CheckFIPS()
}

// CheckCSRSignature checks that a CSR was signed by its own key, and in a way that FIPS 140-only mode allows if that is on.
func CheckCSRSignature(csr *x509.CertificateRequest) error {
	if isSHA1(csr.SignatureAlgorithm) {
		if err := RefuseInFIPS("a signature with SHA-1"); err != nil {
			return err
		}
	}
	if err := CheckFIPSKey(csr.PublicKey); err != nil {
		return err
	}
	return csr.CheckSignature()
}

// checkFIPS returns a FIPSError if that mode does not allow the CA's key, or a key or a signature on which its leaves depend.
// Nothing depends on how a root has signed itself.
func (ca *CA) checkFIPS() error {
	for _, cert := range ca.path() {
		err := CheckFIPSKey(cert.PublicKey)
		if err == nil && isSHA1(cert.SignatureAlgorithm) && !slices.ContainsFunc(ca.Roots, cert.Equal) {
			err = RefuseInFIPS("a signature with SHA-1")
		}
		if err != nil {
			return fmt.Errorf("%w, which %s has", err, Describe(cert))
		}
	}
	return nil
}

func isSHA1(algorithm x509.SignatureAlgorithm) bool {
	return slices.Contains([]x509.SignatureAlgorithm{x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1}, algorithm)
}

// checkSignature checks that signer's key made a signature. The answer is the same in FIPS 140-only mode, since NIST SP 800-131A
// allows checking old signatures with SHA-1 or a short key. Another answer would hide a CA from its parent's policy.
func checkSignature(signer *x509.Certificate, algorithm x509.SignatureAlgorithm, content, signature []byte) (err error) {
	fips140.WithoutEnforcement(func() { err = signer.CheckSignature(algorithm, content, signature) })
	return err
}
