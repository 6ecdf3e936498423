// Package orders takes each ACME order from request to certificate (sync.go, advance.go, authorize.go, decide.go),
// and asks the CA when certificates should be renewed (renewalinfo.go).
package orders

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor describes the orders controller.
func Descriptor() builtin.Descriptor {
	return builtin.Descriptor{
		Name: "orders",
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			return objects.ReaderGrant(instance, rbac.Rule("secrets", "get", "list", "watch", "create", "update")), nil
		},
		Uses: builtin.Issuers,
		New:  build,
	}
}

type controller struct {
	objects *objects.Store
	events  controllers.Recorder
	secrets *storage.Secrets
	// placedAs returns the records of the orders that have this URL.
	placedAs func(ctx context.Context, url string) []*corev1.Secret
	// rateLimited returns the records of the orders at which the CA asked this whole account to wait.
	rateLimited func(ctx context.Context, accountURL string) []*corev1.Secret
	issuers     *acme.Type
	policies    *issuer.Policies
	servers     protocol.Servers
	clock       clock.PassiveClock
	mayWrite    func() error
	// renewalChecks holds when to ask about each certificate again.
	renewalChecks *lru.Cache
	// unfinished holds, by an order's URL, the authorizations of a sync that the CA was too slow or too busy for.
	unfinished *lru.Cache
}

func build(env builtin.Env) (controllers.Controller, error) {
	issuers, isACME := env.Issuers.Type("acme").(*acme.Type)
	if !isACME {
		return controllers.Controller{}, errors.New("this build of certlet has no ACME client")
	}
	c := &controller{
		objects:       env.Objects,
		events:        env.Events,
		secrets:       env.Secrets,
		issuers:       issuers,
		policies:      env.Gate.Policies(),
		servers:       issuers.Servers(),
		clock:         env.Clock,
		mayWrite:      env.MayWrite,
		renewalChecks: lru.New(1 << 16),
		unfinished:    lru.New(1 << 10),
	}

	by := func(index string, value func(*storage.Order) string) func(context.Context, string) []*corev1.Secret {
		return c.secrets.Own().Index(names.Prefix+index, func(secret *corev1.Secret) []string {
			if order := storage.ReadOrder(secret); order != nil && value(order) != "" {
				return []string{value(order)}
			}
			return nil
		})
	}
	c.placedAs = by("orderURL", func(order *storage.Order) string { return order.URL })
	c.rateLimited = by("rateLimitedAccount", func(order *storage.Order) string { return order.Backoff.Account })

	orders := acme.Named(c.secrets.Own(), records.Order)
	certificates := c.secrets.Own().Keys(fromACME)
	return controllers.Controller{Loops: []controllers.Loop{
		{Name: "orders", Sources: []informers.Source{orders}, Sync: c.sync, Workers: workloop.ManyWorkers},
		{Name: "renewal-info", Sources: []informers.Source{certificates}, Sync: c.syncRenewalInfo, Workers: workloop.ManyWorkers},
	}}, nil
}
