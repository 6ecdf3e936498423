// Package identities gives each pod of the namespace a certificate for a key that never leaves it.
//
// It checks that the caller's pod exists (caller.go), takes every name from that pod and the Services (names.go), and signs (sign.go).
// It replaces a pod whose program goes on serving an earlier identity (stale.go, queue.go, evict.go). For alerts, it notes when each
// pod should renew (renewals.go). For certlet status, it says whether pods can get their identities (health.go).
package identities

import (
	"sync/atomic"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// These are the limits of each pod.
const (
	perSecond = 2
	burst     = 20
	atOnce    = 4
)

// Descriptor describes the identities controller.
func Descriptor() builtin.Descriptor {
	o := new(options)
	return builtin.Descriptor{
		Name:     "identities",
		OptIn:    true,
		AddFlags: o.addFlags,
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			grant := listener.Grant(instance, rbac.Rule("pods", "get"), rbac.Rule("services", "list", "watch"))
			grant.Optional = []rbacv1.PolicyRule{rbac.Rule("pods", "list"), rbac.Rule("pods/eviction", "create")}
			return grant, o.check()
		},
		Uses: builtin.Listener,
		Configure: func(settings *issuer.Settings, instance controllers.Instance, clusterDomain string) {
			settings.Pods = o.identities(instance.Namespace, clusterDomain)
		},
		New: func(env builtin.Env) (controllers.Controller, error) { return build(env, o), nil },
	}
}

type controller struct {
	env        builtin.Env
	options    *options
	identities issuer.PodIdentities
	services   pods.Services
	renewals   *renewals
	stuck      *stuckPods
	evictor    *evictor
	// allAllowed means that the health loop has found no pod that is refused. The first refusal after that wakes it through refusals.
	allAllowed atomic.Bool
	refusals   observe.Readers
}

func build(env builtin.Env, o *options) controllers.Controller {
	c := &controller{
		env:        env,
		options:    o,
		identities: o.identities(env.Namespace, env.ClusterDomain),
		services:   pods.NewServices(env.Env),
		renewals:   newRenewals(env.Env),
		stuck:      newStuckPods(env.Clock),
		evictor:    newEvictor(env.Env),
	}
	env.Metrics.IdentityRenewal.Track(c.renewals.series)
	env.Metrics.ServedExpiry.Track(c.stuck.series)

	podOfCaller := func(caller listener.Caller) string { return "Pod " + caller.Namespace + "/" + caller.Pod.Name }
	// Each route has a limit of its own, so that reports cannot hold up a renewal.
	listener.Route[signing.IdentityRequest, signing.Identity]{
		Operation: "identity",
		Path:      signing.IdentityPath,
		Limit:     listener.NewLimit(podOfCaller, perSecond, burst, atOnce),
		Serve:     c.sign,
	}.AddTo(env.Listener)
	listener.Route[signing.StaleReport, signing.StaleAnswer]{
		Operation: "stale",
		Path:      signing.StalePath,
		Limit:     listener.NewLimit(podOfCaller, perSecond, burst, atOnce),
		Serve:     c.handleStale,
	}.AddTo(env.Listener)

	return controllers.Controller{Loops: []controllers.Loop{c.healthLoop()}, Serve: c.followRenewals}
}
