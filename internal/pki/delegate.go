package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"time"
)

var (
	oidSubjectKeyID     = asn1.ObjectIdentifier{2, 5, 29, 14}
	oidKeyUsage         = asn1.ObjectIdentifier{2, 5, 29, 15}
	oidBasicConstraints = asn1.ObjectIdentifier{2, 5, 29, 19}

	// requested are the extensions that a CSR asks for. The CA adds any others.
	requested = []asn1.ObjectIdentifier{oidAltNames, oidKeyUsage, oidExtKeyUsage, oidBasicConstraints, oidNameConstraints}
)

// FullCSR returns a CSR in DER that holds the whole request, for a private CA that may honour all of it.
func (r *Request) FullCSR(key crypto.Signer) ([]byte, error) {
	t, err := r.template(r.Subject, key.Public(), URLs{}, time.Now())
	if err != nil {
		return nil, err
	}
	// crypto/x509 encodes usages and constraints only in a certificate, so they are taken from a draft that no CA signs.
	t.BasicConstraintsValid = r.IsCA
	t.SignatureAlgorithm = x509.UnknownSignatureAlgorithm
	draft, err := sign(t, &x509.Certificate{}, draftKey())
	if err != nil {
		return nil, err
	}
	return csrFor(draft, requested, r.Signature, key)
}

// CSRFor returns a request in DER with which a CA can certify the subject, key and extensions of cert.
func CSRFor(cert *x509.Certificate, key crypto.Signer) ([]byte, error) {
	// The certificates that cert has signed refer to it by its subject key ID, so the CSR asks to keep the ID.
	return csrFor(cert, append([]asn1.ObjectIdentifier{oidSubjectKeyID}, requested...), x509.UnknownSignatureAlgorithm, key)
}

// IsCSRFor reports whether csr has the subject and key of cert.
func IsCSRFor(csr *x509.CertificateRequest, cert *x509.Certificate) bool {
	return bytes.Equal(csr.RawSubject, cert.RawSubject) && SameKey(csr.PublicKey, cert.PublicKey)
}

func csrFor(cert *x509.Certificate, oids []asn1.ObjectIdentifier, algorithm x509.SignatureAlgorithm, key crypto.Signer) ([]byte, error) {
	extensions := slices.DeleteFunc(slices.Clone(cert.Extensions), func(e pkix.Extension) bool {
		return !slices.ContainsFunc(oids, e.Id.Equal)
	})
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		RawSubject: cert.RawSubject, ExtraExtensions: extensions, SignatureAlgorithm: algorithm,
	}, key)
}

// CommonName returns the common name of the subject, or "" if it has none.
func (r *Request) CommonName() string {
	var subject pkix.Name
	subject.FillFromRDNSequence(&r.Subject)
	return subject.CommonName
}

// FallbackCommonName returns the common name for a CA that insists on one, if the request has none: the first DNS name that
// fits, or else the first IP address. It returns "" if the request has a common name, or no such name.
func (r *Request) FallbackCommonName() string {
	if r.CommonName() != "" {
		return ""
	}
	for _, name := range slices.Concat(r.DNSNames, texts(r.IPAddresses)) {
		if len(name) <= MaxCommonName {
			return name
		}
	}
	return ""
}

// DiffersInIdentity is like Differs, but for a CA that chooses the lifetime, the usages, and all of the subject except the common
// name.
func (r *Request) DiffersInIdentity(cert *x509.Certificate) string {
	if field := r.differsInAltNamesOrKey(cert); field != "" {
		return field
	}
	commonName := cert.Subject.CommonName
	isFallback := commonName != "" && commonName == r.FallbackCommonName()
	switch {
	case commonName != r.CommonName() && !isFallback:
		return "commonName"
	case cert.IsCA != r.IsCA:
		return "isCA"
	case r.IsCA && !r.hasConstraints(cert):
		return "nameConstraints"
	}
	return ""
}

// ChainOf returns cert with the chain that can be built for it from others. The highest certificate reached is the Pair's only
// root.
func ChainOf(cert *x509.Certificate, others []*x509.Certificate) *Pair {
	pair := &Pair{Cert: cert}
	for top := cert; !SelfSigned(top); {
		if top != cert {
			pair.Chain = append(pair.Chain, top)
		}
		top = parentOf(top, others, pair.Chain)
		if top == nil {
			break
		}
		pair.Roots = []*x509.Certificate{top}
	}
	return pair
}

// SubjectOf returns a subject that holds only a common name. If commonName is "", the subject is empty.
func SubjectOf(commonName string) pkix.RDNSequence {
	return pkix.Name{CommonName: commonName}.ToRDNSequence()
}
