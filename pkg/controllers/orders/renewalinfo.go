package orders

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// certlet asks as often as the CA says, within the bounds that RFC 9773 suggests.
const (
	usualInterval    = 6 * time.Hour
	shortestInterval = time.Minute
	longestInterval  = 24 * time.Hour
	// outageInterval follows a server error, or no answer.
	outageInterval = 15 * time.Minute
)

// renewalCheck is what is remembered of the last request about a certificate.
type renewalCheck struct {
	next   time.Time
	outage bool
}

func fromACME(secret *corev1.Secret) []string {
	if storage.Signer(secret.Annotations[names.SignerAnnotation]).IsACME() {
		return []string{secret.Name}
	}
	return nil
}

// syncRenewalInfo keeps the CA's renewal window on a certificate's Secret. It writes only when the window changes.
func (c *controller) syncRenewalInfo(ctx context.Context, name string) error {
	secret := c.secrets.Own().Get(ctx, name)
	stored := storage.ReadTLS(secret)
	now := c.clock.Now()
	if !stored.Signer.IsACME() || !now.Before(stored.Cert.NotAfter) {
		return nil
	}

	before := acme.ReadRenewalInfo(secret.Annotations, stored.Cert)
	remembered, _ := c.renewalChecks.Get(before.Certificate)
	last, _ := remembered.(renewalCheck)
	if due := dates.Latest(before.AskAfter, last.next); now.Before(due) {
		controllers.WakeAt(ctx, due)
		return nil
	}

	account, err := c.issuers.Account(ctx, stored.Issuer)
	if err != nil {
		return err
	}
	if account == nil || storage.ByACME(account.Server) != stored.Signer {
		return nil
	}

	info, retryAfter, err := c.askForWindow(ctx, account, stored.Cert)
	check := renewalCheck{next: now.Add(usualInterval)}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		interval := cmp.Or(retryAfter, usualInterval)
		check.next = now.Add(min(max(interval, shortestInterval), longestInterval))
	case errors.Is(err, protocol.ErrNoRenewalInfo):
		info = before
	default:
		info, check = afterRenewalError(before, err, now)
		klog.FromContext(ctx).Info("No renewal information", "secret", name, "cause", err)
		if check.outage && !last.outage {
			c.events.Warning(ctx, controllers.Ref("v1", "Secret", secret), "RenewalInfoUnavailable",
				"the CA did not say when to renew; the certificate keeps its schedule, and certlet will ask again: "+err.Error())
		}
	}

	if info.String() != before.String() {
		if err := c.saveRenewalInfo(ctx, secret, info); err != nil {
			return err
		}
	}
	c.renewalChecks.Add(before.Certificate, check)
	controllers.WakeAt(ctx, check.next)
	return nil
}

// askForWindow returns the CA's renewal window for cert, and how soon the CA wants to be asked again, which may be zero.
func (c *controller) askForWindow(
	ctx context.Context, account *acme.Account, cert *x509.Certificate,
) (acme.RenewalInfo, time.Duration, error) {
	// The request is not signed, so the session needs no key.
	session, err := c.servers.Open(ctx, account.Config, nil, "")
	if err != nil {
		return acme.RenewalInfo{}, 0, err
	}
	defer session.Close()

	start, end, err := session.RenewalWindow(ctx, cert)
	if err != nil {
		return acme.RenewalInfo{}, 0, err
	}
	return acme.RenewalInfo{Certificate: protocol.CertificateID(cert), Start: start, End: end}, session.RetryAfter(), nil
}

// afterRenewalError returns what to store and what to remember when the CA has given no window. The last window stays.
func afterRenewalError(info acme.RenewalInfo, err error, now time.Time) (acme.RenewalInfo, renewalCheck) {
	failure, answered := errors.AsType[*protocol.Failure](err)
	if answered && failure.RetryAfter > 0 {
		info.AskAfter = now.Add(failure.RetryAfter).UTC()
	}
	if !answered || failure.Transient() {
		return info, renewalCheck{next: now.Add(outageInterval), outage: true}
	}
	return info, renewalCheck{next: now.Add(usualInterval)}
}

func (c *controller) saveRenewalInfo(ctx context.Context, secret *corev1.Secret, info acme.RenewalInfo) error {
	next := secret.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, names.RenewalInfoAnnotation, info.String())
	issuer := objects.ID{Kind: objects.Issuer, Name: secret.Annotations[names.IssuerNameAnnotation]}
	_, err := c.secrets.Save(ctx, issuer, secret, next)
	return err
}
