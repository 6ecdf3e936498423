package orders

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/acme"
	"github.com/certlet/certlet/internal/acmestate"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/tlssecret"
	"github.com/certlet/certlet/pkg/controllers"
)

// How often to ask: what the CA says, within the bounds that RFC 9773 suggests.
const (
	usualInterval    = 6 * time.Hour
	shortestInterval = time.Minute
	longestInterval  = 24 * time.Hour
	// outageInterval follows a server error, or no answer.
	outageInterval = 15 * time.Minute
)

func fromACME(secret *corev1.Secret) []string {
	if tlssecret.Signer(secret.Annotations[names.SignerAnnotation]).IsACME() {
		return []string{secret.Name}
	}
	return nil
}

// syncAdvice keeps the CA's renewal window on a certificate's Secret. It writes only when that moves.
func (c *controller) syncAdvice(ctx context.Context, name string) error {
	secret := c.secrets.Own().Get(ctx, name)
	stored, now := tlssecret.Read(secret), c.clock.Now()
	if !stored.Signer.IsACME() || !now.Before(stored.Cert.NotAfter) {
		return nil
	}
	before := acmestate.ReadAdvice(secret, stored.Cert)
	due := before.AskAfter
	if remembered, ok := c.nextAdvice.Get(before.Certificate); ok {
		due = dates.Latest(due, remembered.(time.Time))
	}
	if now.Before(due) {
		controllers.WakeAt(ctx, due)
		return nil
	}
	signer, err := c.directory.Signer(ctx, stored.Issuer)
	if err != nil || signer.ID != stored.Signer {
		return err
	}

	advice, interval := before, usualInterval
	err = c.servers.Talk(ctx, signer.Spec.ACME, nil, "", func(session *acme.Session) error {
		start, end, err := session.Advice(stored.Cert)
		if err == nil {
			advice = acmestate.Advice{Certificate: before.Certificate, Start: start, End: end}
			interval = min(max(cmp.Or(session.RetryAfter, interval), shortestInterval), longestInterval)
		}
		return err
	})
	failure, answered := errors.AsType[*acme.Failure](err)
	if answered && failure.RetryAfter > 0 {
		advice.AskAfter = now.Add(failure.RetryAfter).UTC()
	}
	if err != nil && !errors.Is(err, acme.ErrNoAdvice) && ctx.Err() == nil {
		if !answered || failure.Transient() {
			interval = outageInterval
		}
		klog.FromContext(ctx).Info("The CA did not say when to renew; the certificate keeps its schedule, and certlet will ask again", "secret", name, "cause", err)
	}
	if advice.String() != before.String() {
		next := secret.DeepCopy()
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, names.RenewalInfoAnnotation, advice.String())
		if _, err := c.secrets.Put(ctx, next); err != nil {
			return err
		}
	}
	c.nextAdvice.Add(before.Certificate, now.Add(interval))
	controllers.WakeAt(ctx, now.Add(interval))
	return nil
}
