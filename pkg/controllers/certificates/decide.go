package certificates

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// situation is all that the decisions in this file depend on.
type situation struct {
	spec *spec.Certificate
	// secret is nil if there is none.
	secret *corev1.Secret
	stored storage.TLS
	// signer is nil while the Issuer cannot sign.
	signer *authority.Signer
	now    time.Time
	// wasLost means that a certificate is due only since another writer has removed the last.
	wasLost bool
}

const scheduled = "it was time to renew"

// due returns why a new certificate is needed, or "".
func (s situation) due() string {
	if cause := s.unfit(); cause != "" {
		return cause
	}
	if storage.Reissues(storage.Requested(s.secret)) {
		return "that was requested"
	}
	if s.caChanged() {
		return "the Issuer's CA changed"
	}
	// cert-manager's leaves may outlive their CA, and are taken over as they are.
	if s.signer != nil && s.signer.CA != nil && s.stored.Cert.NotAfter.After(s.signer.CA.End) &&
		s.secret.Annotations[names.CertManagerCertificateName] == "" && s.signedByCA() {
		return "the CA now ends before it"
	}
	if renewal := s.renewalTime(); !renewal.IsZero() && !s.now.Before(renewal) {
		return scheduled
	}
	return ""
}

// unfit returns why the stored certificate does not satisfy the spec, or "".
func (s situation) unfit() string {
	switch {
	case s.stored.Pair == nil:
		return s.stored.Unusable.Error()
	case !s.now.Before(s.stored.Cert.NotAfter):
		return "the certificate had expired"
	case !s.stored.Recorded && !s.fromIssuer():
		return "the certificate was not from this Issuer"
	case s.stored.Recorded && s.stored.Issuer != s.spec.IssuerRef.Name:
		return "issuerRef changed"
	case s.stored.Recorded && s.signer != nil && s.stored.Signer != s.signer.ID && !s.caChanged():
		return "the Issuer's type or server changed"
	}
	if field := s.differs(); field != "" {
		return "the certificate did not match " + field
	}
	return ""
}

// fromIssuer reports whether a pair that certlet did not store may count as the Issuer's.
func (s situation) fromIssuer() bool {
	switch {
	case s.secret.Annotations[names.CertManagerIssuerName] == s.spec.IssuerRef.Name:
		return true
	case s.signer == nil:
		return false
	case s.signer.CA != nil:
		return s.signedByCA() || s.stored.Verify(s.signer.Trust.Roots(), s.now) == nil
	}
	return s.signer.ID == storage.SelfSigned && pki.SelfSigned(s.stored.Cert)
}

func (s situation) differs() string {
	cert := s.stored.Cert
	switch {
	case s.stored.Signer.IsACME() || s.signer != nil && s.signer.ID.IsACME() || s.signer == nil && !s.stored.Recorded:
		return s.spec.Request().DiffersForACME(cert)
	case s.signer == nil || s.caChanged():
		// The CA that may have cut it short is not at hand.
		return s.spec.Request().Differs(cert, cert.NotAfter)
	case s.signer.CA != nil:
		return s.spec.Request().Differs(cert, s.signer.CA.End)
	}
	return s.spec.Request().Differs(cert, time.Time{})
}

func (s situation) caChanged() bool {
	return s.signer != nil && s.signer.ID.IsCA() && s.stored.Signer.IsCA() && s.stored.Signer != s.signer.ID
}

func (s situation) signedByCA() bool {
	return s.signer != nil && s.signer.CA != nil && pki.SignedBy(s.stored.Cert, s.signer.CA.Cert)
}

// endsWithCA reports whether a new certificate would last no longer than the stored one.
func (s situation) endsWithCA() bool {
	return s.signer != nil && s.signer.CA != nil && !s.caChanged() && !s.stored.Cert.NotAfter.Before(s.signer.CA.End)
}

// renewalTime is when to renew the stored certificate, or the zero time for never.
func (s situation) renewalTime() time.Time {
	if s.endsWithCA() {
		return time.Time{}
	}
	schedule := s.spec.Schedule()
	renewal := schedule.Time(s.stored.Cert)
	if s.stored.Signer.IsACME() && !renewal.IsZero() {
		renewal = s.advised(renewal)
	}
	if !renewal.IsZero() && !s.now.Before(renewal) {
		if opens := schedule.Opens(s.stored.Cert, s.now); opens.After(s.now) {
			return opens
		}
	}
	return renewal
}

// advised moves an ACME certificate's renewal into the CA's window, though no later than the spec asks.
func (s situation) advised(renewal time.Time) time.Time {
	cert, schedule := s.stored.Cert, s.spec.Schedule()
	if advice := acme.ReadRenewalInfo(s.secret.Annotations, cert); !advice.Start.IsZero() && advice.End.Before(cert.NotAfter) {
		if advised := schedule.Between(cert, advice.Start, advice.End); advised.Before(renewal) || schedule.Before == 0 && schedule.Percent == 0 {
			renewal = advised
		}
	}
	// CAs backdate by up to an hour, and nothing may make a new certificate due at once.
	return dates.Latest(renewal, cert.NotBefore.Add(min(2*time.Hour, cert.NotAfter.Sub(cert.NotBefore)/2)))
}

// holdUntil is when a certificate that still works may move to a replaced CA,
// whose root not every client has yet. It is in the past if nothing holds it.
func (s situation) holdUntil() time.Time {
	trust := s.signer.Trust
	if !s.caChanged() || storage.Requested(s.secret) == names.RequestRenew || !s.now.Before(trust.LeavesMoveAt) || s.stored.Issuer != s.signer.Name || s.stored.Verify(trust.Roots(), s.now) != nil {
		return time.Time{}
	}
	return dates.Earliest(trust.LeavesMoveAt, s.stored.Cert.NotAfter.Add(-time.Minute))
}
