package certificates

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// report calls the Certificate Ready if the stored certificate works and fits its spec, and sets the timers for it.
func (s state) report(ctx context.Context, obj *objects.Object, report *objects.Report) {
	if !s.fits() {
		return
	}
	cert := s.stored.Cert
	s.setTimers(ctx)
	if !s.verdict.Works() {
		return
	}
	report.Dates(s.verdict.End, s.renewalTime())
	report.Certificate(issuer.Describe(issuer.ObjectRequester{Object: obj}, s.issuerName, cert))

	message := fmt.Sprintf("Secret %s is valid until %s", s.spec.SecretName, dates.Format(s.verdict.End))
	allowed := s.spec.Request()
	changes := policy.Changes(obj.Certificate.Request(), allowed)
	if allowed.Outlasts(cert) {
		report.Degraded("PolicyExceeded", fmt.Sprintf("the certificate lasts longer than a policy's maxDuration of %s, since its CA chose so; "+
			"set enableDurationFeature or a profile on an ACME Issuer, and run certlet renew %s", allowed.MaxLifetime, obj.ID.Name))
	} else if changes != "" && s.issuer != nil && s.refusal == nil {
		message += "; " + changes
	}
	if s.review.Note != "" {
		message += "; " + s.review.Note
	}
	report.Ready("Ready", message)

	s.reportWarnings(ctx, obj, report)
}

// reportWarnings says what the user should know about a certificate that works. The first warning gives the condition its reason.
func (s state) reportWarnings(ctx context.Context, obj *objects.Object, report *objects.Report) {
	if s.distrust.Leaked(ctx, s.stored.Cert.PublicKey) {
		report.Degraded("KeyLeaked", "certlet revoke has named this key, so the next certificate gets another; "+
			"to replace this one now, run certlet revoke "+obj.ID.Name+" or, if its CA cannot revoke it, certlet renew "+obj.ID.Name)
	}
	if problem := controllers.AsProblem(s.refusal); problem != nil {
		report.Degraded(problem.Reason, "the certificate stays, but will not be renewed: "+problem.Message)
	}
	if s.onFallback() {
		report.Degraded("FallbackInUse", fmt.Sprintf("the certificate is from the fallback Issuer %s, since Issuer %s was failing. "+
			"The next renewal goes back; to do so now: certlet renew %s", s.issuerName, s.spec.IssuerRef.Name, obj.ID.Name))
	}
	for _, warning := range slices.Concat(s.review.Warnings, s.verdict.Warnings()) {
		report.Degraded(warning.Reason, warning.Message)
	}
	report.Degraded("SpecWarning", s.spec.VariableWarning())
	report.Degraded("SpecWarning", strings.Join(s.spec.Unwise(), ". Also, "))
	report.Degraded("LegacyKeystore", s.keystoreWarning())
	report.Degraded("ChainNotPortable", s.stored.Warning())
}

func (s state) setTimers(ctx context.Context) {
	if renewal := s.renewalTime(); s.now.Before(renewal) {
		controllers.WakeAt(ctx, renewal)
	}
	if s.verdict.Flaw == trust.NotYetValid {
		controllers.WakeAt(ctx, s.verdict.Start)
	}
	controllers.WakeAt(ctx, s.verdict.End)
}

// notYetValid returns an error if the stored certificate's validity has not begun.
func (s state) notYetValid() error {
	if s.verdict.Flaw != trust.NotYetValid {
		return nil
	}
	return objects.Waitingf(string(trust.NotYetValid), "the certificate is stored, but %s; if that is long from now, "+
		"correct the clock of the CA of Issuer %s, and run certlet renew", s.verdict.Why, s.issuerName)
}

// explain extends the Problem of a failed reissue if the stored certificate is revoked or untrusted, which its dates do not show.
func (s state) explain(err error, why cause) error {
	problem := controllers.AsProblem(err)
	if problem == nil || why.kind != causeWithdrawn || objects.IsWaiting(err) {
		return err
	}
	return controllers.Problemf(problem.Reason, "%s. Clients refuse what Secret %s holds, since %s",
		strings.TrimSuffix(problem.Message, "."), s.spec.SecretName, why.text)
}
