package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

var oidNameConstraints = asn1.ObjectIdentifier{2, 5, 29, 30}

// checkDirectoryNames applies the constraints on subjects that crypto/x509 lacks (RFC 5280, section 4.2.1.10).
func checkDirectoryNames(ca *x509.Certificate, subject pkix.RDNSequence) error {
	type subtree struct{ Base asn1.RawValue }
	var constraints struct {
		Permitted []subtree `asn1:"optional,tag:0"`
		Excluded  []subtree `asn1:"optional,tag:1"`
	}
	// Go clients pass over one that is not critical, so a certificate outside it may well be in use.
	i := slices.IndexFunc(ca.Extensions, func(e pkix.Extension) bool { return e.Critical && e.Id.Equal(oidNameConstraints) })
	if i < 0 || len(subject) == 0 {
		return nil
	}
	if _, err := asn1.Unmarshal(ca.Extensions[i].Value, &constraints); err != nil {
		return fmt.Errorf("the name constraints of the CA %s cannot be read (%w)", Describe(ca), parserReason(err))
	}
	directoryNames := func(subtrees []subtree) (names []pkix.RDNSequence) {
		const tagDirectoryName = 4
		for _, s := range subtrees {
			var name pkix.RDNSequence
			if _, err := asn1.Unmarshal(s.Base.Bytes, &name); s.Base.Tag == tagDirectoryName && err == nil {
				names = append(names, name)
			}
		}
		return names
	}
	holds := func(base pkix.RDNSequence) bool {
		return len(base) <= len(subject) && slices.EqualFunc(base, subject[:len(base)], sameRDN)
	}
	permitted, excluded := directoryNames(constraints.Permitted), directoryNames(constraints.Excluded)
	if len(permitted) > 0 && !slices.ContainsFunc(permitted, holds) {
		return fmt.Errorf("the CA %s permits only subjects that end in one of %q, and %q does not", Describe(ca), permitted, subject)
	}
	if i := slices.IndexFunc(excluded, holds); i >= 0 {
		return fmt.Errorf("the CA %s excludes subjects that end in %q", Describe(ca), excluded[i])
	}
	return nil
}

// sameRDN compares as OpenSSL does: whatever the string type, letter case and spacing.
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
	return !slices.ContainsFunc(slices.Concat([]*x509.Certificate{ca.Cert}, ca.Chain, ca.Roots), func(cert *x509.Certificate) bool {
		permitted := cert.PermittedDNSDomains
		return len(permitted) > 0 && !slices.ContainsFunc(permitted, holds) || slices.ContainsFunc(cert.ExcludedDNSDomains, holds)
	})
}
