package acme

import (
	"crypto/x509"
	"errors"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"
)

// ErrNoAdvice means that the CA does not offer renewal information.
var ErrNoAdvice = acmez.ErrUnsupported

// Advice asks when the CA would like cert renewed (RFC 9773).
func (s *Session) Advice(cert *x509.Certificate) (start, end time.Time, err error) {
	info, err := s.client.GetRenewalInfo(s.ctx, cert)
	if !errors.Is(err, ErrNoAdvice) {
		err = s.explain(err)
	}
	return info.SuggestedWindow.Start.UTC(), info.SuggestedWindow.End.UTC(), err
}

// CertificateID is how an order names the certificate that it replaces.
func CertificateID(cert *x509.Certificate) string {
	// An order can do without.
	id, _ := acmez.ARIUniqueIdentifier(cert)
	return id
}
