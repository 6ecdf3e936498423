// Package certificates keeps each Certificate's Secret filled and current.
//
// A sync reads the Secret and the Issuer (this file), decides whether a new
// certificate is due (decide.go), gets one (issue.go, order.go), and writes the Secret
// once (secret.go).
package certificates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// workers is enough to keep an API server busy, since a sync mostly waits for it.
const workers = 16

// Descriptor describes the certificates controller.
func Descriptor() controllers.Descriptor {
	var ownSecrets bool
	return controllers.Descriptor{
		Name: "certificates",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.BoolVar(&ownSecrets, "enable-certificate-owner-ref", false, "Delete a Secret with its Certificate.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			return objects.Serving(instance, objects.Certificate, rbac.Rule("secrets", "get", "list", "watch", "create", "update", "delete")), nil
		},
		New: func(env controllers.Env) (controllers.Controller, error) { return build(env, ownSecrets), nil },
	}
}

type controller struct {
	objects    *objects.Store
	writersOf  func(ctx context.Context, secret string) []*objects.Object
	issuersOn  func(ctx context.Context, secret string) []*objects.Object
	secrets    *informers.Store[*corev1.Secret]
	directory  *authority.Directory
	clock      clock.PassiveClock
	ownSecrets bool
	keys       *keyGenerator
	restorer   *restorer
}

func build(env controllers.Env, ownSecrets bool) controllers.Controller {
	store := objects.NewStore(env)
	c := &controller{
		objects:    store,
		writersOf:  store.Index("certificateSecret", certificateSecret),
		issuersOn:  store.Index("caSecret", caSecret),
		secrets:    env.Informers.Secrets(),
		directory:  authority.NewDirectory(env, store),
		clock:      env.Clock,
		ownSecrets: ownSecrets,
		keys:       newKeyGenerator(),
		restorer:   &restorer{secrets: env.Informers.Secrets(), last: map[string]lastSeen{}},
	}
	loop := store.Loop(objects.Handler{Kind: objects.Certificate, Sync: c.sync, Gone: c.gone},
		c.secrets.Own().Keys(orderedBy), c.secrets.Own().Keys(restoredFor))
	loop.Workers, loop.Urgent = workers, c.lacksSecret
	// An object of no known kind is never valid, so this loop only says so.
	strays := store.Loop(objects.Handler{Kind: objects.Unknown})
	return controllers.Controller{Loops: []controllers.Loop{loop, strays}}
}

func (c *controller) lacksSecret(ctx context.Context, name string) bool {
	obj := c.objects.Get(ctx, objects.ID{Kind: objects.Certificate, Name: name})
	return obj != nil && obj.Certificate != nil && c.secrets.Own().Get(ctx, obj.Certificate.SecretName) == nil
}

func (c *controller) gone(ctx context.Context, name string) error {
	c.keys.forget(name)
	return cmp.Or(c.dropOrder(ctx, name), c.restorer.forget(ctx, name))
}

func (c *controller) sync(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	secret, err := c.secrets.Get(ctx, obj.Certificate.SecretName)
	if err != nil {
		return err
	}
	if err := c.mayWrite(ctx, obj, secret); err != nil {
		return cmp.Or(c.dropOrder(ctx, obj.ID.Name), err)
	}
	signer, unavailable := c.directory.Signer(ctx, obj.Certificate.IssuerRef.Name)
	s := situation{spec: obj.Certificate, secret: secret, stored: storage.ReadTLS(secret), signer: signer, now: c.clock.Now()}

	storage.WarnOfUnknownRequest(ctx, storage.Requested(secret), report)
	cause := s.due()
	var before *situation
	var restore bool
	if cause != "" && signer != nil {
		before, restore = c.restorer.lost(ctx, obj.ID.Name, s)
	}
	s.wasLost = before != nil
	if !c.wantsOrder(ctx, obj, s, cause != "" && !restore) {
		// An order that cannot be deleted must not hold up the certificate.
		if err := c.dropOrder(ctx, obj.ID.Name); workloop.Transient(ctx, err) {
			return err
		} else if err != nil {
			report.Degraded(workloop.RequestFailed, err.Error())
			controllers.WakeAt(ctx, s.now.Add(time.Minute))
		}
	}
	if restore {
		if err := s.mayReplace(); err != nil {
			return err
		}
		return c.store(ctx, obj, s, before.kept(ctx), "", report)
	}
	if cause == "" {
		c.keys.forget(obj.ID.Name)
		if signer == nil && !s.stored.Recorded {
			// It is not taken over, and so not Ready, until its Issuer can say whose it is.
			return unavailable
		}
		if problem := controllers.AsProblem(unavailable); problem != nil && !errors.As(unavailable, &objects.Waiting{}) {
			report.Degraded(problem.Reason, "the certificate works, but could not be renewed: "+problem.Message)
		} else if problem == nil && unavailable != nil {
			s.describe(ctx, report)
			return unavailable
		}
		return c.store(ctx, obj, s, s.kept(ctx), "", report)
	}
	if unavailable != nil {
		return c.makeDo(ctx, obj, s, report, unavailable)
	}
	issued, err := c.issue(ctx, obj, s)
	if err != nil {
		return c.makeDo(ctx, obj, s, report, err)
	}
	return c.store(ctx, obj, s, issued, cause, report)
}

