package policy

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// CheckSigned returns a Problem if a CA that chooses the content of a certificate has put a name into it, or a part of a
// subject, that one of the policies forbids. Usages and the lifetime are left out, since a public CA always chooses those.
func CheckSigned(policies []*Policy, cert *x509.Certificate) error {
	signed := &pki.Request{
		Subject:  pkix.RDNSequence{cert.Subject.Names},
		DNSNames: cert.DNSNames, IPAddresses: cert.IPAddresses, URIs: cert.URIs, EmailAddresses: cert.EmailAddresses,
		OtherNames: pki.OtherNames(cert), IsCA: cert.IsCA,
	}
	c := &candidate{Request: Request{Request: signed}, ips: signed.IPAddresses, attributes: signed.Attributes()}
	for _, name := range cert.DNSNames {
		c.required = append(c.required, dnsName{name, labels(strings.ToLower(name))})
	}

	for _, policy := range policies {
		objections := make([]objection, len(policy.rules))
		for i, r := range policy.rules {
			objections[i] = cmp.Or(r.objectToRequester(c), r.objectToNames(c))
		}
		if policy.Restricts() && !slices.Contains(objections, objection{}) {
			return controllers.Problemf(Denied, "the CA has put more into the certificate than the policy on %s allows, so it is not "+
				"delivered; change the policy, or the CA's settings, such as its role in Vault. %s", policy.Source, describe(objections))
		}
	}
	return nil
}
