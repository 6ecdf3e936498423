package pki

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"slices"
)

// Path returns the certificates by which a verifier gets from cert to one of roots: cert, the part of chain that is
// needed, and the root. If there is no such way, it returns the certificates as far as the chain leads, and false.
//
// Path goes by names and key identifiers where it can, which is much faster than checking signatures. So use it only
// for a chain that has been verified before, or that certlet made itself.
func Path(cert *x509.Certificate, chain, roots []*x509.Certificate) (path []*x509.Certificate, reachesRoot bool) {
	path = []*x509.Certificate{cert}
	for top := cert; !slices.ContainsFunc(roots, top.Equal); top = path[len(path)-1] {
		if root := longestLasting(roots, func(root *x509.Certificate) bool { return IssuedBy(top, root) }); root != nil {
			return append(path, root), true
		}
		parent := longestLasting(chain, func(ca *x509.Certificate) bool {
			return !slices.ContainsFunc(path, ca.Equal) && IssuedBy(top, ca)
		})
		if parent == nil {
			return path, false
		}
		path = append(path, parent)
	}
	return path, true
}

// IssuedBy is like SignedBy, but takes the word of the key identifiers if both certificates have them and they match.
func IssuedBy(cert, parent *x509.Certificate) bool {
	if !bytes.Equal(cert.RawIssuer, parent.RawSubject) {
		return false
	}
	sameKeyID := len(cert.AuthorityKeyId) > 0 && bytes.Equal(cert.AuthorityKeyId, parent.SubjectKeyId)
	return sameKeyID || SignedBy(cert, parent)
}

// KeyFingerprint identifies a public key, whatever certificate it is in.
func KeyFingerprint(key crypto.PublicKey) string {
	// A key that cannot be encoded cannot be certified either, so it does not matter what it is called.
	der, _ := x509.MarshalPKIXPublicKey(key)
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:16])
}

// HasCertletKeyID reports whether a certificate's key identifier is derived from its key in the way that certlet does it.
func HasCertletKeyID(cert *x509.Certificate) bool {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return bytes.Equal(cert.SubjectKeyId, sum[:20])
}

// HasCA reports whether one of certs has the subject and key of ca.
func HasCA(certs []*x509.Certificate, ca *x509.Certificate) bool {
	return slices.ContainsFunc(certs, func(cert *x509.Certificate) bool {
		return bytes.Equal(cert.RawSubject, ca.RawSubject) && bytes.Equal(cert.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo)
	})
}

// ExcludedUsages returns the extended usages of the first certificate of a path that a CA above it rules out.
func ExcludedUsages(path []*x509.Certificate) (excluded []x509.ExtKeyUsage) {
	for _, usage := range path[0].ExtKeyUsage {
		rulesOut := func(ca *x509.Certificate) bool {
			return len(ca.ExtKeyUsage) > 0 && !slices.Contains(ca.ExtKeyUsage, x509.ExtKeyUsageAny) && !slices.Contains(ca.ExtKeyUsage, usage)
		}
		if usage != x509.ExtKeyUsageAny && slices.ContainsFunc(path[1:], rulesOut) {
			excluded = append(excluded, usage)
		}
	}
	return excluded
}

// Lowest returns the first of certs that has signed none of the others: the bottom of a chain that may be in any order.
// If every certificate has signed another, it returns the first.
func Lowest(certs []*x509.Certificate) *x509.Certificate {
	certs = certs[:min(len(certs), maxCACertificates)]
	for _, candidate := range certs {
		isChild := func(c *x509.Certificate) bool { return ID(c) != ID(candidate) && SignedBy(c, candidate) }
		if !slices.ContainsFunc(certs, isChild) {
			return candidate
		}
	}
	return certs[0]
}

// AllowsNoUsage reports whether the CAs of a path rule out every extended usage of its first certificate.
func AllowsNoUsage(path []*x509.Certificate) bool {
	excluded := ExcludedUsages(path)
	return len(excluded) > 0 && len(excluded) == len(path[0].ExtKeyUsage)
}
