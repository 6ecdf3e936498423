package issuer

import (
	"context"
	"crypto/x509"

	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// auditSigned writes the audit line for a new certificate and, if this was a rotation, for the cross-certificate too.
func auditSigned(ctx context.Context, from *Named, request *Request, signed storage.TLS) {
	audit(ctx, request.Requester, from.Name, signed.Cert)

	previous := request.Previous
	crossSigned := len(signed.History) > 0 && previous.Pair != nil && signed.History[0].Root.Equal(previous.Cert)
	if crossSigned {
		audit(ctx, request.Requester, from.Name, signed.History[0].Cross.Certificate)
	}
}

// audit writes the audit line for a certificate that was signed.
func audit(ctx context.Context, requester Requester, issuer string, cert *x509.Certificate) {
	facts := Describe(requester, issuer, cert)
	klog.FromContext(ctx).Info("Audit: issued a certificate", "serial", facts.Serial, "fingerprint", facts.Fingerprint,
		"names", facts.Names, "issuer", facts.Issuer, "requester", facts.Requester, "notAfter", cert.NotAfter)
}

// Describe returns the facts of the audit line, for a status and an Event.
func Describe(requester Requester, issuer string, cert *x509.Certificate) objects.Issuance {
	facts := objects.Issuance{
		Serial: pki.Serial(cert), Fingerprint: pki.Fingerprint(cert), Names: pki.Names(cert),
		Issuer: issuer, Requester: requester.String(),
	}
	if own, ok := requester.(ObjectRequester); ok && issuer == "" {
		// The requester is an Issuer that signs its own root.
		facts.Issuer = own.Object.ID.Name
	}
	return facts
}
