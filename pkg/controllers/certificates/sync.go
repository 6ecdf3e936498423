package certificates

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// sync reconciles a Certificate. If that fails, it still removes any compromised root from the Secret.
func (c *controller) sync(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	notReady := c.reconcile(ctx, obj, report)
	if notReady == nil || workloop.Transient(ctx, notReady) {
		return notReady
	}
	notWithdrawn := c.withdrawFrom(ctx, c.secrets.Own().Get(ctx, obj.Certificate.SecretName))
	return cmp.Or(notWithdrawn, notReady)
}

// reconcile claims the Secret, judges what it holds, and then does one of three things: it waits for the Issuer, keeps the
// certificate, or reissues it. Each of those writes the Secret at most once, and reports on the result.
func (c *controller) reconcile(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	secret, err := c.claimSecret(ctx, obj)
	if err != nil {
		return err
	}
	found, err := c.read(ctx, obj, secret, report)
	if err != nil {
		return err
	}

	s := c.judge(ctx, obj, issuerOf(obj.Certificate, found.stored), found)
	why := s.reissueCause()
	if !why.due() {
		c.failures.forget(obj.ID.Name)
	}

	mayFallBack := why.due() && s.spec.FallbackIssuerRef != nil
	switch {
	case s.notReady != nil && !mayFallBack:
		return c.awaitIssuer(ctx, obj, s, why, report)
	case !why.due():
		return c.keep(ctx, obj, s, s.current(), report)
	default:
		return c.reissue(ctx, obj, s, why, report)
	}
}

// read returns what a Secret, which may be nil, holds. If it holds a compromised root, read returns the newest good root instead.
func (c *controller) read(ctx context.Context, obj *objects.Object, secret *corev1.Secret, report *objects.Report) (content, error) {
	storage.WarnOfUnknownRequest(ctx, storage.Requested(secret), report)
	found := content{secret: secret, stored: storage.ReadTLS(secret)}
	var err error
	if obj.Certificate.IsCA && found.stored.IsRoot() {
		if found.stored, err = c.issuers.PrepareRoot(ctx, secret.Name, found.stored, report); err != nil {
			return found, err
		}
		if found.stored.Recorded {
			found.stored.Issuer = cmp.Or(found.stored.Issuer, obj.Certificate.IssuerRef.Name)
		}
	}
	found.guarded, err = c.isGuarded(ctx, obj, found)
	return found, err
}

// claimSecret returns the Certificate's Secret, which is nil if it does not exist, or why the Certificate may not write it.
func (c *controller) claimSecret(ctx context.Context, obj *objects.Object) (*corev1.Secret, error) {
	secret, err := c.secrets.Get(ctx, obj.Certificate.SecretName)
	if err != nil {
		return nil, err
	}
	refusal := c.mayWrite(ctx, obj, secret)
	if refusal == nil {
		refusal = c.yieldToCertManager(ctx, obj, secret)
	}
	if refusal == nil {
		return secret, nil
	}
	// The result of an order would have nowhere to go.
	if err := c.gate.CancelOrder(ctx, obj.ID.Name); err != nil {
		return nil, err
	}
	return nil, refusal
}

// awaitIssuer keeps the stored certificate while the Issuer cannot sign.
func (c *controller) awaitIssuer(ctx context.Context, obj *objects.Object, s state, why cause, report *objects.Report) error {
	if !c.hasOrderWith(ctx, obj, s.issuerName) {
		if err := c.cancelOrder(ctx, obj, report); err != nil {
			return err
		}
	}

	if !why.due() && !s.stored.Recorded {
		// certlet does not take over a certificate, or call it Ready, until the Issuer can say whether it signed it.
		return s.notReady
	}
	problem := controllers.AsProblem(s.notReady)
	if why.due() || problem == nil {
		s.report(ctx, obj, report)
		if err := c.refreshRoots(ctx, obj, s); err != nil {
			return err
		}
		return s.explain(s.notReady, why)
	}
	if !objects.IsWaiting(s.notReady) {
		report.Degraded(problem.Reason, "the certificate works, but could not be renewed: "+problem.Message)
	}
	return c.save(ctx, obj, s, s.current(), cause{}, report)
}

// hasOrderWith reports whether the Certificate has an order with an Issuer that exists.
// That order is worth keeping, since an Issuer that is not ready may be ready again in a moment.
func (c *controller) hasOrderWith(ctx context.Context, obj *objects.Object, issuerName string) bool {
	order := storage.ReadOrder(c.secrets.Own().Get(ctx, storage.OwnCertificate(obj.ID.Name).SecretName()))
	if order == nil || order.Request.Issuer != issuerName {
		return false
	}
	return c.objects.Get(ctx, objects.ID{Kind: objects.Issuer, Name: issuerName}) != nil
}

