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

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/controllers/signer"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/standby"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/all"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/controllers/issuers"
	"github.com/certlet/certlet/pkg/informers"
)

// replica is the wired-up process.
type replica struct {
	clock    clock.WithTicker
	election *daemon.Election
	factory  *informers.Factory
	watches  standby.Switch
	events   *daemon.Recorder
	instance controllers.Instance
	// env is that of a controller with no permission outside the namespace.
	env         controllers.Env
	controllers []controllers.Controller
	// issuers is nil unless the issuers controller runs.
	issuers *issuer.Registry
	loops   []*workloop.Runner
	// unready is why this replica is not ready, or nil.
	unready atomic.Pointer[error]
}

func runDaemon(ctx context.Context, o *options, clock clock.WithTicker) error {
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
	o.ambient.Apply()
	tuneCollector(o.runsBuiltin(p, signer.Name))
	klog.InfoS("Starting certlet", "version", release(), "namespace", p.Namespace, "controllers", p.Controllers)
	if err := awaitPermissions(ctx, o, p, server); ctx.Err() != nil && o.once.enabled {
		return errInterrupted
	} else if err != nil || ctx.Err() != nil {
		return err
	}
	o.prepareSigning(p, server)
	r, err := newReplica(o, p, server, clock)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.httpAddress)
	if err != nil {
		return fmt.Errorf("--http-address: %w", err)
	}
	klog.InfoS("Serving metrics and health checks", "address", listener.Addr().String())
	if o.once.enabled {
		return newOnce(r, o).run(ctx, listener, os.Stdout)
	}
	return r.run(ctx, listener)
}

// tuneCollector trades processor time for memory, unless the user has.
func tuneCollector(signs bool) {
	switch {
	case os.Getenv("GOGC") != "":
	case signs:
		// Requests leave much garbage beside a small heap. At 40, collecting it takes a third of the time.
		debug.SetGCPercent(200)
	default:
		// The heap is small, so collecting it more often costs little and saves much of it.
		debug.SetGCPercent(40)
	}
}

func newReplica(o *options, p *plan, server *rest.Config, clock clock.WithTicker) (*replica, error) {
	confined, err := daemon.Confinement{Namespace: p.Namespace}.Apply(server)
	if err != nil {
		return nil, err
	}
	r := &replica{clock: clock, instance: p.Instance}
	r.unready.Store(new(errors.New("the caches are still filling")))
	if r.election, err = daemon.NewElection(o.election, confined, p.Controllers); err != nil {
		return nil, err
	}
	shared, err := r.connect(p.Instance, server, nil)
	if err != nil {
		return nil, err
	}
	if r.factory, err = informers.NewFactory(p.Namespace, shared.config); err != nil {
		return nil, err
	}
	r.events = daemon.NewRecorder(shared.Client.CoreV1().Events(p.Namespace), p.Name)
	r.env = shared.Env
	r.env.Informers, r.env.Events, r.env.Clock = r.factory, r.events, clock

	for i, descriptor := range p.enabled {
		own := shared
		if rules := p.grants[i].ClusterRules; len(rules) > 0 {
			if own, err = r.connect(p.Instance, server, rules); err != nil {
				return nil, err
			}
		}
		own.Informers, own.Events, own.Clock = r.factory, r.events, clock
		controller, err := descriptor.New(own.Env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", descriptor.Name, err)
		}
		r.controllers = append(r.controllers, controller)
		if descriptor.Name == issuers.Descriptor().Name {
			r.issuers = all.NewRegistry(issuer.Env{Env: own.Env, Objects: objects.NewStore(own.Env)})
		}
	}
	if r.election.Poll = o.pollLease; r.canPause(p) {
		r.election.OnStandby = r.watches.Pause
	}
	return r, nil
}

type clients struct {
	controllers.Env
	config *rest.Config
}

// connect returns clients that reach the namespace and these cluster resources, and write only as leader.
func (r *replica) connect(instance controllers.Instance, server *rest.Config, clusterRules []rbacv1.PolicyRule) (c clients, err error) {
	confinement := daemon.Confinement{Namespace: instance.Namespace, ClusterRules: clusterRules, MayWrite: r.election.MayWrite}
	c.Instance, c.MayWrite = instance, confinement.MayWrite
	if c.config, err = confinement.Apply(server); err != nil {
		return c, err
	}
	if c.Server, err = confinement.Apply(rest.AnonymousClientConfig(server)); err != nil {
		return c, err
	}
	if c.Client, err = kubernetes.NewForConfig(c.config); err != nil {
		return c, err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.config)
	return c, err
}

// run does what every replica does, until ctx ends or a part fails.
func (r *replica) run(ctx context.Context, listener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return daemon.Serve(ctx, listener, r.routes()) })
	group.Go(func() error {
		r.factory.Run(standby.NewContext(ctx, &r.watches))
		return nil
	})
	// Standbys fill their caches too, so that a takeover starts warm.
	if r.factory.WaitForSync(ctx) {
		options := workloop.Options{Clock: r.clock, Events: r.events, Instance: daemon.AboutInstance(r.instance)}
		for _, c := range r.controllers {
			if c.Serve != nil {
				group.Go(func() error { return c.Serve(ctx) })
			}
			for _, loop := range c.Loops {
				r.loops = append(r.loops, workloop.New(ctx, loop, options))
			}
		}
		r.unready.Store(nil)
		group.Go(func() error { return r.monitorCaches(ctx) })
		group.Go(func() error { return r.campaign(ctx) })
	}
	return group.Wait()
}
