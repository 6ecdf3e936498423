// Package issuers has each Issuer reconciled by its type, and creates the built-in one when it is first used (this file).
// It also carries out revocations (revocations.go, unsettled.go), deletes the CRLs that nothing needs (spentlists.go), and keeps
// the records of package trust stored (records.go).
package issuers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor describes the issuers controller.
func Descriptor() builtin.Descriptor {
	var propagation time.Duration
	return builtin.Descriptor{
		Name: "issuers",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.DurationVar(&propagation, "ca-propagation", 10*time.Minute,
				"How long to wait between publishing a new CA's root or CRL and reissuing certificates from that CA.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			if propagation < 0 {
				return rbac.Grant{}, errors.New("--ca-propagation cannot be negative")
			}
			return objects.ControllerGrant(instance, objects.Issuer,
				rbac.Rule("configmaps", "create"),
				rbac.Named(rbac.Rule("configmaps", "get", "update"), records.BuiltinBundle),
				rbac.Rule("secrets", "get", "list", "watch", "create", "update", "delete"),
			), nil
		},
		Uses: builtin.Issuers | builtin.ConfigMaps,
		Configure: func(settings *issuer.Settings, _ controllers.Instance, _ string) {
			settings.Reconciles = true
			settings.CAPropagation = propagation
		},
		New: func(env builtin.Env) (controllers.Controller, error) { return build(env, propagation), nil },
	}
}

const builtinSpec = "ca:\n  secretName: " + records.BuiltinCA + "\n"

type controller struct {
	objects  *objects.Store
	usersOf  func(ctx context.Context, issuer string) []*objects.Object
	secrets  *storage.Secrets
	registry *issuer.Registry
	policies *issuer.Policies
	book     *trust.Book
	clock    clock.PassiveClock
	// signedBy returns the Secrets whose certificates came from an Issuer.
	signedBy  func(ctx context.Context, issuer string) []*corev1.Secret
	unsettled *unsettled
}

func build(env builtin.Env, propagation time.Duration) controllers.Controller {
	store := env.Objects
	c := &controller{
		objects:   store,
		usersOf:   store.Index("issuer", (*objects.Object).Issuers),
		secrets:   env.Secrets,
		registry:  env.Issuers,
		policies:  env.Gate.Policies(),
		book:      env.Book,
		clock:     env.Clock,
		signedBy:  storage.IndexByIssuer(env.Secrets),
		unsettled: newUnsettled(env),
	}
	firstUse := store.Keys(func(obj *objects.Object) []string {
		if store.Get(context.Background(), objects.BuiltinIssuer) == nil && slices.Contains(obj.Issuers(), records.BuiltinCA) {
			return []string{records.BuiltinCA}
		}
		return nil
	})
	stored := c.secrets.Own().Keys(issuerOfRecord)
	loop := store.Loop(objects.Handler{Kind: objects.Issuer, Sync: c.sync, Invalid: c.invalid, Gone: c.gone}, firstUse, stored)
	loop.Workers = workloop.ManyWorkers
	loops := []controllers.Loop{loop, c.revocationLoop(env.Events), c.recordLoop(propagation), c.guardLoop(env.Events)}
	return controllers.Controller{Loops: loops}
}

// issuerOfRecord returns the Issuer that one of certlet's Secrets belongs to, so that a record without an Issuer is noticed.
func issuerOfRecord(secret *corev1.Secret) []string {
	if secret.Name == records.BuiltinCA {
		return []string{records.BuiltinCA}
	}
	if records.IssuerState.Matches(secret.Name) {
		return []string{storage.Owners(secret)[names.StateKey].Name}
	}
	return nil
}

func (c *controller) sync(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	c.unsettled.report(ctx, obj, report)
	// The policies are recorded even if the Issuer is not ready.
	notRecorded := c.policies.Report(ctx, obj.Issuer, report)
	notReady := c.registry.Reconcile(ctx, obj, report)
	return cmp.Or(notReady, notRecorded)
}

// invalid keeps the CRLs of an Issuer current, and withdraws its compromised roots, while its spec cannot be read.
func (c *controller) invalid(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	c.unsettled.report(ctx, obj, report)
	return c.registry.Maintain(ctx, obj, report)
}

// gone makes the built-in Issuer once it is wanted, and forgets any other.
func (c *controller) gone(ctx context.Context, name string) error {
	if name == records.BuiltinCA && c.builtinIsWanted(ctx) {
		return c.objects.Create(ctx, objects.BuiltinIssuer, []byte(builtinSpec), nil)
	}
	return c.dropRecord(ctx, name)
}

// builtinIsWanted reports whether the built-in CA exists already, or some object names its Issuer.
func (c *controller) builtinIsWanted(ctx context.Context) bool {
	return c.secrets.Own().Get(ctx, records.BuiltinCA) != nil || len(c.usersOf(ctx, records.BuiltinCA)) > 0
}

// dropRecord deletes the record of an Issuer that does not exist, or sets a timer if the record is still needed.
func (c *controller) dropRecord(ctx context.Context, name string) error {
	record := c.secrets.Own().Get(ctx, storage.StateName(name))
	if record == nil {
		return nil
	}

	wasRestored := record.Annotations[names.RestoredAnnotation] != ""
	until := record.CreationTimestamp.Add(trust.RestoreTime)
	if wasRestored && c.clock.Now().Before(until) {
		controllers.WakeAt(ctx, until)
		return nil
	}

	// What a signer has withdrawn is recorded nowhere else, and still holds for the certificates that are left.
	if c.book.HasHeard(ctx, name) && len(c.signedBy(ctx, name)) > 0 {
		return nil
	}
	// Nor are the replaced roots in the state of an earlier release, and the Issuer may come back.
	if published := rotation.ReadTrust(record); published != nil {
		if next := published.Retire(c.clock.Now()).NextRetirement(); !next.IsZero() {
			controllers.WakeAt(ctx, next)
			return nil
		}
	}
	return c.secrets.Delete(ctx, record)
}
