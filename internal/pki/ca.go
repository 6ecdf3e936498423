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
	// Chain is the intermediate certificates that a TLS peer sends after a leaf from this CA.
	Chain []*x509.Certificate
	// Roots are the certificates to which the CA's leaves chain.
	Roots []*x509.Certificate
	// End is the earliest expiry among the CA's certificate, its chain and its root.
	End time.Time

	// unused are the certificates of tls.crt and ca.crt that are outside the key's chain.
	unused []*x509.Certificate
	// leftOut describes whatever else tls.crt and ca.crt hold, such as a private key.
	leftOut []string
}

// ParseCA reads the contents of tls.key, tls.crt and ca.crt. The certificates may be in any order. Certificates outside the key's
// chain are left out.
func ParseCA(keyPEM, certPEM, rootsPEM []byte) (*CA, error) {
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.key %w", err)
	}
	return ParseCAFor(key, certPEM, rootsPEM)
}

// ParseCAFor is like ParseCA, but takes a key that is already loaded.
func ParseCAFor(key crypto.Signer, certPEM, rootsPEM []byte) (*CA, error) {
	parsed, err := ParseRoots(certPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.crt %w", err)
	}
	certs := parsed.Certificates
	leftOut := parsed.LeftOut

	// If the CA was renewed with the same key, tls.crt may hold both its old and its new certificate.
	own := longestLasting(certs, func(c *x509.Certificate) bool { return SameKey(key.Public(), c.PublicKey) })
	if own == nil {
		return nil, whyNoCertificate(certs)
	}

	if len(rootsPEM) > 0 {
		roots, err := ParseRoots(rootsPEM)
		if err != nil {
			return nil, fmt.Errorf("ca.crt %w", err)
		}
		certs = append(certs, roots.Certificates...)
		leftOut = append(leftOut, roots.LeftOut...)
	}
	if len(certs) > maxCACertificates {
		return nil, fmt.Errorf("tls.crt and ca.crt hold more than the limit of %d certificates", maxCACertificates)
	}

	ca := &CA{Key: key, Cert: own, End: own.NotAfter, leftOut: leftOut}
	ca.buildChain(certs)
	return ca, nil
}

// buildChain follows the signatures from the CA's certificate up through certs, and sets Chain, Roots, End and unused.
// If it reaches no self-signed certificate, the highest certificate that it reaches serves as the root.
func (ca *CA) buildChain(certs []*x509.Certificate) {
	top := ca.Cert
	for !SelfSigned(top) {
		ca.Chain = append(ca.Chain, top)
		parent := parentOf(top, certs, ca.Chain)
		if parent == nil {
			break
		}
		ca.End = dates.Earliest(ca.End, parent.NotAfter)
		top = parent
	}
	ca.Roots = []*x509.Certificate{top}

	path := ca.path()
	ca.unused = slices.DeleteFunc(Canonical(certs), func(c *x509.Certificate) bool { return slices.ContainsFunc(path, c.Equal) })
}

// parentOf returns the longest-lasting candidate that signed cert, or nil. It skips the certificates that are already
// in chain, so that CAs that signed each other do not make a loop.
func parentOf(cert *x509.Certificate, candidates, chain []*x509.Certificate) *x509.Certificate {
	return longestLasting(candidates, func(c *x509.Certificate) bool {
		return !slices.ContainsFunc(chain, c.Equal) && SignedBy(cert, c)
	})
}

// whyNoCertificate explains why none of certs matches the CA's key.
func whyNoCertificate(certs []*x509.Certificate) error {
	for _, cert := range certs {
		if err := checkParsed(cert); err != nil {
			return fmt.Errorf("tls.crt %w, and no other for tls.key; Go clients would refuse it too, so have it reissued", err)
		}
		if cert.PublicKeyAlgorithm == x509.UnknownPublicKeyAlgorithm {
			return fmt.Errorf("%w: %s has a type of key that Go lacks, such as RSA-PSS", errMismatch, Describe(cert))
		}
	}
	return errMismatch
}

// path returns every certificate that the CA's leaves depend on: the CA's certificate, its chain and its roots.
func (ca *CA) path() []*x509.Certificate {
	return Canonical(slices.Concat([]*x509.Certificate{ca.Cert}, ca.Chain, ca.Roots))
}

