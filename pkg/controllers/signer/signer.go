// Package signer lets other namespaces use this namespace's Issuers, as far as a policy lists them. It answers
// their remote Issuers (describe.go, sign.go, revoke.go), remembers what those hold (tenants.go), and deletes the orders
// that they have left (orders.go).
package signer

import (
	"context"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// These are the limits of each tenant.
const (
	perSecond = 50
	burst     = 200
	atOnce    = 32
	// atVault is how many of a tenant's requests may be at Vault at once.
	atVault = 2
	// Revocations are limited apart from other requests, since all tenants share a CRL, and its size is limited.
	revokeBurst    = 50
	revokeInterval = 30 * time.Minute
	// A tenant whose roots keep changing is recorded no more often than this.
	recordBurst    = 50
	recordInterval = time.Minute
)

// Descriptor describes the signer controller.
func Descriptor() builtin.Descriptor {
	return builtin.Descriptor{
		Name:  "signer",
		OptIn: true,
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			// These are for tenants' orders.
			return listener.Grant(instance, rbac.Rule("secrets", "update", "delete")), nil
		},
		Uses: builtin.Listener,
		New:  build,
	}
}

func build(env builtin.Env) (controllers.Controller, error) {
	c := &controller{
		listener:    env.Listener,
		issuers:     env.Issuers,
		gate:        env.Gate,
		namespace:   env.Namespace,
		revocations: quota.NewRates(quota.Rate{Burst: revokeBurst, Interval: revokeInterval}, quota.ManyCallers),
		atVault:     quota.NewSlots(atVault),
		book:        env.Book,
		recordings:  quota.NewRates(quota.Rate{Burst: recordBurst, Interval: recordInterval}, quota.ManyCallers),
		clock:       env.Clock,
	}
	c.addRoutes()
	return controllers.Controller{Loops: []controllers.Loop{orderLoop(env)}}, nil
}

type controller struct {
	listener    *listener.Listener
	issuers     *issuer.Registry
	gate        *issuer.Gate
	namespace   string
	revocations *quota.Rates
	atVault     *quota.Slots
	book        *trust.Book
	recordings  *quota.Rates
	clock       clock.PassiveClock
}

func (c *controller) addRoutes() {
	limit := listener.NewLimit(func(c listener.Caller) string { return "namespace " + c.Namespace }, perSecond, burst, atOnce)
	path := func(operation string) string { return signing.IssuerPath("{issuer}", operation) }
	listener.Route[signing.DescribeRequest, signing.Issuer]{
		Operation: signing.Describe, Path: path(signing.Describe), Limit: limit, Serve: c.describe,
	}.AddTo(c.listener)
	listener.Route[signing.SignRequest, signing.Certificate]{
		Operation: signing.Sign, Path: path(signing.Sign), Limit: limit, Serve: c.sign,
	}.AddTo(c.listener)
	listener.Route[signing.RevokeRequest, struct{}]{
		Operation: signing.Revoke, Path: path(signing.Revoke), Limit: limit, Serve: c.revoke,
	}.AddTo(c.listener)
}

// checkShared returns a Problem unless the named Issuer is shared with a tenant, whether or not it can sign just now.
// Any other namespace learns nothing, not even whether the Issuer exists.
func (c *controller) checkShared(ctx context.Context, name, tenant string) error {
	err := c.gate.CheckListed(ctx, name, tenant)
	if problem := controllers.AsProblem(err); problem != nil {
		if problem.Reason != policy.NotListed {
			klog.FromContext(ctx).Info("An Issuer signs for no one", "issuer", name, "cause", problem.Message)
		}
		return controllers.Problemf(policy.NotListed, "namespace %s has no valid Issuer %.253q with a policy that lists namespace %s; "+
			"check remote.issuer, or ask that team for a rule with namespaces: [%[3]s]", c.namespace, name, tenant)
	}
	if err != nil {
		return err
	}

	if obj, _ := c.issuers.Usable(ctx, name); obj != nil {
		if err := obj.Issuer.CheckShareable(); err != nil {
			return controllers.Problemf("IssuerNotShareable", "Issuer %s cannot sign for other namespaces: %v", name, err)
		}
	}
	return nil
}

// inTurn keeps one tenant from holding all of certlet's few connections to a Vault. config is nil if the spec cannot be read.
func (c *controller) inTurn(ctx context.Context, config *spec.Issuer, tenant string, do func() error) error {
	if config != nil && config.VaultConnection() != nil {
		release := c.atVault.Await(ctx, tenant)
		if release == nil {
			return objects.Waitingf("WaitingForVault", "Vault is slow, and namespace %s has %d requests there already", tenant, atVault)
		}
		defer release()
	}
	return do()
}
