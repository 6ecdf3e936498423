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

// lifetimeSlack is how far a lifetime may differ from the request and still match, because other tools backdate and round.
const lifetimeSlack = 2 * time.Minute

// Differs returns the first field of the spec that cert does not satisfy, or "" if it satisfies them all.
// A lifetime that is too short is accepted if cert lasts until signerEnd, when its CA expires.
func (r *Request) Differs(cert *x509.Certificate, signerEnd time.Time) string {
	if field := r.differsInAltNamesOrKey(cert); field != "" {
		return field
	}
	switch {
	case !r.HasSubject(cert):
		return "subject"
	case cert.IsCA != r.IsCA:
		return "isCA"
	case !r.hasUsages(cert):
		return "usages"
	case !r.hasConstraints(cert):
		return "nameConstraints"
	case r.otherSignature(cert) && r.signatureCanBeMet(cert):
		return "signatureAlgorithm"
	case !r.hasLifetime(cert, signerEnd):
		return "duration"
	}
	return ""
}

func (r *Request) hasUsages(cert *x509.Certificate) bool {
	have := r.keyUsage(cert.KeyUsage | r.ImpliedUsage)
	want := r.keyUsage(r.KeyUsage | r.ImpliedUsage)
	return have == want && sameSet(cert.ExtKeyUsage, r.ExtKeyUsage)
}

func (r *Request) hasConstraints(cert *x509.Certificate) bool {
	return slices.Equal(ConstraintsOf(cert).texts(), r.Constraints.texts())
}

// signatureCanBeMet reports whether issuing cert again could give it the requested signature algorithm.
// A CA cannot sign with an algorithm that is for another type of key.
func (r *Request) signatureCanBeMet(cert *x509.Certificate) bool {
	return signerOf(r.Signature) == signerOf(cert.SignatureAlgorithm) || SelfSigned(cert)
}

func (r *Request) hasLifetime(cert *x509.Certificate, signerEnd time.Time) bool {
	excess := cert.NotAfter.Sub(cert.NotBefore) - r.Lifetime
	if excess > lifetimeSlack {
		return false
	}
	endsWithSigner := !signerEnd.IsZero() && !cert.NotAfter.Before(signerEnd)
	return excess >= -lifetimeSlack || endsWithSigner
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

// Warning describes the part of the request that the CA could not honour, in a certificate that Differs accepts. It returns "" if
// the CA honoured everything.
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

// signerOf returns the type of key that signs with the given algorithm.
func signerOf(algorithm x509.SignatureAlgorithm) x509.PublicKeyAlgorithm {
	for _, key := range []x509.PublicKeyAlgorithm{x509.RSA, x509.ECDSA, x509.Ed25519} {
		if strings.Contains(algorithm.String(), key.String()) {
			return key
		}
	}
	return x509.UnknownPublicKeyAlgorithm
}

// DiffersInNamesOrKey is like Differs, but for a CA that honours only the names and the key.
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

// HasSubject reports whether cert has the subject that was asked for.
func (r *Request) HasSubject(cert *x509.Certificate) bool {
	have := attributes(cert.Subject.Names)
	want := attributes(slices.Concat(r.Subject...))
	if r.ImpliedSubject && len(have) == 0 {
		return true
	}
	if len(want) == 0 && len(have) > 0 && SelfSigned(cert) {
		want = attributes(slices.Concat(r.selfSignedSubject()...))
	}
	if !r.OrderedSubject {
		return sameSet(have, want)
	}

	// DER sorts the attributes within each relative distinguished name (RDN), so only the order of the RDNs is compared.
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

// texts returns the constraints in a form for comparing, in which order and repeats make no difference.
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

// EndsWith reports whether cert lasts as long as its CA allows. An outside CA can be asked for that only to within minutes.
func EndsWith(cert, ca *x509.Certificate) bool {
	return ca.NotAfter.Sub(cert.NotAfter) <= lifetimeSlack
}
