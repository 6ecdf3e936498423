package certificates

import (
	"context"
	"fmt"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/pkg/controllers"
)

// report calls the Certificate Ready if the stored certificate fits its spec, and sets the timers for it.
func (s state) report(ctx context.Context, obj *objects.Object, report *objects.Report) {
	if s.mismatch() != "" {
		return
	}
	cert := s.stored.Cert
	s.setTimers(ctx)
	report.Dates(cert.NotAfter, s.renewalTime())
	report.Certificate(issuer.Describe(obj, s.spec.IssuerRef.Name, cert))
	report.Ready("Ready", fmt.Sprintf("Secret %s is valid until %s", s.spec.SecretName, dates.Format(cert.NotAfter)))
	for _, warning := range s.review.Warnings {
		report.Degraded(warning.Reason, warning.Message)
	}
	report.Degraded("LegacyKeystore", s.spec.Warning())
	report.Degraded("ChainNotPortable", s.stored.Warning())
}

func (s state) setTimers(ctx context.Context) {
	if renewal := s.renewalTime(); s.now.Before(renewal) {
		controllers.WakeAt(ctx, renewal)
	}
	controllers.WakeAt(ctx, s.stored.Cert.NotAfter)
}
