package ca

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"fmt"
	"net"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// Issuer is a CA whose roots are published. To sign with the CA, get it from signingCA.
type Issuer struct {
	Name string
	CA   *storage.CA
	// Roots are all the roots that the Issuer is trusted by.
	Roots []*x509.Certificate
	Hold  rotation.Hold

	obj    *objects.Object
	shared *Type
}

// Signer implements issuer.Issuer.
func (i *Issuer) Signer() storage.Signer { return storage.ByCA(pki.ID(i.CA.Cert)) }

// PermitsDNSName implements issuer.Constrained.
func (i *Issuer) PermitsDNSName(name string) bool { return i.CA.PermitsDNSName(name) }

// PermitsAddress implements issuer.Constrained.
func (i *Issuer) PermitsAddress(ip net.IP) bool { return i.CA.PermitsAddress(ip) }

// Authorities implements issuer.Chained.
func (i *Issuer) Authorities(context.Context) []*x509.Certificate { return i.CA.Authorities() }

// Compromised implements issuer.Rotating.
func (i *Issuer) Compromised() string { return i.CA.Compromised }

// signingCA returns the CA with keys that can sign. If they are in Vault, this replica asks Vault on the given authority.
func (i *Issuer) signingCA(ctx context.Context, authority daemon.Authority) *storage.CA {
	if i.obj.Issuer.CA.VaultTransit == nil {
		return i.CA
	}
	return withKeys(i.CA, func(public crypto.PublicKey) crypto.Signer {
		return i.shared.transit.Signer(ctx, authority, i.obj, public)
	})
}

// Sign implements issuer.Issuer.
func (i *Issuer) Sign(ctx context.Context, r *issuer.Request) (issuer.Response, error) {
	if err := i.awaitPropagation(ctx, r.Previous, r.Now); err != nil {
		return issuer.Response{}, err
	}
	if i.CA.End.Sub(r.Now) < r.MinLifetime {
		return issuer.Response{}, controllers.Problemf("CannotSign",
			"the CA of Issuer %s ends at %s; replace it", i.Name, dates.Format(i.CA.End))
	}

	authority := r.Requester.Authority()
	pair, err := i.signingCA(ctx, authority).Issue(r.Template, r.PublicKey, i.obj.Issuer.URLs(), r.Now)
	if err != nil {
		return issuer.Response{}, issuer.CannotSign(i.Name, err)
	}
	response := issuer.Response{TLS: storage.TLS{Pair: pair}, Warnings: i.Hold.Warnings(i.Name, r.Now)}
	response.Roots = i.Roots
	if r.Template.IsCA {
		response.Compromised = i.CA.Compromised
	}
	if err := i.shared.book.RecordLeaf(ctx, authority, pki.ID(i.CA.Cert), response.Cert); err != nil {
		return issuer.Response{}, err
	}
	return response, nil
}

// awaitPropagation returns a Problem if the previous certificate should stay with the Issuer's earlier CA for a while.
func (i *Issuer) awaitPropagation(ctx context.Context, previous storage.TLS, now time.Time) error {
	if !i.Hold.Lasts(now) || !i.fromEarlierCA(previous) || previous.Issuer != i.Name {
		return nil
	}
	verdict := i.shared.book.Distrust(ctx, i.Name).Judge(ctx, previous.Cert, previous.Chain, trust.Anchors{Roots: i.Roots}, now)
	if !verdict.Works() {
		return nil
	}
	return i.Hold.Keep(ctx, previous, i.refusedAt(ctx, previous.Signer), now)
}

// Review implements issuer.Reviewer.
func (i *Issuer) Review(_ context.Context, stored storage.TLS, wanted *spec.Certificate, now time.Time) issuer.Review {
	cert := stored.Cert
	review := issuer.Review{
		Ours:    stored.Signer.IsCA(),
		Roots:   i.Roots,
		Renewal: wanted.Schedule().Time(cert),
		Current: stored,
	}
	switch {
	case i.signed(stored):
		review.Ours = review.Ours || !stored.Recorded
		review.Current.Chain = i.CA.Chain
		review.Current.Roots = i.Roots
		review.Outdated = i.outdated(stored)
	case !stored.Recorded && stored.Verify(i.Roots, now) == nil:
		// The certificate is from an earlier CA whose root is on its way out, so it moves to the new CA like any other leaf.
		review.Ours = true
		review.Current.Signer = storage.ByCA("unknown")
	case i.fromEarlierCA(stored):
		review.Current.Roots = i.Roots
	}
	if cert.IsCA {
		review.Current.Compromised = i.CA.Compromised
	}

	end := i.CA.End
	if i.fromEarlierCA(stored) {
		review.Outdated = "the Issuer's CA changed"
		// The earlier CA may have cut the certificate short, so a short lifetime is no mismatch.
		end = cert.NotAfter
	} else if !cert.NotAfter.Before(end) {
		if wanted.FallbackIssuerRef == nil {
			review.Renewal = time.Time{}
		}
		review.Warnings = append(review.Warnings, controllers.Problem{Reason: "EndsWithCA", Message: fmt.Sprintf(
			"the certificate ends with the CA of Issuer %s, at %s, and cannot be renewed beyond that; renew the CA, or ask for a shorter duration",
			i.Name, dates.Format(end))})
	}
	review.Mismatch = wanted.Request().Differs(cert, end)

	if warning := i.CA.Warning(); warning != "" {
		review.Warnings = append(review.Warnings, controllers.Problem{Reason: "CANotPortable", Message: warning})
	}
	if warning := wanted.Request().Warning(cert); warning != "" {
		review.Warnings = append(review.Warnings, controllers.Problem{Reason: "SignatureAlgorithmIgnored", Message: warning})
	}
	return review
}

// outdated returns why a certificate that the current CA signed should be replaced, or "".
func (i *Issuer) outdated(stored storage.TLS) string {
	cert := stored.Cert
	// A parent that certifies the CA may give it another key identifier, and OpenSSL then finds no chain.
	keyID := i.CA.Cert.SubjectKeyId
	if len(keyID) > 0 && len(cert.AuthorityKeyId) > 0 && !bytes.Equal(keyID, cert.AuthorityKeyId) {
		return "the CA's key identifier changed"
	}

	// cert-manager's leaves may outlive their CA, and are taken over as they are. An intermediate does not lose its key over this.
	exempt := cert.IsCA || stored.Annotations[names.CertManagerCertificateName] != ""
	if cert.NotAfter.After(i.CA.End) && !exempt {
		return "the CA now ends before it"
	}
	return ""
}

// signed reports whether the present CA signed a certificate. What certlet itself recorded needs no check of the signature.
func (i *Issuer) signed(stored storage.TLS) bool {
	keyID := stored.Cert.AuthorityKeyId
	recorded := stored.Signer == i.Signer() && len(keyID) > 0 && bytes.Equal(keyID, i.CA.Cert.SubjectKeyId)
	return recorded || pki.SignedBy(stored.Cert, i.CA.Cert)
}

func (i *Issuer) fromEarlierCA(stored storage.TLS) bool {
	return stored.Signer.IsCA() && stored.Signer != i.Signer()
}
