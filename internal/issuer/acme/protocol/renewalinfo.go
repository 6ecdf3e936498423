package protocol

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"
)

// ErrNoRenewalInfo means that the CA does not offer it.
var ErrNoRenewalInfo = errors.New("the CA offers no renewal information")

// RenewalWindow asks when the CA would like cert renewed (RFC 9773).
func (s *Session) RenewalWindow(ctx context.Context, cert *x509.Certificate) (start, end time.Time, err error) {
	if s.directory.RenewalInfo == "" {
		return start, end, ErrNoRenewalInfo
	}
	var info acmez.RenewalInfo
	err = s.send(ctx, http.MethodGet, strings.TrimSuffix(s.directory.RenewalInfo, "/")+"/"+CertificateID(cert), nil).decode(&info)
	start, end = info.SuggestedWindow.Start.UTC(), info.SuggestedWindow.End.UTC()
	if err == nil && (start.IsZero() || !end.After(start)) {
		err = fmt.Errorf("the CA's renewal window, from %s to %s, is empty", start, end)
	}
	return start, end, err
}

// CertificateID is how an order names the certificate that it replaces.
func CertificateID(cert *x509.Certificate) string {
	// An order can do without.
	id, _ := acmez.ARIUniqueIdentifier(cert)
	return id
}
