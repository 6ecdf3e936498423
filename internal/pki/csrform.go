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

// The sizes of others' RSA keys. Checking the signature of a far larger one is a way to burn processor time.
const minRSA, maxRSA = 2048, 8192

// CSRIn returns a request in DER.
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

// ParseCSR reads a request from someone who is not trusted. Its key is strong, and has signed it.
func ParseCSR(der []byte) (*x509.CertificateRequest, error) {
	csr, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, fmt.Errorf("the CSR cannot be read: %w", parserReason(err))
	}
	switch key := TypeOf(csr.PublicKey); {
	case key.Algorithm == Ed25519, key.Algorithm == ECDSA && key.Size >= P256.Size:
	case key.Algorithm == RSA && key.Size >= minRSA && key.Size <= maxRSA:
	default:
		return nil, fmt.Errorf("the CSR's key is %s; use RSA with %d to %d bits, ECDSA with at least %d, or Ed25519",
			key, minRSA, maxRSA, P256.Size)
	}
	if csr.CheckSignature() != nil {
		return nil, errors.New("the CSR's signature is not of its key")
	}
	return csr, nil
}

// Implies reports whether csr asks for exactly what CSRIn would. Nothing reads the subject of a KeyCSR.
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
	return err == nil && bytes.Equal(draft.RawSubject, csr.RawSubject) && slices.EqualFunc(draft.Extensions, csr.Extensions,
		func(a, b pkix.Extension) bool {
			return a.Id.Equal(b.Id) && a.Critical == b.Critical && bytes.Equal(a.Value, b.Value)
		})
}

// draftKey signs what is made only to be read back.
func draftKey() crypto.Signer { return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }
