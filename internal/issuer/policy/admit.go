package policy

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// everydayUsages may be left out of a rule. With any other, a certificate signs code, time stamps or answers about revocation.
var everydayUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageEmailProtection}

// Request is what a policy judges.
type Request struct {
	*pki.Request
	// Issuer would sign it.
	Issuer *spec.Issuer
	// Optional are those of its DNS names that it can do without.
	Optional []string
}

// Admit returns the certificate that all the policies allow in answer to r. That may be less than it asks for.
func Admit(policies []*Policy, r Request) (*pki.Request, error) {
	for _, policy := range policies {
		var err error
		if r.Request, err = policy.admit(r); err != nil {
			return nil, err
		}
	}
	return r.Request, nil
}

// admit takes the rule that allows the most.
func (p *Policy) admit(r Request) (best *pki.Request, _ error) {
	c := newCandidate(r)
	objections := make([]objection, len(p.rules))
	for i := range p.rules {
		if objections[i] = p.rules[i].object(c); objections[i] != (objection{}) {
			continue
		}
		allowed, err := p.rules[i].narrow(c)
		if err != nil {
			objections[i] = objection{"isCA", "true, since " + err.Error()}
		} else if best == nil || cmp.Or(len(allowed.DNSNames)-len(best.DNSNames), cmp.Compare(allowed.Lifetime, best.Lifetime)) > 0 {
			best = allowed
		}
	}
	if best == nil {
		return nil, controllers.Problemf(Denied, "the policy on %s has no rule for this certificate; change the request or the policy. %s",
			p.Source, describe(objections))
	}
	return best, nil
}

// objection is the first thing in a certificate that a rule does not allow.
type objection struct{ field, value string }

// describe names every rule, and puts those together that have the same objection.
func describe(objections []objection) string {
	var sentences []string
	for i, o := range objections {
		if slices.Index(objections, o) < i {
			continue
		}
		var runs []string
		for first := i; first < len(objections); first++ {
			last := first
			if objections[first] != o {
				continue
			}
			for last+1 < len(objections) && objections[last+1] == o {
				last++
			}
			if runs = append(runs, fmt.Sprintf("[%d]", first)); last > first {
				runs[len(runs)-1] += fmt.Sprintf(" to [%d]", last)
			}
			first = last
		}
		sentences = append(sentences, fmt.Sprintf("Not allowed by rule %s: %s %s", strings.Join(runs, ", "), o.field, o.value))
	}
	return cmp.Or(strings.Join(sentences, ". "), "It has no rules")
}

// candidate is the certificate that the Issuer would make of a Request, taken apart once for all rules.
type candidate struct {
	Request
	required    []dnsName
	ips         []net.IP
	attributes  []pki.Attribute
	extKeyUsage []x509.ExtKeyUsage
}

type dnsName struct {
	text   string
	labels parts
}

