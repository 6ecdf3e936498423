package certificates

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// state is all that the decisions about a Certificate depend on.
type state struct {
	// spec is the Certificate's spec, without whatever a policy removes from it.
	spec *spec.Certificate
	// issuerName is the name in issuerRef or in fallbackIssuerRef.
	issuerName string
	// issuer is nil while the Issuer cannot sign, and notReady then says why.
	issuer   *issuer.Named
	notReady error
	// refusal is why the Issuer's policies would not let it sign this spec.
	refusal error
	// reviewer is the Issuer. While that is not ready, it is the type of Issuer that signed the stored certificate.
	reviewer issuer.Reviewer
	book     *trust.Book
	now      time.Time

	// secret is nil if there is none.
	secret *corev1.Secret
	stored storage.TLS
	review issuer.Review
	// distrust has the revocations and compromised roots that the stored certificate's Issuer knows of. verdict is based on it.
	distrust trust.Distrust
	verdict  trust.Verdict
	// guarded means that a policy is in force on the Secret itself, or that it holds a root which the API server trusts for clients.
	guarded bool
	// lost means that a certificate is due only because another writer has removed the previous certificate.
	lost bool
}

// content is what a sync has found in the Certificate's Secret. Its fields are as in state.
type content struct {
	secret  *corev1.Secret
	stored  storage.TLS
	guarded bool
}

// judge returns the state of a Certificate with respect to one of its Issuers.
func (c *controller) judge(ctx context.Context, obj *objects.Object, issuerName string, found content) state {
	stored := found.stored
	s := state{issuerName: issuerName, reviewer: c.issuers, book: c.book, now: c.clock.Now(), guarded: found.guarded}
	s.issuer, s.notReady = c.issuers.Get(ctx, issuerName)

	asked := obj.Certificate.Request()
	requester := issuer.ObjectRequester{Object: obj}
	var allowed *pki.Request
	if s.issuer != nil {
		s.reviewer = s.issuer
		allowed, s.refusal = c.gate.Preview(ctx, s.issuer, requester, asked)
		if stored.Recorded && stored.Issuer == issuerName {
			// If the certificate is a CA's, it also inherits the policies that were added after it was signed.
			stored.PolicyFrom = c.gate.Inherited(ctx, s.issuer, stored)
		}
	}
	if allowed == nil && stored.Pair != nil {
		// The policies give no answer, so assume that they allow what they allowed when the certificate was issued.
		allowed = policy.AsIssued(policy.Request{Request: asked, Optional: requester.OptionalNames(asked.DNSNames)}, stored.Cert)
	}
	s.spec = obj.Certificate.WithRequest(cmp.Or(allowed, asked))

	return s.with(ctx, found.secret, stored)
}

// with returns the state in which the Secret holds stored.
func (s state) with(ctx context.Context, secret *corev1.Secret, stored storage.TLS) state {
	s.secret = secret
	s.stored = stored
	s.review = issuer.Review{}
	s.verdict = trust.Verdict{}
	s.distrust = s.book.Distrust(ctx, cmp.Or(stored.Issuer, s.issuerName))
	if stored.Signer == storage.SelfSigned || (!stored.Recorded && stored.IsRoot()) {
		// A signer cannot revoke a root of this namespace, even if the root's Issuer has been edited to name that signer.
		s.distrust = s.book.Distrust(ctx)
	}
	if stored.Pair == nil {
		return s
	}
	s.review = s.reviewer.Review(ctx, stored.WithKey(nil), s.spec, s.now)

	// Only the Issuer that signed a certificate may replace its chain and roots.
	judged, roots := stored, stored.Roots
	if s.review.Ours && (!stored.Recorded || stored.Issuer == s.issuerName) {
		judged, roots = s.review.Current, s.review.Current.Roots
		if s.review.Roots != nil {
			roots = s.review.Roots
		}
	}
	s.verdict = s.distrust.Judge(ctx, judged.Cert, judged.Chain, trust.AnchorsFor(stored.Signer, roots), s.now)
	return s
}

// worksUntil returns when the stored certificate stops working, or the zero time if it does not work now.
func (s state) worksUntil() time.Time {
	if s.stored.Pair == nil || !s.verdict.Works() {
		return time.Time{}
	}
	return s.verdict.End
}

// adoptable reports whether a pair that certlet did not store may count as the Issuer's.
func (s state) adoptable() bool {
	return s.review.Ours || s.stored.Annotations[names.CertManagerIssuerName] == s.issuerName
}

// renewalTime is when to renew the stored certificate, or the zero time for never.
// A renewal that is overdue waits for the next renewal window.
func (s state) renewalTime() time.Time {
	due := s.review.Renewal
	if due.IsZero() {
		return due
	}
	// A certificate lasts only as long as the CAs in its chain.
	cert := s.stored.Cert
	if s.verdict.End.Before(cert.NotAfter) {
		cut := *cert
		cut.NotAfter = s.verdict.End
		cert = &cut
		due = dates.Earliest(due, s.spec.Schedule().Granted(cert))
	}
	if !s.now.Before(due) {
		if opens := s.spec.Schedule().Opens(cert, s.now); opens.After(s.now) {
			return opens
		}
	}
	return due
}

// current is the stored certificate, with its Issuer's present chain and roots.
func (s state) current() storage.TLS {
	current := s.review.Current.WithKey(s.stored.Key)
	current.PreviousKeys = s.stored.PreviousKeys
	current.Roots = s.distrust.Without(current.Roots)
	if !current.Recorded {
		current.Recorded = true
		current.Issuer = s.issuer.Name
		current.Signer = cmp.Or(current.Signer, s.issuer.Signer())
		current.SuppliedKey = true
	}
	return current
}
