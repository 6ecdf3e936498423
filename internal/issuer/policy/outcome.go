package policy

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/pki"
)

// ServiceShortNames returns the names that a Service's certificate can do without: all of its own but <service>.<namespace>.svc.
func ServiceShortNames(service, namespace string, dnsNames []string) []string {
	kept := service + "." + namespace + ".svc"
	if !slices.Contains(dnsNames, kept) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(dnsNames), func(name string) bool {
		host := strings.TrimPrefix(name, "*.")
		return name == kept || host != service && host != service+"."+namespace && !strings.HasPrefix(host+".", kept+".")
	})
}

// AsIssued is for when no policy can be asked, or one refuses. It returns r, less whatever an earlier policy may have taken from cert.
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

// Changes says, for a status, what was taken from a request. It is "" if nothing was.
func Changes(asked, allowed *pki.Request) string {
	var changes []string
	if allowed.Lifetime < asked.Lifetime {
		changes = append(changes, fmt.Sprintf("a policy cut the duration to %s", allowed.Lifetime))
	}
	if leftOut := slices.DeleteFunc(slices.Clone(asked.DNSNames), func(name string) bool {
		return slices.Contains(allowed.DNSNames, name)
	}); len(leftOut) > 0 {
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
