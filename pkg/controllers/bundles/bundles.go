// Package bundles gathers each Bundle's roots (sources.go) and CRLs (crls.go), and writes them to
// its target (target.go). While a source is missing, it goes on from what the target holds (last.go).
package bundles

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor describes the bundles controller.
func Descriptor() builtin.Descriptor {
	return builtin.Descriptor{
		Name: "bundles",
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			return objects.ControllerGrant(instance, objects.Bundle,
				rbac.Rule("configmaps", "get", "create", "update"),
				rbac.Rule("secrets", "get", "list", "watch", "create", "update"),
			), nil
		},
		Uses: builtin.Issuers | builtin.ConfigMaps,
		New:  build,
	}
}

type controller struct {
	objects    *objects.Store
	secrets    *storage.Secrets
	configMaps *storage.ConfigMaps
	issuers    *issuer.Registry
	policies   *issuer.Policies
	book       *trust.Book
	clock      clock.PassiveClock
}

func build(env builtin.Env) (controllers.Controller, error) {
	store := env.Objects
	c := &controller{
		objects:    store,
		secrets:    env.Secrets,
		configMaps: env.ConfigMaps,
		issuers:    env.Issuers,
		policies:   env.Gate.Policies(),
		book:       env.Book,
		clock:      env.Clock,
	}
	return controllers.Controller{Loops: []controllers.Loop{store.Loop(objects.Handler{Kind: objects.Bundle, Sync: c.sync})}}, nil
}

// sync publishes what it can. A source that is missing keeps the Bundle from being Ready, but holds up no other source,
// no CRL, and no withdrawal of a root.
func (c *controller) sync(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	b, err := c.gather(ctx, obj)
	if err != nil {
		return err
	}
	revoked, err := c.gatherCRLs(ctx, obj.Bundle, report)
	if err != nil {
		return err
	}

	incomplete := cmp.Or(b.trouble, revoked.pending)
	if incomplete != nil || revoked.failing {
		last, err := c.lastPublished(ctx, obj)
		if err != nil {
			return err
		}
		if incomplete != nil && !last.exists {
			// No client relies on the target yet, and one that lacks a root would cut connections.
			return incomplete
		}
		if b.trouble != nil {
			b.roots = pki.Canonical(append(b.roots, c.withoutWithdrawn(ctx, obj, last.roots)...))
		}
		revoked.fillIn(last.lists, c.clock.Now())
	}

	stores, err := encodeStores(b.roots, obj.Bundle.Target)
	if err != nil {
		return err
	}
	if stores.refusal != nil {
		last, err := c.lastPublished(ctx, obj)
		if err != nil {
			return err
		}
		stores.keepRefused(last, b.roots)
	}
	data, err := encode(b.roots, revoked.sorted(), stores.files, obj.Bundle.Target)
	if err != nil {
		return err
	}
	wrote, err := c.publish(ctx, obj, data)
	if err != nil {
		return err
	}

	report.Dates(revoked.expiry, revoked.renewal)
	report.CRLExpiry(revoked.expiry)
	if problem := cmp.Or(incomplete, stores.refusal); problem != nil {
		return problem
	}
	b.report(ctx, obj.Bundle.Target, wrote, report)
	return nil
}

// report calls the Bundle Ready, and sets a timer for when its first root expires.
func (b *bundle) report(ctx context.Context, target spec.BundleTarget, wrote bool, report *objects.Report) {
	var firstExpiry time.Time
	for _, root := range b.roots {
		firstExpiry = dates.Earliest(firstExpiry, root.NotAfter)
	}
	controllers.WakeAt(ctx, firstExpiry)

	summary := fmt.Sprintf("roots in %s: %d", target, len(b.roots))
	if len(b.expiredDefaults) > 0 {
		summary += "; default CAs that have expired, and are left out: " + pki.Summary(b.expiredDefaults)
	}
	if wrote {
		report.Event(ctx, "Published", summary)
	}
	report.Ready("Ready", summary)

	unparsed := func(root *x509.Certificate) bool { return pki.ParseError(root) != nil }
	store := target.AdditionalFormats.PKCS12
	if store != nil && slices.ContainsFunc(b.roots, unparsed) {
		b.warnings = slices.Insert(b.warnings, 0, "Java may refuse all of "+store.Key+" over a root that Go cannot parse")
	}
	if len(b.warnings) > 0 {
		report.Degraded("SourceWarning", pki.Summary(b.warnings)+"; remove or replace what is named")
	}
}
