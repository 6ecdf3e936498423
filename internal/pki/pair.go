package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// Pair is a key, its certificate, and the chain and roots that are needed to verify the certificate.
type Pair struct {
	Key  crypto.Signer
	Cert *x509.Certificate
	// Chain is sent after Cert.
	Chain []*x509.Certificate
	// Roots are the certificates that the holder should trust. A certificate from an ACME CA has none.
	Roots []*x509.Certificate

	// rootsError is why ca.crt gave no Roots.
	rootsError error
}

// ParsePair reads the contents of tls.key, tls.crt and ca.crt. A ca.crt that cannot be read is not an error: see [Pair.Warning].
func ParsePair(keyPEM, certPEM, rootsPEM []byte) (*Pair, error) {
	chain, err := ParseRoots(certPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.crt %w", err)
	}
	if err := checkParsed(chain.Certificates[0]); err != nil {
		return nil, fmt.Errorf("tls.crt %w", err)
	}

	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("tls.key %w", err)
	}
	pair := &Pair{Key: key, Cert: chain.Certificates[0], Chain: chain.Certificates[1:]}
	if !SameKey(key.Public(), pair.Cert.PublicKey) {
		return nil, errMismatch
	}

	if len(rootsPEM) > 0 {
		roots, err := ParseRoots(rootsPEM)
		pair.Roots = roots.Certificates
		pair.rootsError = err
	}
	return pair, nil
}

// Warning describes what ParsePair could not read. It returns "" if ParsePair read everything.
func (p *Pair) Warning() string {
	notes := Roots{Certificates: p.Roots}.Notes()
	if p.rootsError != nil && len(p.Roots) == 0 {
		notes = append(notes, fmt.Sprintf("ca.crt is not kept, since it %v", p.rootsError))
	}
	for _, cert := range p.Chain {
		if err := checkParsed(cert); err != nil {
			notes = append(notes, fmt.Sprintf("Go clients reject the chain, since tls.crt %v", err))
		}
	}
	return Summary(notes)
}

var errMismatch = errors.New("tls.key does not match the certificate in tls.crt")

// FullChain is the certificate and then its chain.
func (p *Pair) FullChain() []*x509.Certificate {
	return append([]*x509.Certificate{p.Cert}, p.Chain...)
}

// ChainWithRoot is FullChain and then the one of Roots that signed the last certificate, if there is such a root.
func (p *Pair) ChainWithRoot() []*x509.Certificate {
	chain := p.FullChain()
	top := chain[len(chain)-1]
	if SelfSigned(top) {
		return chain
	}
	path, _ := Path(top, nil, p.Roots)
	return append(chain, path[1:]...)
}

// Verify checks that the certificate chains to one of roots. It ignores critical extensions that Go does not support, such as an
// alternative name extension that holds only otherNames.
func (p *Pair) Verify(roots []*x509.Certificate, now time.Time) error {
	handled := func(certs ...*x509.Certificate) (copies []*x509.Certificate) {
		for _, cert := range certs {
			copied := *cert
			copied.UnhandledCriticalExtensions = nil
			copies = append(copies, &copied)
		}
		return copies
	}
	_, err := handled(p.Cert)[0].Verify(x509.VerifyOptions{
		Roots: Pool(handled(roots...)), Intermediates: Pool(handled(p.Chain...)), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err
}

// Pool returns a pool of these certificates and no system roots. It leaves out outlines, which crypto/x509 cannot use.
func Pool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		if ParseError(cert) == nil {
			pool.AddCert(cert)
		}
	}
	return pool
}

// Fingerprint identifies a certificate.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// Serial is the serial number as OpenSSL prints it.
func Serial(cert *x509.Certificate) string { return SerialText(cert.SerialNumber) }

// SerialText is Serial for a bare number.
func SerialText(number *big.Int) string { return cmp.Or(fmt.Sprintf("%X", number.Bytes()), "00") }

// ParseSerial reads a serial number in hexadecimal, as certlet, OpenSSL, Vault or a browser shows it.
func ParseSerial(text string) (*big.Int, error) {
	digits := strings.ToLower(strings.NewReplacer(":", "", `"`, "").Replace(strings.Join(strings.Fields(text), "")))
	digits = strings.TrimPrefix(strings.TrimPrefix(digits, "serial="), "0x")
	// RFC 5280 allows 20 bytes, and some tools print a zero byte before them.
	if len(digits) > 2*21 || digits == "" || strings.Trim(digits, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%.80q is not a serial number of at most 20 bytes in hexadecimal, such as 5F3A09 or 5f:3a:09", text)
	}
	number, _ := new(big.Int).SetString(digits, 16)
	return number, nil
}

// Names returns the subject, unless it is empty, and every alternative name.
func Names(cert *x509.Certificate) []string {
	all := slices.Concat(cert.DNSNames, texts(cert.IPAddresses), texts(cert.URIs), cert.EmailAddresses, texts(OtherNames(cert)))
	if len(cert.Subject.Names) > 0 {
		return append([]string{cert.Subject.String()}, all...)
	}
	return all
}

// ID identifies a CA by subject and key. Certificates with one ID verify the same leaves.
func ID(cert *x509.Certificate) string {
	sum := sha256.Sum256(slices.Concat(cert.RawSubject, cert.RawSubjectPublicKeyInfo))
	return hex.EncodeToString(sum[:16])
}

// IDs returns the ID of each certificate, in order and without repeats.
func IDs(certs []*x509.Certificate) []string {
	var ids []string
	for _, cert := range certs {
		ids = append(ids, ID(cert))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// SignedBy reports whether cert names parent as its issuer and was signed by parent's key.
func SignedBy(cert, parent *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, parent.RawSubject) &&
		checkSignature(parent, cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// SelfSigned reports whether cert is signed by its own key.
func SelfSigned(cert *x509.Certificate) bool { return SignedBy(cert, cert) }

// Canonical returns certs once each, in an order that depends only on their content.
func Canonical(certs []*x509.Certificate) []*x509.Certificate {
	sorted := slices.SortedFunc(slices.Values(certs), func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return slices.CompactFunc(sorted, (*x509.Certificate).Equal)
}
