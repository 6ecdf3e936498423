package pki

import (
	"crypto"
	"errors"
	"io"
)

// SignerError is a failure to sign with a key that is kept elsewhere, such as in Vault. The request is not at fault.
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
