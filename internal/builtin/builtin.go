// Package builtin is the frame as certlet's own controllers see it. They get all that an outside controller gets, and
// also the parts that a replica builds once and shares among them, such as the object store and the gate.
package builtin

import (
	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/ambient"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/served"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor is a controllers.Descriptor for a controller that can use the shared parts.
type Descriptor struct {
	// Name, OptIn, AddFlags and Needs are as in controllers.Descriptor.
	Name     string
	OptIn    bool
	AddFlags func(*pflag.FlagSet)
	Needs    func(controllers.Instance) (rbac.Grant, error)

	// Uses names the parts that New takes from its Env. Needs must include their permissions.
	Uses Part
	// Configure, if set, tells the issuer layer what this controller and its flags mean for it. It is called after Needs,
	// and before the layer is built. The cluster's domain is empty unless some controller uses it.
	Configure func(settings *issuer.Settings, instance controllers.Instance, clusterDomain string)
	// ServesFromOwnSecrets promises that the controller's Serve reads only certlet's objects and its own Secrets.
	// A standby can then close its other watches.
	ServesFromOwnSecrets bool
	// New builds the controller. It may ask for more caches, and must start nothing.
	New func(Env) (controllers.Controller, error)
}

// FromOutside returns the Descriptor of an outside controller, which uses none of the shared parts.
func FromOutside(d controllers.Descriptor) Descriptor {
	return Descriptor{
		Name: d.Name, OptIn: d.OptIn, AddFlags: d.AddFlags, Needs: d.Needs,
		New: func(env Env) (controllers.Controller, error) { return d.New(env.Env) },
	}
}

// Part is a set of shared parts. Most of them open watches, which the Role may not allow, so a replica builds only those
// that one of its controllers uses.
type Part uint

const (
	// Objects is Parts.Objects. It needs objects.ReaderGrant.
	Objects Part = 1 << iota
	// Secrets is Parts.Secrets. It needs list and watch on secrets.
	Secrets
	// ConfigMaps is Parts.ConfigMaps. It needs list and watch on configmaps.
	ConfigMaps
	// ClusterDomain is Parts.ClusterDomain.
	ClusterDomain
	issuerLayer
	signingListener

	// Issuers is Parts.Book, Parts.Issuers and Parts.Gate. It needs objects.ReaderGrant, and get, list and watch on secrets.
	Issuers = issuerLayer | Objects | Secrets | ClusterDomain
	// Listener is Parts.Listener. It needs listener.Grant.
	Listener = signingListener | Issuers
)

// Has reports whether p includes all of other.
func (p Part) Has(other Part) bool { return p&other == other }

// Env is what a built-in controller is built from.
type Env struct {
	controllers.Env
	Parts
}

// Parts are what the controllers of a replica share.
type Parts struct {
	// These are always set.
	Throttle *throttle.Throttle
	Metrics  *metrics.Metrics
	Network  network.Network
	Accounts storage.Accounts
	Ambient  ambient.Options
	Served   *served.Findings

	// Each of these is set only if some controller names it in Descriptor.Uses.
	Objects       *objects.Store
	Secrets       *storage.Secrets
	ConfigMaps    *storage.ConfigMaps
	ClusterDomain string
	Book          *trust.Book
	Issuers       *issuer.Registry
	Gate          *issuer.Gate
	Listener      *listener.Listener
}
