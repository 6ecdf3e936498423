package spec

import (
	"crypto/x509"
	"slices"
	"strings"
)

// MissingUsages returns the extended usages that the spec asks for and cert lacks.
func (c *Certificate) MissingUsages(cert *x509.Certificate) (missing []string) {
	// A certificate with none is good for all.
	if len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) == 0 || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny) {
		return nil
	}
	for _, name := range c.Usages {
		name = strings.ToLower(strings.Join(strings.Fields(name), " "))
		if usage, extended := extKeyUsages[name]; extended && !slices.Contains(cert.ExtKeyUsage, usage) {
			missing = append(missing, name)
		}
	}
	return missing
}
