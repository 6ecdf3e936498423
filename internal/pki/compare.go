package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
	"time"
)

// lifetimeSlack covers other tools' backdating and rounding.
const lifetimeSlack = 2 * time.Minute

// Differs returns the first field of the spec that cert does not satisfy, or "".
// A lifetime may be short if it runs to signerEnd.
func (r *Request) Differs(cert *x509.Certificate, signerEnd time.Time) string {
	excess := cert.NotAfter.Sub(cert.NotBefore) - r.Lifetime
	capped := !signerEnd.IsZero() && !cert.NotAfter.Before(signerEnd)
	switch names := r.differsInAltNamesOrKey(cert); {
	case names != "":
		return names
	case !r.hasSubject(cert):
		return "subject"
	case cert.IsCA != r.IsCA:
		return "isCA"
	case r.keyUsage(cert.KeyUsage|r.ImpliedUsage) != r.keyUsage(r.KeyUsage|r.ImpliedUsage) || !sameSet(cert.ExtKeyUsage, r.ExtKeyUsage):
		return "usages"
	case !slices.Equal(ConstraintsOf(cert).texts(), r.Constraints.texts()):
		return "nameConstraints"
	case r.otherSignature(cert) && (signerOf(r.Signature) == signerOf(cert.SignatureAlgorithm) || SelfSigned(cert)):
		return "signatureAlgorithm"
	case excess > lifetimeSlack || excess < -lifetimeSlack && !capped:
		return "duration"
	}
	return ""
}

func (r *Request) differsInAltNamesOrKey(cert *x509.Certificate) string {
	switch {
	case TypeOf(cert.PublicKey) != r.Key:
		return "privateKey"
	case !sameSet(each(cert.DNSNames, strings.ToLower), r.DNSNames):
		return "dnsNames"
	case !sameSet(texts(cert.IPAddresses), texts(r.IPAddresses)):
		return "ipAddresses"
	case !sameSet(texts(cert.URIs), texts(r.URIs)):
		return "uris"
	case !sameSet(cert.EmailAddresses, r.EmailAddresses):
		return "emailAddresses"
	case !sameSet(texts(OtherNames(cert)), texts(r.OtherNames)):
		return "otherNames"
	}
	return ""
}

// Outlasts reports whether cert lasts longer than MaxLifetime.
func (r *Request) Outlasts(cert *x509.Certificate) bool {
	return r.MaxLifetime > 0 && cert.NotAfter.Sub(cert.NotBefore) > r.MaxLifetime+lifetimeSlack
}

// Warning says what a CA could not honour in cert, which Differs accepts, or is "".
func (r *Request) Warning(cert *x509.Certificate) string {
	if !r.otherSignature(cert) {
		return ""
	}
	return fmt.Sprintf("the CA's key cannot sign with %s, so it signed with %s; remove signatureAlgorithm",
		r.Signature, cert.SignatureAlgorithm)
}

func (r *Request) otherSignature(cert *x509.Certificate) bool {
	return r.Signature != x509.UnknownSignatureAlgorithm && cert.SignatureAlgorithm != r.Signature
}

// signerOf returns the type of key that makes such signatures.
func signerOf(algorithm x509.SignatureAlgorithm) x509.PublicKeyAlgorithm {
	for _, key := range []x509.PublicKeyAlgorithm{x509.RSA, x509.ECDSA, x509.Ed25519} {
		if strings.Contains(algorithm.String(), key.String()) {
			return key
		}
	}
	return x509.UnknownPublicKeyAlgorithm
}

// DiffersInNamesOrKey is Differs for a CA that honours only the names and the key.
func (r *Request) DiffersInNamesOrKey(cert *x509.Certificate) string {
	dnsNames, ips := r.Identifiers()
	switch {
	case TypeOf(cert.PublicKey) != r.Key:
		return "privateKey"
	case !sameSet(uncovered(each(cert.DNSNames, strings.ToLower)), dnsNames):
		return "dnsNames"
	case !sameSet(texts(cert.IPAddresses), texts(ips)):
		return "ipAddresses"
	}
	return ""
}

func (r *Request) hasSubject(cert *x509.Certificate) bool {
	have, want := attributes(cert.Subject.Names), attributes(slices.Concat(r.Subject...))
	if r.ImpliedSubject && len(have) == 0 {
		return true
	}
	if len(want) == 0 && len(have) > 0 && SelfSigned(cert) {
		want = attributes(slices.Concat(r.selfSignedSubject()...))
	}
	if !r.OrderedSubject {
		return sameSet(have, want)
	}
	// DER sorts the attributes within one name, so only the names have an order.
	for _, name := range r.Subject {
		if len(have) < len(name) || !sameSet(have[:len(name)], attributes(name)) {
			return false
		}
		have = have[len(name):]
	}
	return len(have) == 0
}

func attributes(all []pkix.AttributeTypeAndValue) []string {
	return each(all, func(a pkix.AttributeTypeAndValue) string {
		if ia5, ok := a.Value.(asn1.RawValue); ok {
			return fmt.Sprintf("%s=%s", a.Type, ia5.Bytes)
		}
		return fmt.Sprintf("%s=%v", a.Type, a.Value)
	})
}

func (c Constraints) texts() []string {
	var all []string
	for i, names := range [][]string{
		c.Permitted.DNS, c.Permitted.Emails, c.Permitted.URIs, texts(c.Permitted.IPs),
		c.Excluded.DNS, c.Excluded.Emails, c.Excluded.URIs, texts(c.Excluded.IPs),
	} {
		for _, name := range names {
			all = append(all, fmt.Sprint(i, c.Critical, name))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func sameSet[T comparable](a, b []T) bool {
	within := func(a, b []T) bool {
		return !slices.ContainsFunc(a, func(v T) bool { return !slices.Contains(b, v) })
	}
	return within(a, b) && within(b, a)
}

func texts[T fmt.Stringer](values []T) []string { return each(values, T.String) }

func each[T any](values []T, text func(T) string) []string {
	result := make([]string, len(values))
	for i, v := range values {
		result[i] = text(v)
	}
	return result
}
