package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/featuregate"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/confine"
	"github.com/certlet/certlet/internal/events"
	"github.com/certlet/certlet/internal/httpserver"
	"github.com/certlet/certlet/internal/leader"
	"github.com/certlet/certlet/internal/workloop"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// daemon is the wired-up process.
type daemon struct {
	clock       clock.WithTicker
	election    *leader.Election
	factory     *informers.Factory
	events      *events.Recorder
	instance    controllers.Instance
	controllers []controllers.Controller
	loops       []*workloop.Runner
	// unready is why this replica is not ready, or nil.
	unready atomic.Pointer[error]
}

func runDaemon(ctx context.Context, o *options, clock clock.WithTicker) error {
	if os.Getenv("GOGC") == "" {
		// The heap is small, so collecting it more often costs little and saves much of it.
		debug.SetGCPercent(40)
	}
	gates := featuregate.NewFeatureGate()
	if err := logsapi.AddFeatureGates(gates); err != nil {
		return err
	}
	if err := logsapi.ValidateAndApply(o.logging, gates); err != nil {
		return err
	}
	server, err := o.asDaemon()
	if err != nil {
		return err
	}
	p, err := o.plan()
	if err != nil {
		return err
	}
	klog.InfoS("Starting certlet", "version", release(), "namespace", p.Namespace, "controllers", p.Controllers)
	if err := awaitRights(ctx, o, p, server); err != nil || ctx.Err() != nil {
		return err
	}
	d, err := newDaemon(o, p, server, clock)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.httpAddress)
	if err != nil {
		return fmt.Errorf("--http-address: %w", err)
	}
	klog.InfoS("Serving metrics and health checks", "address", listener.Addr().String())
	return d.run(ctx, listener)
}

func newDaemon(o *options, p *plan, server *rest.Config, clock clock.WithTicker) (*daemon, error) {
	confined, err := confine.Policy{Namespace: p.Namespace}.Apply(server)
	if err != nil {
		return nil, err
	}
	d := &daemon{clock: clock, instance: p.Instance}
	d.unready.Store(new(errors.New("the caches are still filling")))
	if d.election, err = leader.New(o.election, confined, p.Controllers); err != nil {
		return nil, err
	}
	shared, err := d.connect(p.Instance, server, nil)
	if err != nil {
		return nil, err
	}
	if d.factory, err = informers.NewFactory(p.Namespace, shared.config); err != nil {
		return nil, err
	}
	d.events = events.NewRecorder(shared.Client.CoreV1().Events(p.Namespace), p.Name)

	for i, descriptor := range p.enabled {
		own := shared
		if rules := p.grants[i].ClusterRules; len(rules) > 0 {
			if own, err = d.connect(p.Instance, server, rules); err != nil {
				return nil, err
			}
		}
		own.Informers, own.Events, own.Clock = d.factory, d.events, clock
		controller, err := descriptor.New(own.Env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", descriptor.Name, err)
		}
		d.controllers = append(d.controllers, controller)
	}
	return d, nil
}

type clients struct {
	controllers.Env
	config *rest.Config
}

// connect returns clients that reach the namespace and these cluster resources, and write only as leader.
func (d *daemon) connect(instance controllers.Instance, server *rest.Config, clusterRules []rbacv1.PolicyRule) (c clients, err error) {
	policy := confine.Policy{Namespace: instance.Namespace, ClusterRules: clusterRules, MayWrite: d.election.MayWrite}
	c.Instance, c.MayWrite = instance, policy.MayWrite
	if c.config, err = policy.Apply(server); err != nil {
		return c, err
	}
	if c.Server, err = policy.Apply(rest.AnonymousClientConfig(server)); err != nil {
		return c, err
	}
	if c.Client, err = kubernetes.NewForConfig(c.config); err != nil {
		return c, err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.config)
	return c, err
}

// run does what every replica does, until ctx ends or a part fails.
func (d *daemon) run(ctx context.Context, listener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return httpserver.Serve(ctx, listener, d.routes()) })
	group.Go(func() error {
		d.factory.Run(ctx)
		return nil
	})
	// Standbys fill their caches too, so that a takeover starts warm.
	if d.factory.WaitForSync(ctx) {
		options := workloop.Options{Clock: d.clock, Events: d.events, Instance: events.AboutInstance(d.instance)}
		for _, c := range d.controllers {
			if c.Serve != nil {
				group.Go(func() error { return c.Serve(ctx) })
			}
			for _, loop := range c.Loops {
				d.loops = append(d.loops, workloop.New(ctx, loop, options))
			}
		}
		d.unready.Store(nil)
		group.Go(func() error { return d.monitorCaches(ctx) })
		group.Go(func() error { return d.campaign(ctx) })
	}
	return group.Wait()
}
