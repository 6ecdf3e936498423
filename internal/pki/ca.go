package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/dates"
)

// maxCACertificates bounds the work of ordering a chain.
const maxCACertificates = 256

// CA signs certificates.
type CA struct {
	Key  crypto.Signer
	Cert *x509.Certificate
	// Chain is what a leaf sends after itself.
	Chain []*x509.Certificate
	// Roots are those to which its leaves chain.
	Roots []*x509.Certificate
	// End is when the first certificate that its leaves depend on expires.
	End time.Time

	// unused are the certificates of tls.crt and ca.crt that are outside the key's chain.
	unused []*x509.Certificate
	// leftOut is what else they hold.
	leftOut []string
}

// ParseCA reads the contents of tls.key, tls.crt and ca.crt. The certificates
// may be in any order, and those outside the key's chain are left out.
func ParseCA(keyPEM, certPEM, rootsPEM []byte) (*CA, error) {
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.key %w", err)
	}
	return ParseCAFor(key, certPEM, rootsPEM)
}

// ParseCAFor is ParseCA for a key that is already at hand.
func ParseCAFor(key crypto.Signer, certPEM, rootsPEM []byte) (*CA, error) {
	parsed, err := ParseRoots(certPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.crt %w", err)
	}
	certs, leftOut := parsed.Certificates, parsed.LeftOut
	// A CA that was renewed with its key may stand beside its old certificate.
	own := longestLasting(certs, func(c *x509.Certificate) bool { return SameKey(key.Public(), c.PublicKey) })
	if own == nil {
		return nil, whyNoCertificate(certs)
	}
	if len(rootsPEM) > 0 {
		roots, err := ParseRoots(rootsPEM)
		if err != nil {
			return nil, fmt.Errorf("ca.crt %w", err)
		}
		certs, leftOut = append(certs, roots.Certificates...), append(leftOut, roots.LeftOut...)
	}
	if len(certs) > maxCACertificates {
		return nil, fmt.Errorf("tls.crt and ca.crt hold more than the limit of %d certificates", maxCACertificates)
	}

	ca := &CA{Key: key, Cert: own, End: own.NotAfter, leftOut: leftOut}
	top := ca.Cert
	for !SelfSigned(top) {
		ca.Chain = append(ca.Chain, top)
		parent := longestLasting(certs, func(c *x509.Certificate) bool {
			return !slices.ContainsFunc(ca.Chain, c.Equal) && SignedBy(top, c)
		})
		if parent == nil {
			break
		}
		top, ca.End = parent, dates.Earliest(ca.End, parent.NotAfter)
	}
	ca.Roots = []*x509.Certificate{top}
	ca.unused = slices.DeleteFunc(Canonical(certs), func(c *x509.Certificate) bool { return slices.ContainsFunc(ca.path(), c.Equal) })
	return ca, nil
}

// whyNoCertificate explains why none of certs is seen to be the key's.
func whyNoCertificate(certs []*x509.Certificate) error {
	for _, cert := range certs {
		if err := checkParsed(cert); err != nil {
			return fmt.Errorf("tls.crt %w, and no other for tls.key", err)
		}
		if cert.PublicKeyAlgorithm == x509.UnknownPublicKeyAlgorithm {
			return fmt.Errorf("%w: %s has a type of key that Go lacks, such as RSA-PSS", errMismatch, Describe(cert))
		}
	}
	return errMismatch
}

// path is every certificate that its leaves depend on.
func (ca *CA) path() []*x509.Certificate {
	return Canonical(slices.Concat([]*x509.Certificate{ca.Cert}, ca.Chain, ca.Roots))
}

// longestLasting returns the candidate that fits and expires last, or nil.
func longestLasting(candidates []*x509.Certificate, fits func(*x509.Certificate) bool) *x509.Certificate {
	var best *x509.Certificate
	for _, c := range candidates {
		if (best == nil || c.NotAfter.After(best.NotAfter)) && fits(c) {
			best = c
		}
	}
	return best
}

// Check returns why the CA cannot sign at this time.
func (ca *CA) Check(now time.Time) error {
	switch {
	// A version 1 certificate has no extensions, and verifiers take one for a CA if it is a root.
	case !ca.Cert.IsCA && (ca.Cert.Version != 1 || !bytes.Equal(ca.Cert.RawSubject, ca.Cert.RawIssuer)):
		return errors.New("the certificate is not a CA (it lacks basicConstraints CA:TRUE)")
	case ca.Cert.KeyUsage != 0 && ca.Cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return errors.New("the certificate is not a CA (its key usage lacks keyCertSign)")
	case !now.Before(ca.Cert.NotAfter):
		return fmt.Errorf("the CA certificate expired at %s", dates.Format(ca.Cert.NotAfter))
	case !now.Before(ca.End):
		return fmt.Errorf("a certificate in the CA's chain expired at %s", dates.Format(ca.End))
	case now.Before(ca.Cert.NotBefore):
		return fmt.Errorf("the CA certificate is not valid until %s", dates.Format(ca.Cert.NotBefore))
	}
	for _, cert := range ca.path() {
		for _, oid := range cert.UnhandledCriticalExtensions {
			if onlyGoRejects[oid.String()] == "" {
				return fmt.Errorf("%s has the critical extension %s, so clients would reject all that it signs (%w)",
					Describe(cert), oid, x509.UnhandledCriticalExtension{})
			}
		}
	}
	return nil
}

