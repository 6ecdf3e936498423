package policy

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
)

// ServiceShortNames returns the DNS names that a Service's certificate can do without: every name of the Service in dnsNames
// except <service>.<namespace>.svc. If dnsNames lacks that name, no name is optional.
func ServiceShortNames(service, namespace string, dnsNames []string) []string {
	kept := service + "." + namespace + ".svc"
	if !slices.Contains(dnsNames, kept) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(dnsNames), func(name string) bool {
		host := strings.TrimPrefix(name, "*.")
		namesService := host == service || host == service+"."+namespace || strings.HasPrefix(host+".", kept+".")
		return name == kept || !namesService
	})
}

// AsIssued returns r, narrowed in every way that a policy may have narrowed it when cert was issued. Use it in place of Admit's
// result when the policies cannot be read, or when a policy refuses the request.
func AsIssued(r Request, cert *x509.Certificate) *pki.Request {
	issued := *r.Request
	issued.DNSNames = slices.DeleteFunc(slices.Clone(r.DNSNames), func(name string) bool {
		return slices.Contains(r.Optional, name) && !slices.Contains(cert.DNSNames, name)
	})
	issued.Lifetime = min(r.Lifetime, cert.NotAfter.Sub(cert.NotBefore))
	if len(r.ExtKeyUsage) == 0 {
		issued.ExtKeyUsage = cert.ExtKeyUsage
	}
	if cert.MaxPathLenZero {
		issued.Constraints = pki.ConstraintsOf(cert)
	}
	return &issued
}

// Changes describes, for a status, how allowed differs from the request that was asked for. It returns "" if nothing was changed.
func Changes(asked, allowed *pki.Request) string {
	var changes []string
	if allowed.Lifetime < asked.Lifetime {
		changes = append(changes, "a policy cut the duration to "+dates.FormatDuration(allowed.Lifetime))
	}
	leftOut := slices.DeleteFunc(slices.Clone(asked.DNSNames), func(name string) bool {
		return slices.Contains(allowed.DNSNames, name)
	})
	if len(leftOut) > 0 {
		changes = append(changes, "a policy or the CA's name constraints left out "+strings.Join(leftOut, ", "))
	}
	if len(asked.ExtKeyUsage) < len(allowed.ExtKeyUsage) {
		changes = append(changes, "a policy set the usages")
	}
	if allowed.PathLenZero {
		changes = append(changes, "a policy set name constraints and path length 0")
	}
	return strings.Join(changes, "; ")
}