// makeDo reports why there is no new certificate. The old one stays, is Ready
// if it fits the spec, and goes on receiving its Issuer's roots.
func (c *controller) makeDo(ctx context.Context, obj *objects.Object, s situation, report *objects.Report, why error) error {
	if s.signer != nil && s.stored.Recorded && s.stored.Issuer == s.signer.Name {
		if _, err := c.write(ctx, obj, s, s.kept(ctx), false); err != nil && controllers.AsProblem(err) == nil {
			return err
		}
	}
	if s.unfit() == "" {
		s.describe(ctx, report)
	}
	return why
}

// store writes content, which is new if there is a cause for that, and reports on it.
func (c *controller) store(ctx context.Context, obj *objects.Object, s situation, content storage.TLS, cause string, report *objects.Report) error {
	saved, err := c.write(ctx, obj, s, content, cause != "")
	if saved != nil && cause != "" {
		c.keys.forget(obj.ID.Name)
		metrics.Issued.WithLabelValues(string(obj.ID.Kind), content.Issuer).Inc()
		report.Did(ctx, "Issued", fmt.Sprintf("issued by %s into Secret %s, valid until %s, because %s", content.Issuer, saved.Name, dates.Format(content.Cert.NotAfter), cause))
		if s.now.Before(s.signer.Trust.LeavesMoveAt) {
			report.Warn(ctx, "NewRootNotPropagated", fmt.Sprintf("the certificate could not wait, and comes from the new CA of Issuer %s; clients that have not reloaded their roots will refuse it", content.Issuer))
		}
	}
	if err != nil {
		if saved == nil && controllers.AsProblem(err) == nil && s.unfit() == "" {
			s.describe(ctx, report)
		}
		return err
	}
	s.secret, s.stored = saved, content
	s.describe(ctx, report)
	return c.restorer.observe(ctx, obj, s, report)
}

// describe reports a stored certificate that fits its spec, and sets the timers for it.
func (s situation) describe(ctx context.Context, report *objects.Report) {
	cert, renewal := s.stored.Cert, s.renewalTime()
	if s.now.Before(renewal) {
		controllers.WakeAt(ctx, renewal)
	}
	controllers.WakeAt(ctx, cert.NotAfter)
	report.Dates(cert.NotAfter, renewal)
	report.Ready("Ready", fmt.Sprintf("Secret %s is valid until %s", s.spec.SecretName, dates.Format(cert.NotAfter)))
	if missing := s.spec.MissingUsages(cert); len(missing) > 0 {
		report.Degraded("UsageNotGranted", fmt.Sprintf("Issuer %s left %q out of the certificate; remove that from usages, or use another Issuer",
			s.spec.IssuerRef.Name, strings.Join(missing, ", ")))
	}
	if s.endsWithCA() {
		report.Degraded("EndsWithCA", fmt.Sprintf("the certificate ends with the CA of Issuer %s, at %s, and cannot be renewed beyond that; renew the CA, or ask for a shorter duration", s.signer.Name, dates.Format(s.signer.CA.End)))
	}
}
