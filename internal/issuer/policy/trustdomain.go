package policy

import (
	"slices"
	"strings"
)

// AllowsTrustDomain reports whether some rule for this namespace allows some SPIFFE ID in a trust domain. If none does, no pod
// can get an identity, whatever its ServiceAccount is called.
func (p *Policy) AllowsTrustDomain(domain string) bool {
	if !p.Restricts() {
		return true
	}
	inDomain := func(pattern uriPattern) bool {
		if pattern.exact != "" {
			return strings.HasPrefix(pattern.exact, "spiffe://"+domain+"/")
		}
		return (pattern.scheme == one || pattern.scheme == "spiffe") && pattern.host.matches(plainHost(domain))
	}
	return slices.ContainsFunc(p.rules, func(r rule) bool { return !r.otherNamespaces && slices.ContainsFunc(r.uris, inDomain) })
}