// onlyGoRejects are the critical extensions that OpenSSL handles and crypto/x509 may not.
var onlyGoRejects = map[string]string{
	oidNameConstraints.String(): "name constraint on directory names or other names",
	oidAltNames.String():        "alternative name of a type that Go lacks",
	"2.16.840.1.113730.1.1":     "Netscape certificate type",
}

func signedWithSHA1(cert *x509.Certificate) bool {
	return cert.SignatureAlgorithm == x509.SHA1WithRSA || cert.SignatureAlgorithm == x509.ECDSAWithSHA1
}

// Warning says which clients reject a CA that can sign, and what Go could not use of its Secret. It is "" if all is well.
func (ca *CA) Warning() string {
	var notes []string
	for _, cert := range ca.path() {
		for _, oid := range cert.UnhandledCriticalExtensions {
			notes = append(notes, fmt.Sprintf("Go clients reject this CA, since %s has a critical %s",
				Describe(cert), cmp.Or(onlyGoRejects[oid.String()], "extension "+oid.String())))
		}
		if signedWithSHA1(cert) && !slices.ContainsFunc(ca.Roots, cert.Equal) {
			notes = append(notes, fmt.Sprintf("Go clients reject this CA, as do most others, since %s is signed with SHA-1", Describe(cert)))
		}
	}
	for _, cert := range ca.unused {
		if err := ca.whyUnused(cert); err != nil {
			notes = append(notes, fmt.Sprintf("%s is left out of the chain and of ca.crt (%v)", Describe(cert), err))
		}
	}
	if len(notes) == 0 {
		return ""
	}
	return Summary(notes) + "; if that matters to your clients, have the certificate reissued"
}

// whyUnused returns nil for a certificate that plainly has no part in the chain.
func (ca *CA) whyUnused(cert *x509.Certificate) error {
	top := ca.Roots[0]
	switch err := ParseError(cert); {
	case err != nil:
		return err
	case bytes.Equal(top.RawIssuer, top.RawSubject) || !strings.EqualFold(top.Issuer.String(), cert.Subject.String()):
		return nil
	case !bytes.Equal(top.RawIssuer, cert.RawSubject):
		return errors.New("its name is encoded otherwise in the certificate that it signed")
	}
	return cert.CheckSignature(top.SignatureAlgorithm, top.RawTBSCertificate, top.Signature)
}

// Unused names all in tls.crt and ca.crt that is outside the CA's chain, or is "".
func (ca *CA) Unused() string {
	outside := func(cert *x509.Certificate) string { return Describe(cert) + " is outside the chain" }
	return Summary(append(each(ca.unused, outside), ca.leftOut...))
}

// Issue returns a certificate that verifies, and that ends no later than the CA. The Pair has no key.
func (ca *CA) Issue(r *Request, key crypto.PublicKey, urls URLs, now time.Time) (*Pair, error) {
	if r.IsCA && ca.Cert.MaxPathLenZero {
		return nil, errors.New("the CA has pathlen:0, so it cannot sign another CA")
	}
	for _, cert := range ca.path() {
		if err := checkDirectoryNames(cert, r.Subject); err != nil {
			return nil, err
		}
	}
	t, err := r.template(r.Subject, key, urls, now)
	if err != nil {
		return nil, err
	}
	t.NotAfter = dates.Earliest(t.NotAfter, ca.End)
	if signerOf(r.Signature) != ca.Cert.PublicKeyAlgorithm {
		t.SignatureAlgorithm = x509.UnknownSignatureAlgorithm
	}
	cert, err := sign(t, ca.Cert, ca.Key)
	if err != nil {
		return nil, err
	}
	pair := &Pair{Cert: cert, Chain: ca.Chain, Roots: ca.Roots}
	if ca.unconstrainedRoot(now) && now.Before(cert.NotAfter) {
		// crypto/x509 has just checked the signature, which is all that is left, and costs more than to make it.
		return pair, nil
	}
	// A CA's own constraints can rule out what it just signed.
	// Go follows no SHA-1 signature, so the check ends below one.
	anchors := slices.DeleteFunc(slices.Clone(ca.Chain), func(c *x509.Certificate) bool { return !signedWithSHA1(c) })
	if err := pair.Verify(append(anchors, ca.Roots...), now); err != nil {
		return nil, fmt.Errorf("the certificate would not verify: %w", err)
	}
	return pair, nil
}

// unconstrainedRoot reports whether whatever the CA signs is one step from a root that can sign, and that rules out no name.
func (ca *CA) unconstrainedRoot(now time.Time) bool {
	constrains := func(e pkix.Extension) bool { return e.Id.Equal(oidNameConstraints) }
	return slices.ContainsFunc(ca.Roots, ca.Cert.Equal) && !slices.ContainsFunc(ca.Cert.Extensions, constrains) && ca.Check(now) == nil
}
