package issuers

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// A revocation that has failed is tried again after a pause that grows between these two.
const (
	retryRevocation   = 15 * time.Second
	slowestRevocation = time.Minute
)

// hasCertificate is the name of an index, and its one key.
const hasCertificate = names.Prefix + "hasCertificate"

// revocationLoop carries out what certlet revoke asks for, and deletes the lists of CAs that are long gone.
func (c *controller) revocationLoop(events controllers.Recorder) controllers.Loop {
	withCertificates := c.secrets.Own().Index(hasCertificate, func(secret *corev1.Secret) []string {
		if secret.Annotations[names.FingerprintAnnotation] == "" {
			return nil
		}
		return []string{hasCertificate}
	})
	r := &revoker{controller: c, events: events, withCertificates: withCertificates}
	stored := c.secrets.Own().Keys(func(secret *corev1.Secret) []string {
		if records.Revocation.Matches(secret.Name) || records.CRL.Matches(secret.Name) {
			return []string{secret.Name}
		}
		return nil
	})
	return controllers.Loop{Name: "revocations", Sources: []informers.Source{stored}, Sync: r.sync}
}

type revoker struct {
	*controller
	events           controllers.Recorder
	withCertificates func(ctx context.Context, key string) []*corev1.Secret
}

func (r *revoker) sync(ctx context.Context, name string) error {
	secret := r.secrets.Own().Get(ctx, name)
	request := storage.ReadRevocationRequest(secret)
	if request == nil {
		return r.dropSpentList(ctx, secret)
	}
	if request.Problem == nil {
		return r.revoke(ctx, secret, request)
	}

	// An earlier try has failed.
	now := r.clock.Now()
	var expiry time.Time
	if cert := request.Certificate.Certificate; cert != nil {
		expiry = cert.NotAfter
	}
	switch {
	case !expiry.IsZero() && !now.Before(expiry):
		return r.secrets.Delete(ctx, secret)
	case request.RetryAt.IsZero() || now.Before(request.RetryAt):
		controllers.WakeAt(ctx, dates.Earliest(request.RetryAt, expiry))
		workloop.GiveUp(ctx)
		return nil
	}
	return r.revoke(ctx, secret, request)
}

// revoke asks the Issuer to revoke the certificate. Then it deletes the request, or stores in it why that failed.
func (r *revoker) revoke(ctx context.Context, secret *corev1.Secret, request *storage.RevocationRequest) error {
	subject := controllers.Ref("v1", "Secret", secret)
	if obj := r.objects.Get(ctx, objects.ID{Kind: objects.Issuer, Name: request.Issuer}); obj != nil {
		subject = obj.Ref()
	}
	workloop.SetSubject(ctx, subject)

	serial := pki.SerialText(request.SerialNumber())
	// What the Issuer reads is not observed, so that only the timer brings the next try.
	revokeErr := r.ask(observe.Ignore(ctx), request)
	if workloop.Transient(ctx, revokeErr) {
		return revokeErr
	}
	if revokeErr != nil {
		problem := workloop.Explain(revokeErr)
		if request.Problem != nil && request.Problem.Reason == problem.Reason {
			controllers.WakeAt(ctx, retry.NextPoll(request.RetryAt, r.clock.Now(), retryRevocation, slowestRevocation))
			workloop.GiveUp(ctx)
			return nil
		}
		r.events.Warning(ctx, subject, problem.Reason, fmt.Sprintf("serial %s is not revoked: %s", serial, problem.Message))
		return r.saveFailure(ctx, secret, request, problem)
	}

	if err := r.secrets.Delete(ctx, secret); err != nil {
		return err
	}
	message := "revoked serial " + serial
	if cert := request.Certificate.Certificate; cert != nil {
		message += ", SHA-256 " + pki.Fingerprint(cert)
	}
	r.events.Normal(ctx, subject, "Revoked", message)
	return nil
}

// ask passes a request to its Issuer.
func (r *revoker) ask(ctx context.Context, request *storage.RevocationRequest) error {
	cert := request.Certificate.Certificate
	if cert == nil {
		return r.registry.RevokeSerial(ctx, request.Issuer, request.Serial, request.Reason)
	}
	revocation := issuer.Revocation{Certificate: cert, Reason: request.Reason, Authority: daemon.AsLeader}
	if request.Problem == nil {
		revocation.KeyValidUntil = r.lastExpiryOfKey(ctx, cert)
	}
	return r.registry.Revoke(ctx, request.Issuer, revocation)
}

// saveFailure stores in the request why it failed and, unless the Issuer has refused for good, when to try again.
func (r *revoker) saveFailure(
	ctx context.Context, secret *corev1.Secret, request *storage.RevocationRequest, problem *controllers.Problem,
) error {
	request.Problem = problem
	request.RetryAt = time.Time{}
	if problem.Reason != issuer.CannotRevoke {
		request.RetryAt = r.clock.Now().Add(retryRevocation).UTC()
	}

	next, err := request.Secret(secret)
	if err != nil {
		return err
	}
	_, err = r.secrets.Put(ctx, next)
	return err
}

// lastExpiryOfKey returns when the last stored certificate for the key of cert expires, or the zero time if there is none.
func (r *revoker) lastExpiryOfKey(ctx context.Context, cert *x509.Certificate) time.Time {
	var last time.Time
	for _, secret := range r.withCertificates(observe.Ignore(ctx), hasCertificate) {
		// Looking for the key's bytes is much faster than parsing every certificate.
		block, _ := pem.Decode(secret.Data[corev1.TLSCertKey])
		if block == nil || !bytes.Contains(block.Bytes, cert.RawSubjectPublicKeyInfo) {
			continue
		}
		if other, err := x509.ParseCertificate(block.Bytes); err == nil {
			last = dates.Latest(last, other.NotAfter)
		}
	}
	return last
}
