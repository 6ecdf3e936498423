package issuer

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/issuer/ambient"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// Settings tell the issuer layer what this instance of certlet does. The controllers that are enabled fill them in,
// so that the layer need not know which controllers there are.
type Settings struct {
	// Reconciles means that this instance calls Type.Reconcile, and so publishes the roots of Issuers.
	Reconciles bool
	// NoNextRun means that this instance exits when its work is done, and knows of no schedule on which it runs again.
	NoNextRun bool
	// CAPropagation is how long a new root is published before leaves move to it.
	CAPropagation time.Duration
	// Pods is the zero value unless this instance gives pods their identities.
	Pods PodIdentities
}

// PodIdentities says which URIs are kept for pods, and which Issuer signs for them.
type PodIdentities struct{ TrustDomain, Issuer string }

// Env is what the types of Issuer are built from.
type Env struct {
	Settings
	Namespace     string
	ClusterDomain string
	// PollPeriod is how often a tenant asks its signer for news. Other things that certlet cannot watch are looked at
	// again after a multiple of it.
	PollPeriod time.Duration
	Ambient    ambient.Options

	Objects *objects.Store
	Secrets *storage.Secrets
	Book    *trust.Book
	// ConfigMaps is nil unless some controller may watch them. It is always set with Reconciles.
	ConfigMaps *storage.ConfigMaps
	Accounts   storage.Accounts

	// Clock dates certificates.
	Clock   clock.PassiveClock
	Fence   daemon.Fence
	Dial    network.DialFunc
	Metrics *metrics.Metrics
	// ClientCANames returns the subjects, in DER, of the CAs that the API server names in its TLS handshake. It may be nil.
	ClientCANames func(context.Context) ([][]byte, error)
}

// Types builds the types of Issuer, by the field that selects each in a spec. A type that makes its own root has it
// signed through the gate. No type may call the gate before all types are built.
type Types func(env Env, gate *Gate) map[string]Type

// New builds the issuer layer. It needs objects.ReaderGrant, and get, list and watch on secrets.
func New(env Env, types Types) (*Registry, *Gate) {
	registry := &Registry{objects: env.Objects, book: env.Book, policies: newPolicies(env)}
	gate := newGate(env, registry)
	registry.types = types(env, gate)
	return registry, gate
}
