package pki

import (
	"crypto/x509"
	"encoding/asn1"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

// OtherName is an alternative name of a type that crypto/x509 does not know.
type OtherName struct {
	OID   asn1.ObjectIdentifier
	Value string
}

func (o OtherName) String() string { return o.OID.String() + "=" + o.Value }

var oidAltNames = asn1.ObjectIdentifier{2, 5, 29, 17}

// The choices of GeneralName, RFC 5280 section 4.2.1.6.
var (
	tagOther = tags.Tag(0).ContextSpecific().Constructed()
	tagEmail = tags.Tag(1).ContextSpecific()
	tagDNS   = tags.Tag(2).ContextSpecific()
	tagURI   = tags.Tag(6).ContextSpecific()
	tagIP    = tags.Tag(7).ContextSpecific()
)

// altNames encodes all the alternative names, since they share one extension.
func (r *Request) altNames() ([]byte, error) {
	add := func(b *cryptobyte.Builder, tag tags.Tag, value string) {
		b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes([]byte(value)) })
	}
	var b cryptobyte.Builder
	b.AddASN1(tags.SEQUENCE, func(b *cryptobyte.Builder) {
		for _, name := range r.DNSNames {
			add(b, tagDNS, name)
		}
		for _, address := range r.EmailAddresses {
			add(b, tagEmail, address)
		}
		for _, ip := range r.IPAddresses {
			if short := ip.To4(); short != nil {
				ip = short
			}
			add(b, tagIP, string(ip))
		}
		for _, uri := range r.URIs {
			add(b, tagURI, uri.String())
		}
		for _, name := range r.OtherNames {
			b.AddASN1(tagOther, func(b *cryptobyte.Builder) {
				b.AddASN1ObjectIdentifier(name.OID)
				b.AddASN1(tagOther, func(b *cryptobyte.Builder) { add(b, tags.UTF8String, name.Value) })
			})
		}
	})
	return b.Bytes()
}

// OtherNames returns the other names on cert. Value is empty if it is not UTF-8 text.
func OtherNames(cert *x509.Certificate) []OtherName {
	var all cryptobyte.String
	for _, extension := range cert.Extensions {
		if value := cryptobyte.String(extension.Value); extension.Id.Equal(oidAltNames) {
			value.ReadASN1(&all, tags.SEQUENCE)
		}
	}
	var found []OtherName
	var name, wrapped cryptobyte.String
	var tag tags.Tag
	for all.ReadAnyASN1(&name, &tag) {
		var other OtherName
		if tag == tagOther && name.ReadASN1ObjectIdentifier(&other.OID) && name.ReadASN1(&wrapped, tagOther) {
			var text []byte
			wrapped.ReadASN1Bytes(&text, tags.UTF8String)
			other.Value = string(text)
			found = append(found, other)
		}
	}
	return found
}
