package policy

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
)

// rememberedTenants is how many tenants' compiled rules a Policy caches.
const rememberedTenants = 1024

// TenantDuration is the most that a rule with no maxDuration gives a tenant. A root cannot retire before its last leaf.
const TenantDuration = 90 * 24 * time.Hour

// For returns the policy as it applies to a tenant: a namespace that asks through the signer. Only rules that list the tenant
// apply.
func (p *Policy) For(tenant string) (*Policy, error) {
	if known, ok := p.tenants.Get(tenant); ok {
		return known.(*Policy), nil
	}
	scope := Scope{Namespace: tenant, ClusterDomain: p.scope.ClusterDomain}
	rules, err := compileAll(p.written, scope, true)
	if err != nil {
		return nil, unreadable(p.Source, err)
	}
	compiled := &Policy{Source: p.Source, scope: scope, rules: rules}
	p.tenants.Add(tenant, compiled)
	return compiled, nil
}

// Lists reports whether a rule names a namespace in its field namespaces, exactly or by a pattern.
func Lists(written spec.PolicyRule, namespace string) bool {
	return slices.ContainsFunc(written.Namespaces, func(text string) bool {
		pattern, err := textPattern(text)
		return err == nil && pattern.MatchString(namespace)
	})
}

// HasRules reports whether any rule applies to the namespace for which the policy was compiled.
func (p *Policy) HasRules() bool {
	return slices.ContainsFunc(p.rules, func(r rule) bool { return !r.otherNamespaces })
}

// MaxDuration returns the longest lifetime that a rule gives the namespace for which the policy was compiled.
// It returns 0 if a rule sets no limit, or if no rule applies.
func (p *Policy) MaxDuration() (longest time.Duration) {
	for _, r := range p.ownRules() {
		if r.maxDuration == 0 {
			return 0
		}
		longest = max(longest, r.maxDuration)
	}
	return longest
}

func (p *Policy) ownRules() []rule {
	return slices.DeleteFunc(slices.Clone(p.rules), func(r rule) bool { return r.otherNamespaces })
}

// Beyond returns the patterns of a tenant's rule that allow names which the credential's own namespace cannot get. It compares
// DNS names pattern by pattern. Addresses, URIs and email addresses count only if the own namespace gets none of that kind.
// A policy with no rule for its own namespace gives nothing to compare with.
func (p *Policy) Beyond(tenant string, written spec.PolicyRule) ([]string, error) {
	if !p.Restricts() || !p.HasRules() {
		return nil, nil
	}
	compiled, err := compileAll([]spec.PolicyRule{written}, Scope{Namespace: tenant, ClusterDomain: p.scope.ClusterDomain}, true)
	if err != nil {
		return nil, err
	}
	var own rule
	for _, r := range p.ownRules() {
		own.dnsNames = append(own.dnsNames, r.dnsNames...)
		own.networks = append(own.networks, r.networks...)
		own.uris = append(own.uris, r.uris...)
		own.emails = append(own.emails, r.emails...)
	}

	var beyond []string
	for _, pattern := range compiled[0].dnsNames {
		if !slices.ContainsFunc(own.dnsNames, func(wider parts) bool { return wider.covers(pattern) }) {
			beyond = append(beyond, pattern.host())
		}
	}
	if len(own.networks) == 0 {
		beyond = append(beyond, written.IPRanges...)
	}
	if len(own.uris) == 0 {
		beyond = append(beyond, written.URIs...)
	}
	if len(own.emails) == 0 {
		beyond = append(beyond, written.EmailAddresses...)
	}
	return beyond, nil
}

// tenantCAUsages returns the usages of an intermediate that a rule with no usages gives a tenant, or none if the request
// asks only for others. Name constraints do not bind a subject, so an intermediate for client auth could sign any user.
// An intermediate that the tenant already has keeps its usages.
func tenantCAUsages(c *candidate) []x509.ExtKeyUsage {
	allowed := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if c.Existing != nil && len(c.Existing.ExtKeyUsage) > 0 {
		allowed = c.Existing.ExtKeyUsage
	}
	if len(c.extKeyUsage) == 0 {
		return allowed
	}
	return slices.DeleteFunc(slices.Clone(c.extKeyUsage), func(usage x509.ExtKeyUsage) bool { return !slices.Contains(allowed, usage) })
}

// limitsTenantCA reports whether tenantCAUsages applies.
func (r *rule) limitsTenantCA(c *candidate) bool {
	return r.forTenant && c.IsCA && len(r.extKeyUsage) == 0
}