// longestLasting returns the candidate that fits and expires last, or nil.
func longestLasting(candidates []*x509.Certificate, fits func(*x509.Certificate) bool) *x509.Certificate {
	var best *x509.Certificate
	for _, c := range candidates {
		lastsLonger := best == nil || c.NotAfter.After(best.NotAfter)
		if lastsLonger && fits(c) {
			best = c
		}
	}
	return best
}

// Check returns an error if the CA cannot sign at the given time.
func (ca *CA) Check(now time.Time) error {
	// A version 1 certificate has no extensions that could mark it as a CA. Verifiers accept it as a CA if it is a root.
	isVersion1Root := ca.Cert.Version == 1 && bytes.Equal(ca.Cert.RawSubject, ca.Cert.RawIssuer)
	switch {
	case !ca.Cert.IsCA && !isVersion1Root:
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
	return ca.checkFIPS()
}

// onlyGoRejects are the critical extensions that OpenSSL handles and crypto/x509 may not.
var onlyGoRejects = map[string]string{
	oidNameConstraints.String(): "name constraint on directory names or other names",
	oidAltNames.String():        "alternative name of a type that Go lacks",
	"2.16.840.1.113730.1.1":     "Netscape certificate type",
}

// Warning returns a message about a CA that can sign but has flaws: which clients will reject it, and which certificates in its
// Secret Go could not use. It returns "" if there are no flaws.
func (ca *CA) Warning() string {
	var notes []string
	for _, cert := range ca.path() {
		for _, oid := range cert.UnhandledCriticalExtensions {
			notes = append(notes, fmt.Sprintf("Go clients reject this CA, since %s has a critical %s",
				Describe(cert), cmp.Or(onlyGoRejects[oid.String()], "extension "+oid.String())))
		}
		if isSHA1(cert.SignatureAlgorithm) && !slices.ContainsFunc(ca.Roots, cert.Equal) {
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

// whyUnused explains why cert is not in the chain although it may belong there. It returns nil if cert is clearly unrelated.
func (ca *CA) whyUnused(cert *x509.Certificate) error {
	if err := ParseError(cert); err != nil {
		return err
	}

	top := ca.Roots[0]
	chainIsComplete := bytes.Equal(top.RawIssuer, top.RawSubject)
	if chainIsComplete || !strings.EqualFold(top.Issuer.String(), cert.Subject.String()) {
		return nil
	}
	if !bytes.Equal(top.RawIssuer, cert.RawSubject) {
		return errors.New("its name is encoded otherwise in the certificate that it signed")
	}
	return checkSignature(cert, top.SignatureAlgorithm, top.RawTBSCertificate, top.Signature)
}

// Unused describes everything in tls.crt and ca.crt that is outside the CA's chain. It returns "" if there is nothing.
func (ca *CA) Unused() string {
	outside := func(cert *x509.Certificate) string { return Describe(cert) + " is outside the chain" }
	return Summary(append(each(ca.unused, outside), ca.leftOut...))
}

// Issue signs a certificate for key, and checks that the certificate verifies. The certificate expires no later than the CA. The
// returned Pair has no private key.
func (ca *CA) Issue(r *Request, key crypto.PublicKey, urls URLs, now time.Time) (*Pair, error) {
	if r.IsCA && ca.Cert.MaxPathLenZero {
		return nil, errors.New("the CA has pathlen:0, so it cannot sign another CA")
	}
	for _, cert := range ca.path() {
		if err := checkDirectoryNames(cert, r.laidOut(r.Subject)); err != nil {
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
		// Only the signature is left to verify, and crypto/x509 checked it while signing.
		// Checking it again would cost more than signing did.
		return pair, nil
	}

	// The CA's constraints can rule out the certificate that it just signed, so verify the certificate.
	// Go does not follow SHA-1 signatures, so an intermediate that is signed with SHA-1 counts as a root for this check.
	anchors := slices.DeleteFunc(slices.Clone(ca.Chain), func(c *x509.Certificate) bool { return !isSHA1(c.SignatureAlgorithm) })
	if err := pair.Verify(append(anchors, ca.Roots...), now); err != nil {
		return nil, fmt.Errorf("the certificate would not verify: %w", err)
	}
	return pair, nil
}

// unconstrainedRoot reports whether the CA is itself a root, has no name constraints, and can sign at the given time.
func (ca *CA) unconstrainedRoot(now time.Time) bool {
	isRoot := slices.ContainsFunc(ca.Roots, ca.Cert.Equal)
	constrained := slices.ContainsFunc(ca.Cert.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(oidNameConstraints) })
	return isRoot && !constrained && ca.Check(now) == nil
}
