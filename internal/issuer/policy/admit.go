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

// everydayUsages are the usages that a rule allows if it lists none. Any other usage must be listed, because it lets a certificate
// sign such things as code, time stamps or OCSP responses.
var everydayUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageEmailProtection}

// Request is what a policy judges.
type Request struct {
	*pki.Request
	// Issuer is the Issuer that would sign the certificate.
	Issuer *spec.Issuer
	// Optional lists the DNS names that a policy may drop instead of refusing the request.
	Optional []string
	// ForPod means that this is a pod's identity. A policy may then drop any address too, and a name that equals the common name.
	ForPod bool
	// Existing is the intermediate that a tenant is renewing, if it has shown one that it was given.
	Existing *x509.Certificate
}

// Admit returns the request as narrowed by all the policies, or an error if a policy refuses it.
// The result may hold less than r asks for, such as fewer names or a shorter lifetime.
func Admit(policies []*Policy, r Request) (*pki.Request, error) {
	for _, policy := range policies {
		allowed, err := policy.admit(r)
		if err != nil {
			return nil, err
		}
		r.Request = allowed
	}
	return r.Request, nil
}

// admit tries every rule, and returns the request as narrowed by the rule that allows the most of it.
func (p *Policy) admit(r Request) (*pki.Request, error) {
	if !p.Restricts() {
		return r.Request, nil
	}
	c := newCandidate(r)
	objections := make([]objection, len(p.rules))
	var best *pki.Request
	for i := range p.rules {
		objections[i] = p.rules[i].object(c)
		if objections[i] != (objection{}) {
			continue
		}
		allowed, err := p.rules[i].narrow(c)
		if err != nil {
			objections[i] = objection{"isCA", "true, since " + err.Error()}
			continue
		}
		if best == nil || allowsMore(allowed, best) {
			best = allowed
		}
	}

	if best == nil {
		return nil, controllers.Problemf(Denied, "the policy on %s has no rule for this certificate; change the request or the policy. %s",
			p.Source, describe(objections))
	}
	return best, nil
}

// allowsMore reports whether a has more DNS names and addresses than b, or as many names and a longer lifetime.
func allowsMore(a, b *pki.Request) bool {
	namesOfA := len(a.DNSNames) + len(a.IPAddresses)
	namesOfB := len(b.DNSNames) + len(b.IPAddresses)
	if namesOfA != namesOfB {
		return namesOfA > namesOfB
	}
	return a.Lifetime > b.Lifetime
}

// objection is the first thing in a certificate that a rule does not allow.
type objection struct{ field, value string }

// describe writes one sentence for each distinct objection, which names all the rules that raised it.
// The objections are in the order of the rules.
func describe(objections []objection) string {
	if len(objections) == 0 {
		return "It has no rules"
	}
	var sentences []string
	for i, o := range objections {
		alreadyDescribed := slices.Index(objections, o) < i
		if alreadyDescribed {
			continue
		}
		sentences = append(sentences, fmt.Sprintf("Not allowed by rule %s: %s %s", rulesThatRaised(o, objections), o.field, o.value))
	}
	return strings.Join(sentences, ". ")
}

// rulesThatRaised lists the indexes at which o occurs, and joins neighbours into a range: "[0] to [2], [5]".
func rulesThatRaised(o objection, objections []objection) string {
	var runs []string
	for i := 0; i < len(objections); i++ {
		if objections[i] != o {
			continue
		}
		first := i
		for i+1 < len(objections) && objections[i+1] == o {
			i++
		}
		if i == first {
			runs = append(runs, fmt.Sprintf("[%d]", first))
		} else {
			runs = append(runs, fmt.Sprintf("[%d] to [%d]", first, i))
		}
	}
	return strings.Join(runs, ", ")
}

// candidate is the certificate that the Issuer would issue for a Request. It is worked out once, and then checked against each
// rule.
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
	c := &candidate{Request: r, ips: r.IPAddresses, attributes: r.Attributes(), extKeyUsage: r.ExtKeyUsage}
	dnsNames := r.DNSNames
	if r.Issuer.ACME != nil {
		// An ACME CA adds the common name to the alternative names, and issues a server certificate whatever usages are requested.
		dnsNames, c.ips = r.Identifiers()
		c.extKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}

	if r.ForPod {
		c.ips = nil
	}

	for _, name := range dnsNames {
		// A pod's common name is its ServiceAccount, which often has the name of its Service.
		isCommonName := func(a pki.Attribute) bool { return !r.ForPod && a.Type == "CN" && strings.EqualFold(a.Value, name) }
		if !slices.Contains(r.Optional, name) || slices.ContainsFunc(c.attributes, isCommonName) {
			c.required = append(c.required, dnsName{name, labels(name)})
		}
	}
	return c
}

