// Package certificates keeps each Certificate's Secret filled and current.
//
// sync.go has the phases of a sync. It checks that the Secret is this Certificate's (ownership.go, certmanager.go), judges what the
// Secret holds (decide.go), decides whether a new certificate is due (cause.go), gets one through the gate (issue.go, fallback.go),
// writes the Secret once (secret.go), and reports (status.go). guards.go has what a policy forbids a spec to do to a Secret,
// and withdraw.go takes a compromised root out of a Secret that cannot be reissued.
package certificates

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// workers is enough to keep an API server busy, since a sync mostly waits for it.
const workers = 16

// Descriptor describes the certificates controller.
func Descriptor() builtin.Descriptor {
	var ownSecrets bool
	return builtin.Descriptor{
		Name: "certificates",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.BoolVar(&ownSecrets, "enable-certificate-owner-ref", false,
				"Delete a Certificate's Secret when the Certificate is deleted.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			return objects.ControllerGrant(instance, objects.Certificate,
				rbac.Rule("secrets", "get", "list", "watch", "create", "update", "delete")), nil
		},
		Uses: builtin.Issuers,
		New:  func(env builtin.Env) (controllers.Controller, error) { return build(env, ownSecrets), nil },
	}
}

type controller struct {
	objects    *objects.Store
	writersOf  func(ctx context.Context, secret string) []*objects.Object
	issuersOn  func(ctx context.Context, secret string) []*objects.Object
	secrets    *storage.Secrets
	issuers    *issuer.Registry
	gate       *issuer.Gate
	book       *trust.Book
	clock      clock.PassiveClock
	metrics    *metrics.Metrics
	ownSecrets bool
	keys       *keyGenerator
	restorer   *restorer
	failures   *failures

	// sharesAnnotations is --cert-manager-annotations. If a cert-manager is running, it then issues for the same Ingresses.
	sharesAnnotations bool
}

func build(env builtin.Env, ownSecrets bool) controllers.Controller {
	store := env.Objects
	c := &controller{
		objects:           store,
		writersOf:         store.Index("certificateSecret", certificateSecret),
		issuersOn:         store.Index("caSecret", caSecret),
		secrets:           env.Secrets,
		issuers:           env.Issuers,
		gate:              env.Gate,
		book:              env.Book,
		clock:             env.Clock,
		metrics:           env.Metrics,
		ownSecrets:        ownSecrets,
		sharesAnnotations: env.CertManagerAnnotations,
		keys:              newKeyGenerator(),
		failures:          &failures{since: map[string]failure{}},
		restorer:          &restorer{secrets: env.Secrets, last: map[string]lastSeen{}},
	}
	loop := store.Loop(objects.Handler{Kind: objects.Certificate, Sync: c.sync, Gone: c.gone},
		c.secrets.Own().Keys(orderedBy), c.secrets.Own().Keys(restoredFor))
	loop.Workers = workers
	loop.Urgent = c.lacksSecret

	// An object of no known kind is never valid, so this loop only says so.
	strays := store.Loop(objects.Handler{Kind: objects.Unknown})
	return controllers.Controller{Loops: []controllers.Loop{loop, strays, c.orphanLoop()}}
}

func (c *controller) lacksSecret(ctx context.Context, name string) bool {
	obj := c.objects.Get(ctx, objects.ID{Kind: objects.Certificate, Name: name})
	return obj != nil && obj.Certificate != nil && c.secrets.Own().Get(ctx, obj.Certificate.SecretName) == nil
}

// orderedBy returns the Certificate of this namespace that an order's Secret belongs to.
func orderedBy(secret *corev1.Secret) []string {
	if order := storage.ReadOrder(secret); order != nil && order.Owner.Tenant == "" {
		return []string{order.Owner.Certificate}
	}
	return nil
}

// gone forgets a deleted Certificate. It tries to delete both of its records, even if the first deletion fails.
func (c *controller) gone(ctx context.Context, name string) error {
	c.keys.forget(name)
	c.failures.forget(name)
	cancelErr := c.gate.CancelOrder(ctx, name)
	forgetErr := c.restorer.forget(ctx, name)
	return cmp.Or(cancelErr, forgetErr)
}
