package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"slices"
	"strings"
)

var oidNameConstraints = asn1.ObjectIdentifier{2, 5, 29, 30}

// checkDirectoryNames checks subject against the CA's name constraints on directory names (RFC 5280, section 4.2.1.10), which
// crypto/x509 does not implement.
func checkDirectoryNames(ca *x509.Certificate, subject pkix.RDNSequence) error {
	// Go clients ignore such a constraint unless it is critical, so a certificate that breaks a non-critical one may be in use.
	i := slices.IndexFunc(ca.Extensions, func(e pkix.Extension) bool { return e.Critical && e.Id.Equal(oidNameConstraints) })
	if i < 0 || len(subject) == 0 {
		return nil
	}

	var constraints struct {
		Permitted []generalSubtree `asn1:"optional,tag:0"`
		Excluded  []generalSubtree `asn1:"optional,tag:1"`
	}
	if _, err := asn1.Unmarshal(ca.Extensions[i].Value, &constraints); err != nil {
		return fmt.Errorf("the name constraints of the CA %s cannot be read (%w)", Describe(ca), ParserReason(err))
	}
	permitted := directoryNames(constraints.Permitted)
	excluded := directoryNames(constraints.Excluded)

	holds := func(base pkix.RDNSequence) bool {
		return len(base) <= len(subject) && slices.EqualFunc(base, subject[:len(base)], sameRDN)
	}
	if len(permitted) > 0 && !slices.ContainsFunc(permitted, holds) {
		return fmt.Errorf("the CA %s permits only subjects that end in one of %q, and %q does not", Describe(ca), permitted, subject)
	}
	if i := slices.IndexFunc(excluded, holds); i >= 0 {
		return fmt.Errorf("the CA %s excludes subjects that end in %q", Describe(ca), excluded[i])
	}
	return nil
}

// generalSubtree is one entry of the name constraints extension.
type generalSubtree struct{ Base asn1.RawValue }

// directoryNames returns the directory names among subtrees, and skips every other type of name.
func directoryNames(subtrees []generalSubtree) []pkix.RDNSequence {
	const tagDirectoryName = 4
	var names []pkix.RDNSequence
	for _, subtree := range subtrees {
		if subtree.Base.Tag != tagDirectoryName {
			continue
		}
		var name pkix.RDNSequence
		if _, err := asn1.Unmarshal(subtree.Base.Bytes, &name); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// sameRDN compares two relative distinguished names as OpenSSL does: it ignores the string type, letter case and spacing.
func sameRDN(a, b pkix.RelativeDistinguishedNameSET) bool {
	fold := func(attribute string) string {
		oid, value, _ := strings.Cut(attribute, "=")
		return oid + "=" + strings.ToLower(strings.Join(strings.Fields(value), " "))
	}
	return sameSet(each(attributes(a), fold), each(attributes(b), fold))
}

// PermitsDNSName reports whether the name constraints of the CA's chain allow a host name or wildcard.
func (ca *CA) PermitsDNSName(name string) bool {
	holds := func(subtree string) bool {
		subtree = strings.ToLower(subtree)
		return subtree == "" || name == subtree || strings.HasSuffix(name, "."+strings.TrimPrefix(subtree, "."))
	}
	for _, cert := range slices.Concat([]*x509.Certificate{ca.Cert}, ca.Chain, ca.Roots) {
		permitted := len(cert.PermittedDNSDomains) == 0 || slices.ContainsFunc(cert.PermittedDNSDomains, holds)
		excluded := slices.ContainsFunc(cert.ExcludedDNSDomains, holds)
		if !permitted || excluded {
			return false
		}
	}
	return true
}

// PermitsAddress reports whether the name constraints of the CA's chain allow an IP address.
func (ca *CA) PermitsAddress(ip net.IP) bool {
	holds := func(network *net.IPNet) bool { return network.Contains(ip) }
	for _, cert := range slices.Concat([]*x509.Certificate{ca.Cert}, ca.Chain, ca.Roots) {
		permitted := len(cert.PermittedIPRanges) == 0 || slices.ContainsFunc(cert.PermittedIPRanges, holds)
		excluded := slices.ContainsFunc(cert.ExcludedIPRanges, holds)
		if !permitted || excluded {
			return false
		}
	}
	return true
}