// keep stores a certificate that is not new, and cancels any order for another. It tries both, even if the first fails.
func (c *controller) keep(ctx context.Context, obj *objects.Object, s state, content storage.TLS, report *objects.Report) error {
	cancelErr := c.cancelOrder(ctx, obj, report)
	saveErr := c.save(ctx, obj, s, content, cause{}, report)
	return cmp.Or(cancelErr, saveErr)
}

// reissue replaces the certificate. It asks an Issuer only if the restorer has no usable certificate to put back.
func (c *controller) reissue(ctx context.Context, obj *objects.Object, s state, why cause, report *objects.Report) error {
	unsaved := c.restorer.unsaved(ctx, obj.ID.Name, s)
	if unsaved != nil && s.mayReplace() == nil {
		return c.save(ctx, obj, s, unsaved.current(), why, report)
	}

	beforeLoss, restore := c.restorer.lost(ctx, obj.ID.Name, s)
	s.lost = beforeLoss != nil
	if restore && s.mayReplace() == nil {
		return c.keep(ctx, obj, s, beforeLoss.current(), report)
	}

	issued, from, issueErr := c.issueOrFallBack(ctx, obj, s, why)
	if issueErr != nil {
		s.report(ctx, obj, report)
		if err := c.refreshRoots(ctx, obj, s); err != nil {
			return err
		}
		if err := c.putPlaceholder(ctx, obj, from, report); err != nil {
			return err
		}
		return s.explain(issueErr, why)
	}
	for _, warning := range issued.Warnings {
		report.Warn(ctx, warning.Reason, warning.Message)
	}
	return c.save(ctx, obj, from, issued.TLS, why, report)
}

// refreshRoots gives a certificate that could not be replaced its Issuer's current chain and roots.
// It drops a Problem, which would hide the reason why there is no new certificate.
func (c *controller) refreshRoots(ctx context.Context, obj *objects.Object, s state) error {
	if !s.stored.Recorded || s.stored.Issuer != s.issuerName {
		return nil
	}
	_, err := c.write(ctx, obj, s, s.current(), cause{})
	if controllers.AsProblem(err) != nil {
		return nil
	}
	return err
}

// cancelOrder deletes the Certificate's order. If that is refused, it warns and tries again later, so that the certificate is not held up.
func (c *controller) cancelOrder(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	err := c.gate.CancelOrder(ctx, obj.ID.Name)
	if err == nil || workloop.Transient(ctx, err) {
		return err
	}
	report.Degraded(workloop.RequestFailed, err.Error())
	controllers.WakeAt(ctx, c.clock.Now().Add(time.Minute))
	return nil
}

// save writes content to the Secret, and reports on it. The cause is the zero value unless the certificate is new.
func (c *controller) save(ctx context.Context, obj *objects.Object, s state, content storage.TLS, why cause, report *objects.Report) error {
	saved, writeErr := c.write(ctx, obj, s, content, why)
	if saved == nil {
		// The Secret is as it was, and may well work.
		if controllers.AsProblem(writeErr) == nil || controllers.HasReason(writeErr, throttle.WriteConflict) {
			s.report(ctx, obj, report)
		}
		return writeErr
	}

	c.keys.forget(obj.ID.Name)
	if why.due() {
		c.announce(ctx, obj, content, why, report)
	}

	if saved != s.secret {
		content.Annotations = saved.Annotations
		s = s.with(ctx, saved, content)
	}
	if writeErr == nil {
		s.report(ctx, obj, report)
	} else {
		// Without its keystore or template the Certificate is not Ready, but it is still renewed.
		s.setTimers(ctx)
	}

	if err := c.restorer.observe(ctx, obj, s, report); err != nil {
		return err
	}
	return cmp.Or(writeErr, s.notYetValid())
}

// announce counts a new certificate, and writes its Event.
func (c *controller) announce(ctx context.Context, obj *objects.Object, content storage.TLS, why cause, report *objects.Report) {
	c.metrics.Issued.WithLabelValues(string(obj.ID.Kind), content.Issuer).Inc()
	facts := issuer.Describe(issuer.ObjectRequester{Object: obj}, content.Issuer, content.Cert)
	report.Event(ctx, "Issued", fmt.Sprintf("issued by %s into Secret %s, valid until %s, because %s; %s",
		content.Issuer, obj.Certificate.SecretName, dates.Format(content.Cert.NotAfter), why.text, facts))
}
