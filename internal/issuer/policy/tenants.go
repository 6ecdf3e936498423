package policy

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
)

// rememberedTenants is how many tenants' compiled rules a Policy caches.
const rememberedTenants = 1024

// tenantDuration is the most that a rule with no maxDuration gives a tenant. A root cannot retire before its last leaf.
const tenantDuration = 90 * 24 * time.Hour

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