func newCandidate(r Request) *candidate {
	c, dnsNames := &candidate{Request: r, ips: r.IPAddresses, attributes: r.Attributes(), extKeyUsage: r.ExtKeyUsage}, r.DNSNames
	if r.Issuer.ACME != nil {
		// Its CA makes a name of the common name, and signs for servers whatever is asked.
		dnsNames, c.ips = r.Identifiers()
		c.extKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	for _, name := range dnsNames {
		isCommonName := func(a pki.Attribute) bool { return a.Type == "CN" && strings.EqualFold(a.Value, name) }
		if !slices.Contains(r.Optional, name) || slices.ContainsFunc(c.attributes, isCommonName) {
			c.required = append(c.required, dnsName{name, labels(name)})
		}
	}
	return c
}

func (r *rule) object(c *candidate) objection {
	switch {
	case r.otherNamespaces:
		return objection{"this", "namespace"}
	case c.IsCA && !r.isCA:
		return objection{"isCA", "true"}
	case len(c.OtherNames) > 0:
		return objection{"otherName", c.OtherNames[0].String()}
	}
	if i := slices.IndexFunc(c.required, func(name dnsName) bool { return !r.allowsHost(name.labels) }); i >= 0 {
		return objection{"dnsName", c.required[i].text}
	}
	if i := slices.IndexFunc(c.ips, not(r.allowsIP)); i >= 0 {
		return objection{"ipAddress", c.ips[i].String()}
	}
	if i := slices.IndexFunc(c.URIs, not(r.allowsURI)); i >= 0 {
		return objection{"uri", c.URIs[i].String()}
	}
	if i := slices.IndexFunc(c.EmailAddresses, not(r.allowsEmail)); i >= 0 {
		return objection{"emailAddress", c.EmailAddresses[i]}
	}
	if i := slices.IndexFunc(c.attributes, not(r.allowsAttribute)); i >= 0 {
		return objection{"subject", c.attributes[i].Type + "=" + c.attributes[i].Value}
	}
	return r.objectToUsages(c)
}

func (r *rule) objectToUsages(c *candidate) objection {
	allowed := r.extKeyUsage
	if len(allowed) == 0 {
		allowed = everydayUsages
	}
	for _, usage := range c.extKeyUsage {
		if !slices.Contains(allowed, usage) {
			return objection{"usage", spec.UsageName(usage)}
		}
	}
	switch {
	case len(c.extKeyUsage) == 0 && len(r.defaultUsages(c.IsCA)) == 0:
		return objection{"usages", "left out"}
	case !c.IsCA && c.KeyUsage&x509.KeyUsageCertSign != 0:
		return objection{"usage", "cert sign"}
	case !c.IsCA && c.KeyUsage&^r.keyUsage&x509.KeyUsageCRLSign != 0:
		return objection{"usage", "crl sign"}
	}
	return objection{}
}

// defaultUsages are for a request that names none, which would be good for all. Those of a CA bound its leaves.
func (r *rule) defaultUsages(isCA bool) []x509.ExtKeyUsage {
	if len(r.extKeyUsage) == 0 && isCA {
		return everydayUsages
	} else if len(r.extKeyUsage) == 0 {
		return []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	return slices.DeleteFunc(slices.Clone(r.extKeyUsage), func(usage x509.ExtKeyUsage) bool {
		return usage == x509.ExtKeyUsageOCSPSigning || !isCA && !slices.Contains(everydayUsages, usage)
	})
}

func (r *rule) allowsHost(name parts) bool {
	return slices.ContainsFunc(r.dnsNames, func(p parts) bool { return p.matches(name) })
}

func (r *rule) allowsIP(ip net.IP) bool {
	return slices.ContainsFunc(r.networks, func(network *net.IPNet) bool { return network.Contains(ip) })
}

func (r *rule) allowsURI(uri *url.URL) bool {
	return slices.ContainsFunc(r.uris, func(p uriPattern) bool { return p.matches(uri) })
}

func (r *rule) allowsEmail(address string) bool {
	return slices.ContainsFunc(r.emails, func(p emailPattern) bool { return p.matches(address) })
}

func (r *rule) allowsAttribute(a pki.Attribute) bool {
	switch {
	case matchesText(r.subject[a.Type], a.Value):
		return true
	case a.Type == "CN":
		return r.allowsHost(plainHost(a.Value)) || r.allowsIP(net.ParseIP(a.Value))
	}
	return a.Type == "EMAILADDRESS" && r.allowsEmail(a.Value)
}

func not[T any](holds func(T) bool) func(T) bool { return func(v T) bool { return !holds(v) } }

// narrow returns as much of the request as a rule allows that has no objection to it.
func (r *rule) narrow(c *candidate) (_ *pki.Request, err error) {
	allowed := *c.Request.Request
	allowed.DNSNames = slices.DeleteFunc(slices.Clone(c.DNSNames), func(name string) bool { return !r.allowsHost(labels(name)) })
	if r.maxDuration > 0 {
		allowed.Lifetime, allowed.MaxLifetime = min(c.Lifetime, r.maxDuration), min(cmp.Or(c.MaxLifetime, r.maxDuration), r.maxDuration)
	}
	if len(c.extKeyUsage) == 0 {
		allowed.ExtKeyUsage = r.defaultUsages(c.IsCA)
	}
	if c.IsCA {
		allowed.PathLenZero = true
		allowed.Constraints, err = r.constrain(c.Constraints, c.Issuer)
	}
	return &allowed, err
}
