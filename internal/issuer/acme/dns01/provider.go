// Package dns01 writes the TXT records of ACME challenges, and looks for them in DNS.
package dns01

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/pkg/controllers"
)

// ttl is the TTL of a TXT record, in seconds. It is the lowest that Cloudflare allows on every plan.
const ttl = 60

// maxIdentities is how many logins a cache of clients keeps.
const maxIdentities = 64

// Record is the TXT record that answers one challenge.
type Record struct {
	// Domain is the name being proved, with no "*." and no final dot.
	Domain string
	// FQDN is where to write, within Zone. Both end in a dot.
	FQDN  string
	Zone  string
	Value string
}

// isValue reports whether text is the record's value, with or without the quotes of a zone file.
func (r Record) isValue(text string) bool { return strings.Trim(text, `"`) == r.Value }

// Provider writes records. Both methods are idempotent, and leave other values
// on the same name alone.
type Provider interface {
	Present(context.Context, Record) error
	CleanUp(context.Context, Record) error
}

// Env is all that a provider may use. It holds no Kubernetes client.
type Env struct {
	// Secret reads a credential. sendTo is the host that will get it, if the spec chose that host.
	Secret func(ctx context.Context, ref spec.KeyRef, sendTo string) ([]byte, error)
	// Token requests a token of a ServiceAccount, whose certlet.io/send-to must list every entry of sendTo.
	Token func(ctx context.Context, serviceAccount string, sendTo, audiences []string) (string, error)
	HTTP  *http.Client
	// Metadata is for the node's metadata service, and uses no proxy.
	Metadata *http.Client
	// Dial is for what those clients do not carry, such as DNS updates.
	Dial  network.DialFunc
	State *State
	// Ambient lets an Issuer use the credentials of certlet's own pod.
	Ambient   bool
	Namespace string
	// Webhook posts to /apis/<group>/v1alpha1/<solver>.
	Webhook func(ctx context.Context, group, solver string, payload []byte) ([]byte, error)
	// Check is Resolver.Check. acme-dns needs it: that server keeps two values, so sending one twice would push out the other.
	Check func(context.Context, Record) error
}

// State is what the challenges of a replica share from one sync to the next: logins, rate limits and pending changes.
type State struct {
	// restClients holds a *restClient for each identity.
	restClients *lru.Cache
	route53     *route53State
	// externalDNSTurns has one slot for the URL of each external-dns provider.
	externalDNSTurns *quota.Slots
}

// NewState returns an empty State.
func NewState() *State {
	return &State{restClients: lru.New(maxIdentities), route53: newRoute53State(), externalDNSTurns: quota.NewSlots(1)}
}

// Traits are what the rest of certlet must know of a configured provider.
type Traits struct {
	// PropagationDelay is how long after the self-check has passed a record may still be missing
	// elsewhere: certlet sees a provider's nearest site, and a CA looks from several places.
	PropagationDelay time.Duration
	// SingleValue means that the provider may hold only one value to a name.
	SingleValue bool
	// Secret, if set, names a credential that is sent to Host, which the spec chose.
	Secret, Host string
	// ServiceAccount, if set, names the ServiceAccount whose token the provider uses.
	// SendTokenTo is what that ServiceAccount's certlet.io/send-to must list.
	ServiceAccount string
	SendTokenTo    []string
	// APIGroup, if set, is the group of the Kubernetes API in which the provider is called. Calling it takes a cluster grant.
	APIGroup string

	build func(context.Context, Env) (Provider, error)
}

// TraitsOf returns the Traits of a validated config. For nil, which is the config of an HTTP-01 solver, they are empty.
func TraitsOf(config *spec.DNS01) Traits {
	switch {
	case config == nil:
	case config.RFC2136 != nil:
		return rfc2136Traits(config.RFC2136)
	case config.Cloudflare != nil:
		return cloudflareTraits(config.Cloudflare)
	case config.Route53 != nil:
		return route53Traits(config.Route53)
	case config.CloudDNS != nil:
		return cloudDNSTraits(config.CloudDNS)
	case config.AzureDNS != nil:
		return azureDNSTraits(config.AzureDNS)
	case config.DigitalOcean != nil:
		return digitalOceanTraits(config.DigitalOcean)
	case config.AcmeDNS != nil:
		return acmeDNSTraits(config.AcmeDNS)
	case config.ExternalDNS != nil:
		return externalDNSTraits(config.ExternalDNS)
	case config.Webhook != nil:
		return webhookTraits(config.Webhook)
	}
	return Traits{}
}

// New returns the provider of a checked config. It makes no network request.
func New(ctx context.Context, config *spec.DNS01, env Env) (Provider, error) {
	build := TraitsOf(config).build
	if build == nil {
		return nil, controllers.Problemf("InvalidSpec", "the dns01 solver names no provider that this certlet knows; give one")
	}
	provider, err := build(ctx, env)
	if err != nil {
		return nil, err
	}
	return plainOnly{provider}, nil
}

// plainOnly refuses a record that a zone file would have to escape, so that no provider need do that.
// Such records can occur, because a CNAME can point at any bytes.
type plainOnly struct{ next Provider }

var (
	plainName  = regexp.MustCompile(`^([\w-]+\.)+$`)
	plainValue = regexp.MustCompile(`^[\w-]+$`)
)

func (r Record) plain() bool {
	return plainName.MatchString(r.FQDN) && plainName.MatchString(r.Zone) && plainValue.MatchString(r.Value)
}

func (p plainOnly) Present(ctx context.Context, record Record) error {
	if !record.plain() {
		return controllers.Problemf("InvalidRecord", "cannot write %q at %q in the zone %q; use only letters, digits, '-' and '_'",
			record.Value, record.FQDN, record.Zone)
	}
	return p.next.Present(ctx, record)
}

func (p plainOnly) CleanUp(ctx context.Context, record Record) error {
	if !record.plain() {
		return nil // It was never written.
	}
	return p.next.CleanUp(ctx, record)
}

// plainDomain returns a name as most APIs take it: in lower case, with no final dot.
func plainDomain(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
