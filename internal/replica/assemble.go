package replica

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/daemon/watches"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/served"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// DefaultPollPeriod is the Host.PollPeriod of certlet as released.
const DefaultPollPeriod = 30 * time.Second

// Host is what a replica takes from the process that it runs in. With a Host of its own, each of several replicas can
// run in one process.
type Host struct {
	// Clock dates certificates and times their renewal. Time-outs and the Lease go by the real clock.
	Clock   clock.Clock
	Network network.Network
	// Metrics gets the replica's metrics, and MetricsHandler serves them.
	Metrics        prometheus.Registerer
	MetricsHandler http.Handler
	IssuerTypes    issuer.Types
	// PollPeriod is how often a tenant asks its signer for news.
	PollPeriod time.Duration
}

// Assembly is a replica's controllers and all that they share. Nothing in it has been started.
type Assembly struct {
	// Env is that of a controller with no permission outside the namespace.
	Env         builtin.Env
	Watches     *watches.Set
	Events      *daemon.Recorder
	Controllers []controllers.Controller

	// servesCRLs means that this instance keeps the CRLs of its Issuers, and so serves them.
	servesCRLs bool
	// needsAllWatches means that some controller serves from caches that a standby would otherwise close.
	needsAllWatches bool
}

// assembler is the composition root: the one place where the shared parts are built, and handed to the controllers.
type assembler struct {
	Assembly
	plan   *Plan
	host   Host
	server *rest.Config
	fence  daemon.Fence
}

// Assemble builds the controllers of a plan. Their clients reach only the namespace, and write only when the fence allows.
func Assemble(ctx context.Context, plan *Plan, host Host, server *rest.Config, fence daemon.Fence) (*Assembly, error) {
	a := &assembler{plan: plan, host: host, server: server, fence: fence}
	if err := a.buildFrame(); err != nil {
		return nil, err
	}
	if err := a.buildStores(); err != nil {
		return nil, err
	}
	if plan.uses.Has(builtin.ClusterDomain) {
		a.Env.ClusterDomain = clusterdomain.Find(ctx, plan.clusterDomain)
	}
	if plan.uses.Has(builtin.Issuers) {
		a.buildIssuers()
	}
	if plan.uses.Has(builtin.Listener) {
		if err := a.buildListener(); err != nil {
			return nil, err
		}
	}
	for _, planned := range plan.enabled {
		if err := a.buildController(planned); err != nil {
			return nil, fmt.Errorf("%s: %w", planned.Name, err)
		}
	}
	return &a.Assembly, nil
}

// buildFrame builds what every controller gets, whether it is built in or not.
func (a *assembler) buildFrame() error {
	env := &a.Env
	env.Instance = a.plan.Instance
	env.Clock = a.host.Clock
	env.MayWrite = a.fence
	env.Network = a.host.Network
	env.Ambient = a.plan.ambient
	env.Metrics = metrics.New(a.host.Metrics)
	env.Throttle = throttle.New(a.host.Clock)
	env.Served = new(served.Findings)
	if err := a.connect(&env.Env, nil); err != nil {
		return err
	}

	a.Events = daemon.NewRecorder(env.Client.CoreV1().Events(env.Namespace), env.Name)
	env.Events = a.Events

	config, err := a.confinement(nil).Apply(a.server)
	if err != nil {
		return err
	}
	a.Watches = new(watches.Set)
	env.Informers, err = informers.NewFactoryIn(a.Watches, env.Namespace, config)
	return err
}

func (a *assembler) confinement(clusterRules []rbacv1.PolicyRule) daemon.Confinement {
	return daemon.Confinement{Namespace: a.plan.Namespace, ClusterRules: clusterRules, MayWrite: a.fence}
}

