package policy

import (
	"crypto/x509"
	"slices"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

// rememberedTenants bounds the compiled copies of a policy.
const rememberedTenants = 1024

// For returns the policy as it applies to a namespace that asks through the signer. Only rules that list it count.
func (p *Policy) For(tenant string) (*Policy, error) {
	if known, ok := p.tenants.Get(tenant); ok {
		return known.(*Policy), nil
	}
	rules, err := compileAll(p.written, tenant, true)
	if err != nil {
		return nil, unreadable(p.Source, err)
	}
	compiled := &Policy{Source: p.Source, rules: rules}
	p.tenants.Add(tenant, compiled)
	return compiled, nil
}

// HasRules reports whether any rule is for its namespace.
func (p *Policy) HasRules() bool {
	return slices.ContainsFunc(p.rules, func(r rule) bool { return !r.otherNamespaces })
}

// Holds reports whether cert is a tenant's own. A ca Issuer writes that into the serial number.
// Other CAs choose theirs, so there it is whoever may ask for all its names, as in ACME.
func Holds(policies []*Policy, issuer *spec.Issuer, tenant string, cert *x509.Certificate) bool {
	if issuer.CA != nil {
		return pki.HeldBy(cert, tenant)
	}
	named := &pki.Request{
		DNSNames: cert.DNSNames, IPAddresses: cert.IPAddresses, URIs: cert.URIs, EmailAddresses: cert.EmailAddresses,
		OtherNames: pki.OtherNames(cert), IsCA: cert.IsCA,
	}
	// The CA may have added the rest of the subject.
	if named.Subject = pki.SubjectOf(cert.Subject.CommonName); len(named.Subject) == 0 &&
		len(pki.Names(cert)) <= min(len(cert.Subject.Names), 1) {
		return false
	}
	_, err := Admit(policies, Request{Request: named, Issuer: issuer})
	return err == nil
}
