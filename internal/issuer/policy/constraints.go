package policy

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

// nothing is a placeholder name. Constraints that both permit and exclude it rule out a whole type of name, in a way that every
// verifier understands. Constraints that left the type out would allow every name of the type.
const nothing = "invalid"

var allAddresses = []*net.IPNet{
	{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 8*net.IPv4len)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 8*net.IPv6len)},
}

// ErrNeedsCAIssuer is why a rule with isCA gives no intermediate from any other type of Issuer.
var ErrNeedsCAIssuer = errors.New("only a ca Issuer can give an intermediate the rule's constraints")

// CheckIntermediates fails if a rule has isCA, and a pattern that would make it refuse every intermediate.
func (p *Policy) CheckIntermediates() error {
	for i, r := range p.rules {
		if _, err := r.constraints(); r.isCA && err != nil {
			return &spec.FieldError{Path: fmt.Sprintf("[%d].isCA", i), Problem: "the rule can sign no intermediate, since " + err.Error()}
		}
	}
	return nil
}

// constrain returns the name constraints for an intermediate CA. They allow only what both the rule and the request allow.
func (r *rule) constrain(asked pki.Constraints, issuer *spec.Issuer) (pki.Constraints, error) {
	if issuer.CA == nil {
		return pki.Constraints{}, ErrNeedsCAIssuer
	}
	c, err := r.constraints()
	if err != nil {
		return pki.Constraints{}, err
	}

	if c.Permitted.DNS, err = narrower(asked.Permitted.DNS, c.Permitted.DNS, domainWithin); err != nil {
		return pki.Constraints{}, err
	}
	if c.Permitted.Emails, err = narrower(asked.Permitted.Emails, c.Permitted.Emails, domainWithin); err != nil {
		return pki.Constraints{}, err
	}
	if c.Permitted.URIs, err = narrower(asked.Permitted.URIs, c.Permitted.URIs, domainWithin); err != nil {
		return pki.Constraints{}, err
	}
	if c.Permitted.IPs, err = narrower(asked.Permitted.IPs, c.Permitted.IPs, networkWithin); err != nil {
		return pki.Constraints{}, err
	}

	c.Excluded.DNS = append(c.Excluded.DNS, asked.Excluded.DNS...)
	c.Excluded.Emails = append(c.Excluded.Emails, asked.Excluded.Emails...)
	c.Excluded.URIs = append(c.Excluded.URIs, asked.Excluded.URIs...)
	c.Excluded.IPs = append(c.Excluded.IPs, asked.Excluded.IPs...)
	return c, nil
}

// constraints translates the rule into name constraints. It fails if the rule has a pattern that name constraints cannot express.
func (r *rule) constraints() (pki.Constraints, error) {
	var emailDomains []parts
	for _, email := range r.emails {
		if email.local != one {
			return pki.Constraints{}, errors.New("its emailAddresses are not all like *@example.com, as a CA's must be")
		}
		emailDomains = append(emailDomains, email.domain)
	}

	var uriHosts []parts
	for _, uri := range r.uris {
		if uri.scheme != one || !slices.Equal(uri.path, parts{oneOrMore}) {
			return pki.Constraints{}, errors.New("a constraint holds only a URI's host; write its uris like *://example.com/**")
		}
		uriHosts = append(uriHosts, uri.host)
	}

	c := pki.Constraints{Critical: true}
	c.Permitted.IPs = r.networks
	if len(r.networks) == 0 {
		c.Excluded.IPs = slices.Clone(allAddresses)
	}

	var err error
	if c.Permitted.DNS, c.Excluded.DNS, err = subtrees(r.dnsNames); err != nil {
		return pki.Constraints{}, err
	}
	if c.Permitted.Emails, c.Excluded.Emails, err = subtrees(emailDomains); err != nil {
		return pki.Constraints{}, err
	}
	if c.Permitted.URIs, c.Excluded.URIs, err = subtrees(uriHosts); err != nil {
		return pki.Constraints{}, err
	}
	return c, nil
}

// subtrees returns name constraints that allow exactly the hosts that the patterns match. In a name constraint, "example.com"
// means that host and every name below it, and ".example.com" means only the names below it.
func subtrees(patterns []parts) (permitted, excluded []string, _ error) {
	if len(patterns) == 0 {
		return []string{nothing}, []string{nothing}, nil
	}

	// covered reports whether some pattern matches every name below base.
	covered := func(base parts) bool {
		anyChild := append(slices.Clip(base), one)
		return slices.ContainsFunc(patterns, func(p parts) bool { return p[len(p)-1] == oneOrMore && p.matches(anyChild) })
	}
	if covered(nil) {
		// Every host is allowed, which needs no constraint.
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
			permitted = append(permitted, p.host())
			excluded = append(excluded, "."+p.host())
		}
	}
	return permitted, excluded, nil
}

// narrower returns the subtrees that the request asks to permit, or an error if one lies outside the subtrees that the rule allows.
// An empty list permits everything, so a request that lists no subtrees gets the rule's.
func narrower[T any](asked, allowed []T, within func(inner, outer T) bool) ([]T, error) {
	if len(asked) == 0 {
		return allowed, nil
	}
	if len(allowed) == 0 {
		return asked, nil
	}
	for _, inner := range asked {
		if !slices.ContainsFunc(allowed, func(outer T) bool { return within(inner, outer) }) {
			return nil, fmt.Errorf("nameConstraints permits %v", inner)
		}
	}
	return asked, nil
}

func domainWithin(inner, outer string) bool {
	isSubdomain := strings.HasSuffix(inner, "."+strings.TrimPrefix(outer, "."))
	isMailbox := strings.HasSuffix(inner, "@"+outer)
	return inner == outer || isSubdomain || isMailbox
}

func networkWithin(inner, outer *net.IPNet) bool {
	innerOnes, innerBits := inner.Mask.Size()
	outerOnes, outerBits := outer.Mask.Size()
	return innerBits == outerBits && innerOnes >= outerOnes && outer.Contains(inner.IP)
}
