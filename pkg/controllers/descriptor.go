// Package controllers is the frame that every controller plugs into. It says how a controller
// and its loops are described, and how they report outcomes.
package controllers

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor is all that certlet needs to know about a controller.
type Descriptor struct {
	// Name is how --controllers refers to it.
	Name string
	// OptIn leaves it out of "*".
	OptIn bool
	// AddFlags declares its flags. It may be nil.
	AddFlags func(*pflag.FlagSet)
	// Needs returns its permissions, or what is wrong with its flags. It works offline,
	// and is called before New, which may rely on the flags as it has parsed them.
	Needs func(Instance) (rbac.Grant, error)
	// New builds the controller. It asks the factory for caches, and starts nothing.
	New func(Env) (Controller, error)
}

// Controller is a built controller.
type Controller struct {
	// Loops run on the leader.
	Loops []Loop
	// Serve, if set, runs on every replica once the caches are filled, until ctx ends.
	Serve func(ctx context.Context) error
}

// Instance is one installation of certlet.
type Instance struct {
	Namespace string
	// Name is the name of the installation's ServiceAccount, Role and Lease.
	Name string
	// Controllers are the names of the enabled controllers.
	Controllers []string
	// CertManagerCompat is --cert-manager-compat.
	CertManagerCompat bool
	// CertManagerAnnotations is --cert-manager-annotations.
	CertManagerAnnotations bool
	// IssuerServiceAccounts is --issuer-service-accounts.
	IssuerServiceAccounts []string
	// NoLeaderElection is --leader-elect=false.
	NoLeaderElection bool
}

// Env is what a controller is built from. Its clients refuse a request outside
// the namespace, unless the controller's own ClusterRules name the resource,
// and refuse to write unless this replica leads.
type Env struct {
	Instance
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	Informers *informers.Factory
	Events    Recorder
	Clock     clock.PassiveClock
	// MayWrite fails unless this replica still leads. The clients ask it themselves;
	// call it just before changing anything outside the cluster.
	MayWrite func() error
	// Server is the API server's address and CA, without credentials, and as
	// confined as the clients.
	Server *rest.Config
}
