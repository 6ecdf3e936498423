package pki

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Pair is a key, its certificate, and what is needed to verify that.
type Pair struct {
	Key  crypto.Signer
	Cert *x509.Certificate
	// Chain is sent after Cert.
	Chain []*x509.Certificate
	// Roots are those that the holder should trust. There are none for ACME.
	Roots []*x509.Certificate
}

// ParsePair reads the contents of tls.key, tls.crt and ca.crt. The last may be anything.
func ParsePair(keyPEM, certPEM, rootsPEM []byte) (*Pair, error) {
	certs, err := ParseCertificates(certPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.crt %w", err)
	}
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.key %w", err)
	}
	if !SameKey(key.Public(), certs[0].PublicKey) {
		return nil, errMismatch
	}
	roots, _ := ParseCertificates(rootsPEM)
	return &Pair{Key: key, Cert: certs[0], Chain: certs[1:], Roots: roots}, nil
}

var errMismatch = errors.New("tls.key does not match the certificate in tls.crt")

// FullChain is the certificate and then its chain.
func (p *Pair) FullChain() []*x509.Certificate {
	return append([]*x509.Certificate{p.Cert}, p.Chain...)
}

// Verify checks that the certificate chains to one of roots.
func (p *Pair) Verify(roots []*x509.Certificate, now time.Time) error {
	leaf := *p.Cert
	// Go cannot handle a critical extension that holds only otherNames.
	leaf.UnhandledCriticalExtensions = nil
	_, err := leaf.Verify(x509.VerifyOptions{
		Roots: Pool(roots), Intermediates: Pool(p.Chain), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err
}

// Pool returns a pool of exactly these certificates.
func Pool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

// Fingerprint identifies a certificate.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// ID identifies a CA by subject and key. Certificates with one ID verify the same leaves.
func ID(cert *x509.Certificate) string {
	sum := sha256.Sum256(slices.Concat(cert.RawSubject, cert.RawSubjectPublicKeyInfo))
	return hex.EncodeToString(sum[:16])
}

// SignedBy reports whether parent's name and key are on cert.
func SignedBy(cert, parent *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, parent.RawSubject) &&
		parent.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// SelfSigned reports whether cert is signed by its own key.
func SelfSigned(cert *x509.Certificate) bool { return SignedBy(cert, cert) }

// Canonical returns certs once each, in an order that depends only on their content.
func Canonical(certs []*x509.Certificate) []*x509.Certificate {
	sorted := slices.SortedFunc(slices.Values(certs), func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return slices.CompactFunc(sorted, (*x509.Certificate).Equal)
}
