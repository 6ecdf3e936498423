package remote

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// Review implements issuer.Reviewer.
func (i *Issuer) Review(ctx context.Context, stored storage.TLS, wanted *spec.Certificate, now time.Time) issuer.Review {
	from := originOf(stored.Signer)
	roots := pki.FromDER(i.state.Roots)
	trusted := len(roots) > 0 && stored.Verify(roots, dates.Latest(now, stored.Cert.NotBefore)) == nil
	canTakeOver := !stored.Recorded && trusted
	hasMoved := from.address != "" && from.address != i.state.Address && (trusted || i.hasWithdrawnRootOf(stored))

	review := i.shared.Review(ctx, stored, wanted, now)
	review.Ours = from.address == i.state.Address || canTakeOver || hasMoved
	if hasMoved {
		from.address = i.state.Address
		review.Current.Signer = from.encode()
	}
	// Only a ca Issuer lists every root that has leaves.
	listsAllRoots := storage.Signer(i.state.Signer).IsCA() && stored.Signer.FromCA()
	if trusted || (review.Ours && listsAllRoots) {
		review.Current.Roots = roots
	}
	if stored.Recorded && from.signer != i.state.Signer {
		review.Outdated = "the Issuer's CA changed"
	}
	return review
}

// hasWithdrawnRootOf reports whether a signer has declared a certificate's root compromised. That may be the Issuer's present
// signer, or the signer that it used before.
func (i *Issuer) hasWithdrawnRootOf(stored storage.TLS) bool {
	path, reachesRoot := pki.Path(stored.Cert, stored.Chain, stored.Roots)
	if !reachesRoot {
		return stored.Signer.FromCA()
	}
	return slices.Contains(i.state.Heard.Compromised, pki.ID(path[len(path)-1]))
}

// Review implements issuer.Reviewer. What the signer granted for this very request is no mismatch, so no policy can cause
// endless reissuing.
func (*Type) Review(_ context.Context, stored storage.TLS, wanted *spec.Certificate, _ time.Time) issuer.Review {
	cert := stored.Cert
	request := wanted.Request()
	review := issuer.Review{Ours: true, Renewal: wanted.Schedule().Granted(cert), Current: stored}
	switch originOf(stored.Signer).request {
	case hash(request):
		review.Note = notGranted(request, cert)
	case "":
		// The certificate was taken over, so what was asked for is not known.
		review.Mismatch = mismatch(request, cert)
	default:
		review.Mismatch = request.Differs(cert, time.Time{})
	}
	return review
}

// notGranted says, for a status, which parts of a request the signer did not grant.
func notGranted(asked *pki.Request, cert *x509.Certificate) string {
	var changes []string
	if granted := cert.NotAfter.Sub(cert.NotBefore); granted < asked.Lifetime-time.Minute {
		changes = append(changes, "the signer cut the duration to "+dates.FormatDuration(granted.Round(time.Minute)))
	}
	leftOut := slices.DeleteFunc(slices.Clone(asked.DNSNames), func(name string) bool {
		return slices.Contains(cert.DNSNames, name) || cert.VerifyHostname(name) == nil
	})
	if len(leftOut) > 0 {
		changes = append(changes, "the signer left out "+strings.Join(leftOut, ", "))
	}
	if cert.MaxPathLenZero {
		changes = append(changes, "the signer set name constraints and path length 0")
	}
	isForServers := slices.Equal(cert.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth})
	if cert.IsCA && isForServers && !slices.Equal(asked.ExtKeyUsage, cert.ExtKeyUsage) {
		changes = append(changes, `it can sign only for servers; for clients too, ask for "client auth" in the usages of the signer's rule`)
	}
	return strings.Join(changes, "; ")
}
