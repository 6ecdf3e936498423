package pki

import (
	"crypto"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"strings"
)

// AttributeOIDs maps the short name of a subject's attribute, as in RFC 4514, to its OID.
var AttributeOIDs = map[string]string{
	"CN": "2.5.4.3", "SERIALNUMBER": "2.5.4.5", "C": "2.5.4.6", "L": "2.5.4.7", "ST": "2.5.4.8", "STREET": "2.5.4.9",
	"O": "2.5.4.10", "OU": "2.5.4.11", "POSTALCODE": "2.5.4.17",
	"UID": "0.9.2342.19200300.100.1.1", "DC": "0.9.2342.19200300.100.1.25", "EMAILADDRESS": "1.2.840.113549.1.9.1",
}

// Attribute is one part of a subject. Its Type is a key of AttributeOIDs, or else a dotted OID.
type Attribute struct{ Type, Value string }

// Attributes returns every attribute of the subject, including attributes whose type is repeated.
func (r *Request) Attributes() (all []Attribute) {
	for _, text := range attributes(slices.Concat(r.Subject...)) {
		oid, value, _ := strings.Cut(text, "=")
		all = append(all, Attribute{attributeType(oid), value})
	}
	return all
}

// attributeType returns the short name of oid, or oid itself if it has no short name.
func attributeType(oid string) string {
	for name, known := range AttributeOIDs {
		if known == oid {
			return name
		}
	}
	return oid
}

// encodeSubject returns the subject, in DER, for a certificate of this key.
func (r *Request) encodeSubject(subject pkix.RDNSequence, key crypto.PublicKey) ([]byte, error) {
	if r.keepsName(key) {
		return r.Predecessor.RawSubject, nil
	}
	return asn1.Marshal(r.laidOut(subject))
}

// keepsName reports whether the request renews a CA with the same key and the same attributes. Certificates name their CA
// by the very bytes of its subject, so those must then stay as they are.
func (r *Request) keepsName(key crypto.PublicKey) bool {
	old := r.Predecessor
	return old != nil && old.IsCA && SameKey(old.PublicKey, key) && len(old.Subject.Names) > 0 && r.HasSubject(old)
}

// ForSigner returns the request with its subject written out, for another certlet to sign.
func (r *Request) ForSigner(key crypto.PublicKey) *Request {
	sent := *r
	sent.Subject = r.laidOut(r.Subject)
	if r.keepsName(key) {
		var kept pkix.RDNSequence
		if _, err := asn1.Unmarshal(r.Predecessor.RawSubject, &kept); err == nil {
			sent.Subject = kept
		}
	}
	return &sent
}

// laidOut gives each attribute its own relative distinguished name (RDN), unless the user has written out the subject.
// crypto/x509 joins the values of one type in a single RDN, which DER sorts, and which many programs cannot read.
func (r *Request) laidOut(subject pkix.RDNSequence) pkix.RDNSequence {
	if r.OrderedSubject {
		return subject
	}
	var separate pkix.RDNSequence
	for _, attribute := range slices.Concat(subject...) {
		separate = append(separate, pkix.RelativeDistinguishedNameSET{attribute})
	}
	return separate
}