// object returns the rule's objection to c, or the zero objection if the rule allows c.
func (r *rule) object(c *candidate) objection {
	return cmp.Or(r.objectToRequester(c), r.objectToNames(c), r.objectToUsages(c))
}

func (r *rule) objectToRequester(c *candidate) objection {
	switch {
	case r.otherNamespaces:
		return objection{"any request", "from this namespace"}
	case c.IsCA && !r.isCA:
		return objection{"isCA", "true"}
	}
	return objection{}
}

func (r *rule) objectToNames(c *candidate) objection {
	if len(c.OtherNames) > 0 {
		return objection{"otherName", c.OtherNames[0].String()}
	}
	if i := slices.IndexFunc(c.required, func(name dnsName) bool { return !r.allowsDNSName(name, c) }); i >= 0 {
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
	return objection{}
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

	unlistedKeyUsage := c.KeyUsage &^ r.keyUsage
	switch {
	case r.limitsTenantCA(c) && len(tenantCAUsages(c)) == 0:
		return objection{"usage", spec.UsageName(c.extKeyUsage[0]) + " for an intermediate, unless the rule lists it in usages"}
	case len(c.extKeyUsage) == 0 && len(r.defaultUsages(c.IsCA)) == 0:
		return objection{"usages", "left out"}
	case !c.IsCA && c.KeyUsage&x509.KeyUsageCertSign != 0:
		return objection{"usage", "cert sign"}
	case !c.IsCA && unlistedKeyUsage&x509.KeyUsageCRLSign != 0:
		return objection{"usage", "crl sign"}
	}
	return objection{}
}

// defaultUsages returns the extended key usages to set if a request lists none, because a certificate without any is valid
// for every purpose. On a CA, the usages limit the leaves that it signs.
func (r *rule) defaultUsages(isCA bool) []x509.ExtKeyUsage {
	if len(r.extKeyUsage) == 0 {
		if isCA {
			return everydayUsages
		}
		return []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	return slices.DeleteFunc(slices.Clone(r.extKeyUsage), func(usage x509.ExtKeyUsage) bool {
		unusualForLeaf := !isCA && !slices.Contains(everydayUsages, usage)
		return usage == x509.ExtKeyUsageOCSPSigning || unusualForLeaf
	})
}

// allowsDNSName judges an alternative name of c. A short name is no pattern for a common name, since any user name looks like one.
func (r *rule) allowsDNSName(name dnsName, c *candidate) bool {
	if r.allowsHost(name.labels) {
		return true
	}
	service, namespace, isQualified := strings.Cut(name.text, ".")
	if r.shortNamesIn == "" || service == one || (isQualified && namespace != r.shortNamesIn) {
		return false
	}
	full := service + "." + r.shortNamesIn + ".svc"
	return slices.Contains(c.DNSNames, full) && r.allowsHost(labels(full))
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

// narrow returns as much of the request as the rule allows. Call it only if the rule has no objection to the request.
func (r *rule) narrow(c *candidate) (_ *pki.Request, err error) {
	allowed := *c.Request.Request
	isForbidden := func(name string) bool { return !r.allowsDNSName(dnsName{name, labels(name)}, c) }
	allowed.DNSNames = slices.DeleteFunc(slices.Clone(c.DNSNames), isForbidden)
	if c.ForPod {
		allowed.IPAddresses = slices.DeleteFunc(slices.Clone(c.IPAddresses), not(r.allowsIP))
	}
	if r.maxDuration > 0 {
		allowed.Lifetime = min(c.Lifetime, r.maxDuration)
		allowed.MaxLifetime = min(cmp.Or(c.MaxLifetime, r.maxDuration), r.maxDuration)
	}
	if len(c.extKeyUsage) == 0 {
		allowed.ExtKeyUsage = r.defaultUsages(c.IsCA)
	}
	if r.limitsTenantCA(c) {
		allowed.ExtKeyUsage = tenantCAUsages(c)
	}
	if c.IsCA {
		allowed.PathLenZero = true
		allowed.Constraints, err = r.constrain(c.Constraints, c.Issuer)
	}
	return &allowed, err
}
