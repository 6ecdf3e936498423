package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

// nothing, both permitted and excluded, rules out a whole type of name for every verifier. Leaving the type out would allow it.
const nothing = "invalid"

var allAddresses = []*net.IPNet{
	{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 8*net.IPv4len)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 8*net.IPv6len)},
}

// constrain returns name constraints that allow no more than the rule does, nor than was asked for.
func (r *rule) constrain(asked pki.Constraints, issuer *spec.Issuer) (pki.Constraints, error) {
	if issuer.CA == nil {
		return asked, errors.New("only a ca Issuer can give an intermediate the rule's constraints")
	}
	own, err := r.constraints()
	if err != nil {
		return asked, err
	}
	var errs [4]error
	permitted, excluded := &own.Permitted, &own.Excluded
	permitted.DNS, errs[0] = narrower(asked.Permitted.DNS, permitted.DNS, domainWithin)
	permitted.Emails, errs[1] = narrower(asked.Permitted.Emails, permitted.Emails, domainWithin)
	permitted.URIs, errs[2] = narrower(asked.Permitted.URIs, permitted.URIs, domainWithin)
	permitted.IPs, errs[3] = narrower(asked.Permitted.IPs, permitted.IPs, networkWithin)
	excluded.DNS, excluded.Emails = append(excluded.DNS, asked.Excluded.DNS...), append(excluded.Emails, asked.Excluded.Emails...)
	excluded.URIs, excluded.IPs = append(excluded.URIs, asked.Excluded.URIs...), append(excluded.IPs, asked.Excluded.IPs...)
	return own, cmp.Or(errs[:]...)
}

func (r *rule) constraints() (c pki.Constraints, _ error) {
	c.Critical, c.Permitted.IPs = true, r.networks
	if len(r.networks) == 0 {
		c.Excluded.IPs = slices.Clone(allAddresses)
	}
	var emailDomains, uriHosts []parts
	for _, email := range r.emails {
		if emailDomains = append(emailDomains, email.domain); email.local != one {
			return c, errors.New("its emailAddresses are not all like *@example.com, as a CA's must be")
		}
	}
	for _, uri := range r.uris {
		if uriHosts = append(uriHosts, uri.host); uri.scheme != one || !slices.Equal(uri.path, parts{oneOrMore}) {
			return c, errors.New("a constraint holds only a URI's host; write its uris like *://example.com/**")
		}
	}
	var errs [3]error
	c.Permitted.DNS, c.Excluded.DNS, errs[0] = subtrees(r.dnsNames)
	c.Permitted.Emails, c.Excluded.Emails, errs[1] = subtrees(emailDomains)
	c.Permitted.URIs, c.Excluded.URIs, errs[2] = subtrees(uriHosts)
	return c, cmp.Or(errs[:]...)
}

// subtrees returns constraints for exactly the hosts that match. In those, a name includes all below it, and .name is only those below.
func subtrees(patterns []parts) (permitted, excluded []string, _ error) {
	if len(patterns) == 0 {
		return []string{nothing}, []string{nothing}, nil
	}
	// covered reports whether some pattern takes every name below base.
	covered := func(base parts) bool {
		return slices.ContainsFunc(patterns, func(p parts) bool { return p[len(p)-1] == oneOrMore && p.matches(append(slices.Clip(base), one)) })
	}
	if covered(nil) {
		return nil, nil, nil
	}
	for _, p := range patterns {
		base := p[:len(p)-1]
		isBelow := func(other parts) bool { return len(other) > len(p) && slices.Equal(other[:len(p)], p) }
		switch {
		case p[len(p)-1] == oneOrMore && base.literal():
			permitted = append(permitted, "."+base.host())
		case !p.literal():
			return nil, nil, fmt.Errorf("no name constraint can mean %s; use ** in the rule", p.host())
		case covered(p):
			permitted = append(permitted, p.host())
		case slices.ContainsFunc(patterns, isBelow):
			return nil, nil, fmt.Errorf("no name constraint can mean %s and only some names below it; add **.%[1]s to the rule", p.host())
		default:
			permitted, excluded = append(permitted, p.host()), append(excluded, "."+p.host())
		}
	}
	return permitted, excluded, nil
}

// narrower returns asked if that lies within the rule's. An empty list permits all.
func narrower[T any](asked, own []T, within func(inner, outer T) bool) ([]T, error) {
	if len(asked) == 0 {
		return own, nil
	}
	for _, inner := range asked {
		if len(own) > 0 && !slices.ContainsFunc(own, func(outer T) bool { return within(inner, outer) }) {
			return nil, fmt.Errorf("nameConstraints permits %v", inner)
		}
	}
	return asked, nil
}

func domainWithin(inner, outer string) bool {
	return inner == outer || strings.HasSuffix(inner, "."+strings.TrimPrefix(outer, ".")) || strings.HasSuffix(inner, "@"+outer)
}

func networkWithin(inner, outer *net.IPNet) bool {
	innerOnes, innerBits := inner.Mask.Size()
	outerOnes, outerBits := outer.Mask.Size()
	return innerBits == outerBits && innerOnes >= outerOnes && outer.Contains(inner.IP)
}
