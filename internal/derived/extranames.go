package derived

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"unicode"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
)

// checkExtraNames returns an error if an object has the annotation extra-names where it has no effect.
func checkExtraNames(kind string, annotations map[string]string) error {
	_, found := annotations[names.ExtraNamesAnnotation]
	_, asks := annotations[names.ServingCertAnnotation]
	switch {
	case found && kind != "Service":
		return fmt.Errorf("%s is read only on a Service; remove it, and list the names as hosts, or in a Certificate", names.ExtraNamesAnnotation)
	case found && !asks:
		return fmt.Errorf("%s has no effect without %s; add that, or remove it", names.ExtraNamesAnnotation, names.ServingCertAnnotation)
	}
	return nil
}

// addExtraNames adds those of an annotation's names that the certificate lacks. Errors name the annotation by its key.
func addExtraNames(certificate *spec.Certificate, key, annotation string) error {
	// No name contains any of these characters, so users may also write the list on several lines, or as a YAML list.
	separator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;[]\"'\uFEFF", r) }
	var dnsNames, addresses []string
	for item := range strings.FieldsFuncSeq(annotation, separator) {
		if ip := net.ParseIP(item); ip != nil {
			addresses = append(addresses, ip.String())
			continue
		}

		name, err := spec.DNSName(item)
		if err != nil {
			return fmt.Errorf("in %s, %q %w", key, diag.Truncate(item, 80), err)
		}
		looksLikeAddress := strings.Contains(name, ".") && strings.Trim(name, "0123456789.") == ""
		if looksLikeAddress {
			return fmt.Errorf("in %s, %q is neither an IP address nor a DNS name; correct it", key, name)
		}
		dnsNames = append(dnsNames, name)
	}

	certificate.DNSNames = union(certificate.DNSNames, dnsNames)
	certificate.IPAddresses = union(certificate.IPAddresses, addresses)
	return nil
}

// union puts the extra names last and sorted, so that reordering the annotation changes nothing.
func union(own, extra []string) []string {
	extra = slices.Compact(slices.Sorted(slices.Values(extra)))
	return slices.Concat(own, slices.DeleteFunc(extra, func(name string) bool { return slices.Contains(own, name) }))
}
