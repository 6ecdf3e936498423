package pki

import (
	"cmp"
	"slices"
	"strings"
)

// AttributeOIDs are those of a subject's attributes, by their names in RFC 4514.
var AttributeOIDs = map[string]string{
	"CN": "2.5.4.3", "SERIALNUMBER": "2.5.4.5", "C": "2.5.4.6", "L": "2.5.4.7", "ST": "2.5.4.8", "STREET": "2.5.4.9",
	"O": "2.5.4.10", "OU": "2.5.4.11", "POSTALCODE": "2.5.4.17",
	"UID": "0.9.2342.19200300.100.1.1", "DC": "0.9.2342.19200300.100.1.25", "EMAILADDRESS": "1.2.840.113549.1.9.1",
}

// Attribute is one part of a subject. Its Type is a key of AttributeOIDs, or else a dotted OID.
type Attribute struct{ Type, Value string }

// Attributes returns all of the subject, however often a type comes in it.
func (r *Request) Attributes() (all []Attribute) {
	for _, text := range attributes(slices.Concat(r.Subject...)) {
		oid, value, _ := strings.Cut(text, "=")
		var known string
		for name := range AttributeOIDs {
			if AttributeOIDs[name] == oid {
				known = name
			}
		}
		all = append(all, Attribute{cmp.Or(known, oid), value})
	}
	return all
}