// connect gives env clients that reach the namespace and the resources in clusterRules.
func (a *assembler) connect(env *controllers.Env, clusterRules []rbacv1.PolicyRule) error {
	confinement := a.confinement(clusterRules)
	config, err := confinement.Apply(a.server)
	if err != nil {
		return err
	}
	if env.Client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if env.Dynamic, err = dynamic.NewForConfig(config); err != nil {
		return err
	}

	anonymous := rest.AnonymousClientConfig(a.server)
	// client-go drops the transport along with the credentials, but it may be the only way to the server.
	anonymous.Transport = a.server.Transport
	env.Server, err = confinement.Apply(anonymous)
	return err
}

// buildStores builds the access to objects, Secrets, ConfigMaps and ServiceAccounts.
func (a *assembler) buildStores() error {
	env := &a.Env
	// This client is for what any replica may write: see daemon.ForCaller.
	config, err := daemon.Confinement{Namespace: env.Namespace}.Apply(a.server)
	if err != nil {
		return err
	}
	unfenced, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return err
	}

	env.Accounts = storage.Accounts{Allowed: env.IssuerServiceAccounts, Client: unfenced.ServiceAccounts(env.Namespace)}
	if a.plan.uses.Has(builtin.Objects) {
		options := objects.StoreOptions{Throttle: env.Throttle, Metrics: env.Metrics}
		if a.plan.Once != nil {
			options.Schedule = a.plan.Once.Schedule
		}
		env.Objects = objects.NewStore(env.Env, options)
	}
	if a.plan.uses.Has(builtin.Secrets) {
		env.Secrets = storage.NewStore(env.Informers.Secrets(), unfenced.Secrets(env.Namespace), env.Throttle)
	}
	if a.plan.uses.Has(builtin.ConfigMaps) {
		env.ConfigMaps = storage.NewStore(env.Informers.ConfigMaps(), unfenced.ConfigMaps(env.Namespace), env.Throttle)
	}
	return nil
}

func (a *assembler) buildIssuers() {
	env := &a.Env
	settings := issuer.Settings{NoNextRun: a.plan.Once != nil && a.plan.Once.Schedule == nil}
	for _, planned := range a.plan.enabled {
		if planned.Configure != nil {
			planned.Configure(&settings, env.Instance, env.ClusterDomain)
		}
	}
	a.servesCRLs = settings.Reconciles
	env.Book = trust.NewBook(env.Secrets, env.Clock)
	env.Issuers, env.Gate = issuer.New(issuer.Env{
		Settings:      settings,
		Namespace:     env.Namespace,
		ClusterDomain: env.ClusterDomain,
		PollPeriod:    a.host.PollPeriod,
		Ambient:       env.Ambient,
		Objects:       env.Objects,
		Secrets:       env.Secrets,
		Book:          env.Book,
		ConfigMaps:    env.ConfigMaps,
		Accounts:      env.Accounts,
		Clock:         env.Clock,
		Fence:         a.fence,
		Dial:          env.Network.Dial,
		Metrics:       env.Metrics,
		ClientCANames: daemon.ClientCANames(a.server, env.Network.Dial),
	}, a.host.IssuerTypes)
}

func (a *assembler) buildListener() error {
	env := &a.Env
	built, err := listener.New(a.plan.listener, listener.Env{
		Env:           env.Env,
		Objects:       env.Objects,
		Secrets:       env.Secrets,
		Metrics:       env.Metrics,
		Network:       env.Network,
		ClusterDomain: env.ClusterDomain,
		Credentials:   a.server,
	})
	if err != nil {
		return fmt.Errorf("the listener of signer and identities: %w", err)
	}
	env.Listener = built
	a.Controllers = append(a.Controllers, built.Controller())
	a.needsAllWatches = true
	return nil
}

func (a *assembler) buildController(planned plannedController) error {
	env := a.Env
	if rules := planned.grant.ClusterRules; len(rules) > 0 {
		// Only this controller gets clients that reach its cluster-scoped resources.
		if err := a.connect(&env.Env, rules); err != nil {
			return err
		}
	}
	controller, err := planned.New(env)
	if err != nil {
		return err
	}
	a.Controllers = append(a.Controllers, controller)
	if controller.Serve != nil && !planned.ServesFromOwnSecrets {
		a.needsAllWatches = true
	}
	return nil
}
