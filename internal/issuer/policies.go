package issuer

import (
	"context"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// Policies finds the policies that bind an Issuer (this file). It reads them from credentials (credentials.go), remembers
// them so that none lapses by absence (remember.go), and keeps a guarded Issuer on its credentials (binding.go).
type Policies struct {
	env      Env
	scope    policy.Scope
	book     *trust.Book
	secrets  *storage.Parser[credential]
	accounts *cache.LRUExpireCache
	// compiled holds the policies that were parsed from what is remembered.
	compiled *lru.Cache
	sightings
	// signedBy returns the Secrets whose certificates came from an Issuer.
	signedBy func(ctx context.Context, issuer string) []*corev1.Secret
}

// guard is the policy that is in force on one credential.
type guard struct {
	// policy is nil if there is none, or if err says why it is not known.
	policy *policy.Policy
	err    error
	// inherited means that the Issuer does not use this credential itself, but its CA inherits the policy.
	inherited bool
	// remembered means that the credential does not show the policy any more.
	remembered bool
}

func newPolicies(env Env) *Policies {
	p := &Policies{
		env:      env,
		book:     env.Book,
		scope:    policy.Scope{Namespace: env.Namespace, ClusterDomain: env.ClusterDomain},
		accounts: cache.NewLRUExpireCache(len(env.Accounts.Allowed) + 1),
		compiled: lru.New(128),
		signedBy: env.Secrets.Own().Index(names.Prefix+"casOfIssuer", issuerOfCA),
	}
	p.secrets = storage.NewParser(env.Secrets, p.readSecret)
	p.watch()
	return p
}

// Of returns the policies on an Issuer's credentials, and those that its CA inherits.
func (p *Policies) Of(ctx context.Context, issuer *spec.Issuer) ([]*policy.Policy, error) {
	var found []*policy.Policy
	for _, g := range p.guards(ctx, p.credentialsOf(issuer)) {
		if g.err != nil {
			return nil, g.err
		}
		found = append(found, g.policy)
	}
	return found, nil
}

// For returns the policies that apply to a tenant, or to this namespace if tenant is empty. An Issuer signs for no tenant unless
// its own credentials have a policy. An inherited policy was granted to this namespace, so its rules for this namespace apply.
func (p *Policies) For(ctx context.Context, issuer *spec.Issuer, tenant string) ([]*policy.Policy, error) {
	if tenant == "" {
		return p.Of(ctx, issuer)
	}
	return p.forTenant(ctx, p.credentialsOf(issuer), tenant)
}

func (p *Policies) forTenant(ctx context.Context, credentials []string, tenant string) ([]*policy.Policy, error) {
	unlisted := controllers.Problemf(policy.NotListed, "no rule lists namespace %s", tenant)
	var found []*policy.Policy
	for _, g := range p.guards(ctx, credentials) {
		if g.err != nil {
			return nil, g.err
		}
		if g.inherited {
			// The Issuer's own policies come first, so it has none if none was found by now.
			if len(found) == 0 {
				return nil, unlisted
			}
			found = append(found, g.policy)
			continue
		}

		forTenant, err := g.policy.For(tenant)
		if err != nil {
			return nil, err
		}
		if !forTenant.HasRules() {
			return nil, unlisted
		}
		found = append(found, forTenant)
	}
	if len(found) == 0 {
		return nil, unlisted
	}
	return found, nil
}

// Sources returns the credentials that hold an Issuer's policies, whether or not the policies can be read.
func (p *Policies) Sources(ctx context.Context, issuer *spec.Issuer) (sources []string) {
	for source := range p.guards(ctx, p.credentialsOf(issuer)) {
		sources = append(sources, source)
	}
	return sources
}

// Guards reports whether a policy is in force on the named Secret itself, whether or not the policy can be parsed.
func (p *Policies) Guards(ctx context.Context, secret string) (bool, error) {
	source := secretSource(secret)
	return p.guardOn(ctx, source, p.read(ctx, source)).inForce()
}

// inForce reports whether there is a policy. It returns an error only if a later try may tell.
func (g guard) inForce() (bool, error) {
	if g.err != nil && controllers.AsProblem(g.err) == nil {
		return false, g.err
	}
	return g.policy != nil || g.remembered || controllers.HasReason(g.err, policy.Invalid), nil
}

// anyInForce reports whether a policy binds whatever signs with these credentials.
func (p *Policies) anyInForce(ctx context.Context, credentials []string) (bool, error) {
	for _, g := range p.guards(ctx, credentials) {
		if inForce, err := g.inForce(); inForce || err != nil {
			return inForce, err
		}
	}
	return false, nil
}

// credentialsOf returns the credentials that an Issuer uses, each as Kind/name.
func (p *Policies) credentialsOf(issuer *spec.Issuer) []string {
	sources := issuer.Credentials().Sources()
	if issuer.Remote != nil && issuer.Remote.ServiceAccountRef == nil {
		sources = append(sources, accountSource(issuer.Remote.Account(p.env.Accounts.Allowed)))
	}
	return sources
}

// guards yields the given credentials and those that have held the same key, and then those that the key inherits from.
// It leaves out the credentials that are known to have no policy.
func (p *Policies) guards(ctx context.Context, credentials []string) iter.Seq2[string, guard] {
	return func(yield func(string, guard) bool) {
		if err := p.linkNewKeys(ctx); err != nil {
			yield("", guard{err: err})
			return
		}
		sources := slices.Clone(credentials)
		var above []string
		for _, source := range credentials {
			found := p.read(ctx, source)
			sources = append(sources, p.book.GuardsOver(ctx, found.ownKey)...)
			above = append(above, p.book.GuardsOver(ctx, found.keysAbove)...)
		}
		own := len(sources)
		sources = append(sources, above...)

		for i := 0; i < len(sources); i++ {
			if slices.Contains(sources[:i], sources[i]) {
				continue
			}
			found := p.read(ctx, sources[i])
			g := p.guardOn(ctx, sources[i], found)
			g.inherited = i >= own
			if (g.policy != nil || g.err != nil) && !yield(sources[i], g) {
				return
			}
			sources = append(sources, found.inherits...)
		}
	}
}

// guardOn returns the policy on a credential or, if the credential shows none, the last policy that it had.
func (p *Policies) guardOn(ctx context.Context, source string, found credential) guard {
	g := guard{policy: found.policy, err: found.err}
	if found.stated {
		return g
	}
	text, known := p.lastPolicy(ctx, source, found)
	g.remembered = known && !policy.Lifts(text)
	if !g.remembered || g.err != nil {
		return g
	}

	if cached, ok := p.compiled.Get(source + text); ok {
		return cached.(guard)
	}
	g.policy, g.err = policy.Parse(source, text, p.scope)
	p.compiled.Add(source+text, g)
	return g
}
