package pki

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
)

// CSRForm is how much of a Request a CA wants to find in a CSR.
type CSRForm string

// The forms.
const (
	// KeyCSR has only the key.
	KeyCSR CSRForm = "key"
	// NamesCSR has what a public CA can validate.
	NamesCSR CSRForm = "names"
	// FullCSR has all of the Request.
	FullCSR CSRForm = "full"
)

// These are the smallest and largest RSA keys, in bits, that a CSR may have. Without the upper limit, a caller could use up
// certlet's CPU by making it check the signature of a huge key.
const minRSA, maxRSA = 2048, 8192

// CSRIn returns a CSR of the given form, in DER.
func (r *Request) CSRIn(form CSRForm, key crypto.Signer) ([]byte, error) {
	switch form {
	case KeyCSR:
		return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	case NamesCSR:
		return r.CSR(key)
	case FullCSR:
		return r.FullCSR(key)
	}
	return nil, fmt.Errorf("the form of CSR %.20q is unknown", form)
}

// ParseCSR reads a CSR from an untrusted caller. It checks that the CSR's key is strong enough, and that the key signed the CSR.
func ParseCSR(der []byte) (*x509.CertificateRequest, error) {
	csr, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, fmt.Errorf("the CSR cannot be read: %w", ParserReason(err))
	}
	if key := TypeOf(csr.PublicKey); !key.allowedInCSR() {
		return nil, fmt.Errorf("the CSR's key is %s; use RSA with %d to %d bits, ECDSA with at least %d, or Ed25519",
			key, minRSA, maxRSA, P256.Size)
	}
	err = CheckCSRSignature(csr)
	if IsFIPSError(err) {
		return nil, fmt.Errorf("%w, which the CSR has", err)
	}
	if err != nil {
		return nil, errors.New("the CSR's signature is not of its key")
	}
	return csr, nil
}

func (t KeyType) allowedInCSR() bool {
	switch t.Algorithm {
	case Ed25519:
		return true
	case ECDSA:
		return t.Size >= P256.Size
	case RSA:
		return t.Size >= minRSA && t.Size <= maxRSA
	}
	return false
}

// Implies reports whether csr asks for exactly what CSRIn would put into a CSR of this form.
// The subject of a KeyCSR is not compared, because nothing reads it.
func (r *Request) Implies(csr *x509.CertificateRequest, form CSRForm) bool {
	if form == KeyCSR {
		return len(csr.Extensions) == 0
	}

	unsigned := *r
	unsigned.Signature = x509.UnknownSignatureAlgorithm
	der, err := unsigned.CSRIn(form, draftKey())
	if err != nil {
		return false
	}
	draft, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return false
	}
	return bytes.Equal(draft.RawSubject, csr.RawSubject) && slices.EqualFunc(draft.Extensions, csr.Extensions, sameExtension)
}

func sameExtension(a, b pkix.Extension) bool {
	return a.Id.Equal(b.Id) && a.Critical == b.Critical && bytes.Equal(a.Value, b.Value)
}

// draftKey returns a fixed key for signing drafts: certificates and CSRs that are encoded only to be parsed again.
func draftKey() crypto.Signer { return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }
