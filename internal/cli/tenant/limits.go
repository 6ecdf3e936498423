package tenant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// withDefaultDuration limits a rule that has no maxDuration to what the Issuer's own namespace gets, if that is less than a tenant
// would get otherwise. own is nil if there is no policy yet.
func withDefaultDuration(rule documents.Node, own *policy.Policy) documents.Node {
	if own == nil || rule.Get("maxDuration").Node != nil {
		return rule
	}
	longest := own.MaxDuration()
	if longest == 0 || longest >= policy.TenantDuration {
		return rule
	}
	limited := documents.Mapping()
	limited.Content = slices.Clone(rule.Content)
	limited.Set("maxDuration", documents.Text(dates.FormatDuration(longest)))
	return limited
}

// noteWiderNames says which names a tenant's rule allows, though the Issuer's own namespace cannot get them.
func noteWiderNames(own *policy.Policy, tenant string, rule spec.PolicyRule) ([]string, error) {
	if own == nil {
		return nil, nil
	}
	beyond, err := own.Beyond(tenant, rule)
	if len(beyond) == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("note: namespace %s may get %s, which goes beyond the rules for this namespace; those do not limit a tenant",
		tenant, strings.Join(beyond, ", "))}, nil
}

// maxDuration returns the longest lifetime that a tenant gets, or "-" if it is not listed. Every policy cuts a lifetime.
func (all credentials) maxDuration(tenant string) string {
	if !all.lists(tenant) {
		return "-"
	}
	var limits []time.Duration
	for _, c := range all.guarded {
		var longest time.Duration
		for _, rule := range c.rulesFor(tenant) {
			limit := cmp.Or(rule.MaxDuration, new(spec.Duration(policy.TenantDuration)))
			longest = max(longest, time.Duration(*limit))
		}
		limits = append(limits, longest)
	}
	return dates.FormatDuration(slices.Min(limits))
}
