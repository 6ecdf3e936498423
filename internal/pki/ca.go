package pki

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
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
}

// ParseCA reads the contents of tls.key, tls.crt and ca.crt. The certificates
// may be in any order, and those outside the key's chain are left out.
func ParseCA(keyPEM, certPEM, rootsPEM []byte) (*CA, error) {
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.key %w", err)
	}
	certs, err := ParseCertificates(certPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.crt %w", err)
	}
	// A CA that was renewed with its key may stand beside its old certificate.
	own := longestLasting(certs, func(c *x509.Certificate) bool { return SameKey(key.Public(), c.PublicKey) })
	if own == nil {
		return nil, errMismatch
	}
	if len(rootsPEM) > 0 {
		roots, err := ParseCertificates(rootsPEM)
		if err != nil {
			return nil, fmt.Errorf("ca.crt %w", err)
		}
		certs = append(certs, roots...)
	}
	if len(certs) > maxCACertificates {
		return nil, fmt.Errorf("tls.crt and ca.crt hold more than the limit of %d certificates", maxCACertificates)
	}

	ca := &CA{Key: key, Cert: own, End: own.NotAfter}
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
	return ca, nil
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
	case !ca.Cert.IsCA:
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
	return nil
}

// Issue returns a certificate for key that verifies, and that ends no later than the CA.
func (ca *CA) Issue(r *Request, key crypto.Signer, urls URLs, now time.Time) (*Pair, error) {
	if r.IsCA && ca.Cert.MaxPathLenZero {
		return nil, errors.New("the CA has pathlen:0, so it cannot sign another CA")
	}
	t, err := r.template(r.Subject, key.Public(), urls, now)
	if err != nil {
		return nil, err
	}
	t.NotAfter = dates.Earliest(t.NotAfter, ca.End)
	cert, err := sign(t, ca.Cert, ca.Key)
	if err != nil {
		return nil, err
	}
	pair := &Pair{Key: key, Cert: cert, Chain: ca.Chain, Roots: ca.Roots}
	// A CA's own constraints can rule out what it just signed.
	if err := pair.Verify(ca.Roots, now); err != nil {
		return nil, fmt.Errorf("the certificate would not verify: %w", err)
	}
	return pair, nil
}
