package trust

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// Flaw is why a client would refuse a certificate.
type Flaw string

// These are the flaws, the gravest first.
const (
	// Compromised and Revoked are about the certificate itself, whose key must not be used again.
	Compromised Flaw = "Compromised"
	Revoked     Flaw = "Revoked"
	Expired     Flaw = "Expired"
	// Untrusted means that the chain leads to no root that is published, or through a CA that is revoked or compromised,
	// or that allows none of the certificate's usages.
	Untrusted   Flaw = "Untrusted"
	NotYetValid Flaw = "NotYetValid"
)

// Verdict says whether a certificate works now.
type Verdict struct {
	// Flaw is empty if it works. Otherwise Why says what is wrong, in a clause such as "the certificate was revoked".
	Flaw Flaw
	Why  string
	// Start and End are the latest start and the earliest end in the chain.
	Start, End time.Time
	// EndsWithCA means that End is that of a CA, so that a new certificate from the same CA would last no longer.
	EndsWithCA bool
	// NotForClients means that the certificate has the usage client auth, which a CA in its chain rules out.
	NotForClients bool
}

// Works reports whether a client with the published roots and CRLs accepts the certificate.
func (v Verdict) Works() bool { return v.Flaw == "" }

// Warnings returns what users must know of a certificate that works only in part.
func (v Verdict) Warnings() []controllers.Problem {
	if !v.NotForClients {
		return nil
	}
	return []controllers.Problem{{Reason: "NotForClients", Message: `a CA in the chain lacks the usage "client auth", so servers ` +
		"refuse this as a client certificate; reissue that CA with the usage, or leave it out here"}}
}

// KeyIsLost reports whether the next certificate needs another key.
func (v Verdict) KeyIsLost() bool { return v.Flaw == Compromised || v.Flaw == Revoked }

// Anchors are the roots that a certificate must chain to.
type Anchors struct {
	Roots []*x509.Certificate
	// Public means that clients have roots of their own, as for an ACME CA, so that certlet can check only the chain.
	Public bool
}

// AnchorsFor returns the Anchors for a certificate that is stored with these roots. They count only if they are from its Issuer.
// An ACME CA sends none, and the signer is empty for a certificate that someone else has stored.
func AnchorsFor(signer storage.Signer, roots []*x509.Certificate) Anchors {
	return Anchors{Roots: roots, Public: signer == "" || signer.FromACME() || (len(roots) == 0 && !signer.FromCA())}
}

// Judge is the one verdict on a certificate, whatever type of Issuer signed it: on a stored certificate, on a new one before
// it is delivered, and on a CA before it signs. The signatures in its chain must have been checked when it was accepted.
func (d Distrust) Judge(ctx context.Context, cert *x509.Certificate, chain []*x509.Certificate, anchors Anchors, now time.Time) Verdict {
	path, reachesRoot := pki.Path(cert, chain, anchors.Roots)
	var v Verdict
	for _, link := range path {
		v.Start = dates.Latest(v.Start, link.NotBefore)
		v.End = dates.Earliest(v.End, link.NotAfter)
	}
	v.EndsWithCA = slices.ContainsFunc(path[1:], func(ca *x509.Certificate) bool { return pki.EndsWith(cert, ca) })
	v.NotForClients = slices.Contains(pki.ExcludedUsages(path), x509.ExtKeyUsageClientAuth)
	flawed := func(flaw Flaw, why string) Verdict {
		v.Flaw = flaw
		v.Why = why
		return v
	}

	switch {
	case d.Compromised(cert):
		return flawed(Compromised, "its key was declared compromised")
	case d.Revoked(ctx, cert):
		return flawed(Revoked, "the certificate was revoked")
	case cert.IsCA && len(path) > 1 && d.Leaked(ctx, cert.PublicKey):
		return flawed(Revoked, "another certificate for its key was revoked")
	case !now.Before(cert.NotAfter):
		return flawed(Expired, "the certificate had expired")
	case !now.Before(v.End):
		return flawed(Expired, "a CA in its chain had expired")
	}
	for _, ca := range path[1:] {
		if d.Compromised(ca) {
			return flawed(Untrusted, "its CA "+pki.Describe(ca)+" was declared compromised")
		}
		// Verifiers check no CRL for a root.
		if !slices.Contains(anchors.Roots, ca) && (d.Revoked(ctx, ca) || d.Leaked(ctx, ca.PublicKey)) {
			return flawed(Untrusted, "its CA "+pki.Describe(ca)+" was revoked")
		}
	}
	switch {
	case !reachesRoot && !anchors.Public:
		return flawed(Untrusted, "its root is not published any more")
	case pki.AllowsNoUsage(path):
		return flawed(Untrusted, "a CA in its chain allows none of its usages")
	case now.Before(v.Start):
		return flawed(NotYetValid, "it is not valid until "+dates.Format(v.Start))
	}
	return v
}
