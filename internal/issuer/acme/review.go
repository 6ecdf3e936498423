package acme

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// Review implements issuer.Reviewer.
func (i *Issuer) Review(ctx context.Context, stored storage.TLS, wanted *spec.Certificate, now time.Time) issuer.Review {
	review := i.shared.Review(ctx, stored, wanted, now)
	review.Ours = stored.Signer == i.Signer()
	return review
}

// Review implements issuer.Reviewer. The CA chooses all but the names and the key, so nothing else is a mismatch.
func (*Type) Review(_ context.Context, stored storage.TLS, wanted *spec.Certificate, _ time.Time) issuer.Review {
	review := issuer.Review{
		Ours:     true,
		Mismatch: wanted.Request().DiffersInNamesOrKey(stored.Cert),
		Renewal:  renewalTime(stored, wanted.Schedule()),
		Current:  stored,
	}
	if missing := wanted.MissingUsages(stored.Cert); len(missing) > 0 {
		message := fmt.Sprintf("Issuer %s left %q out of the certificate; remove that from usages, or use another Issuer",
			wanted.IssuerRef.Name, strings.Join(missing, ", "))
		review.Warnings = append(review.Warnings, controllers.Problem{Reason: "UsageNotGranted", Message: message})
	}
	return review
}

// renewalTime returns a time in the window that the CA suggests, or the time that the spec asks for if that is earlier.
func renewalTime(stored storage.TLS, schedule pki.Renewal) time.Time {
	cert := stored.Cert
	renewal := schedule.Time(cert)
	if renewal.IsZero() {
		return renewal
	}

	if info := ReadRenewalInfo(stored.Annotations, cert); !info.Start.IsZero() && info.End.Before(cert.NotAfter) {
		suggested := schedule.Between(cert, info.Start, info.End)
		specLeavesItOpen := schedule.Before == 0 && schedule.Percent == 0
		if specLeavesItOpen || suggested.Before(renewal) {
			renewal = suggested
		}
	}

	return dates.Latest(renewal, pki.EarliestRenewal(cert))
}
