package pki

import (
	"crypto"
	"crypto/x509"
	"errors"
	"io"
	"slices"
)

// SignerError is the failure of a key that is kept elsewhere. The request is not at fault.
type SignerError struct{ Err error }

func (e SignerError) Error() string { return e.Err.Error() }

func (e SignerError) Unwrap() error { return e.Err }

// PublicOnly stands in for a key that is kept elsewhere, and cannot sign.
type PublicOnly struct{ Key crypto.PublicKey }

// Public implements crypto.Signer.
func (p PublicOnly) Public() crypto.PublicKey { return p.Key }

// Sign implements crypto.Signer.
func (PublicOnly) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, errors.New("the private key is not at hand")
}

// Lowest returns the first of certs, which may be in any order, that has signed none of the others.
func Lowest(certs []*x509.Certificate) *x509.Certificate {
	certs = certs[:min(len(certs), maxCACertificates)]
	return certs[max(0, slices.IndexFunc(certs, func(parent *x509.Certificate) bool {
		return !slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return ID(c) != ID(parent) && SignedBy(c, parent) })
	}))]
}
