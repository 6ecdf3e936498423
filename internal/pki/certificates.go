package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/certlet/certlet/internal/diag"
)

// Roots are certificates that certlet only copies and need not understand. Some may be outlines: see [ParseError].
type Roots struct {
	Certificates []*x509.Certificate
	// LeftOut describes whatever else the input held, such as a private key.
	LeftOut []string
}

// ParseRoots reads certificates from PEM, DER or PKCS#7. It returns an error if data holds no certificate.
func ParseRoots(data []byte) (Roots, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return Roots{}, err
	}

	var roots Roots
	for i, block := range blocks {
		var certs []*x509.Certificate
		switch block.Type {
		case "CERTIFICATE", "X509 CERTIFICATE", "TRUSTED CERTIFICATE", "PKCS7", "CMS", "PKCS #7 SIGNED DATA", derFile:
			certs, err = parseDER(block.Bytes)
		default:
			roots.LeftOut = append(roots.LeftOut, fmt.Sprintf("PEM block %d was left out, since it is %s", i+1, kindOfBlock(block.Type)))
			continue
		}

		switch {
		case err != nil && block.Type == derFile:
			return Roots{}, fmt.Errorf("holds no PEM certificate, and is not one in DER (%w)", err)
		case err != nil:
			return Roots{}, fmt.Errorf("holds a certificate (number %d) that is not valid X.509 (%w)", len(roots.Certificates)+1, err)
		case block.Type == "TRUSTED CERTIFICATE" && len(certs) == 1 && distrusted(block.Bytes):
			roots.LeftOut = append(roots.LeftOut, Describe(certs[0])+" was left out, since its trust settings rule out TLS servers")
		default:
			roots.Certificates = append(roots.Certificates, certs...)
		}
	}

	switch {
	case len(roots.Certificates) > 0:
		return roots, nil
	case len(roots.LeftOut) > 0:
		return Roots{}, fmt.Errorf("holds no PEM certificate to use (%s)", Summary(roots.LeftOut))
	}
	return Roots{}, errors.New(`holds no PEM certificate ("-----BEGIN CERTIFICATE-----")`)
}

// ParseCertificates is like ParseRoots, but for certificates that certlet itself must understand.
// A certificate that crypto/x509 cannot parse is an error, so the result holds no outline.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	roots, err := ParseRoots(data)
	if err != nil {
		return nil, err
	}
	for _, cert := range roots.Certificates {
		if err := checkParsed(cert); err != nil {
			return nil, err
		}
	}
	return roots.Certificates, nil
}

// Notes names what was left out, and the roots that were kept although Go cannot use them.
func (r Roots) Notes() []string {
	notes := slices.Clone(r.LeftOut)
	for _, cert := range r.Certificates {
		if err := ParseError(cert); err != nil {
			notes = append(notes, fmt.Sprintf("%s is kept, but Go programs ignore it (%v)", Describe(cert), err))
		}
	}
	return notes
}

// CheckUsable returns an error if a Go program, such as the API server, could use none of the roots.
func (r Roots) CheckUsable() error {
	var lastErr error
	for _, cert := range r.Certificates {
		lastErr = checkParsed(cert)
		if lastErr == nil {
			return nil
		}
	}
	return lastErr
}

// Summary joins notes into one message that is short enough for a status.
func Summary(notes []string) string {
	const shown = 8
	if len(notes) > shown {
		return fmt.Sprintf("%s; and %d more", strings.Join(notes[:shown], "; "), len(notes)-shown)
	}
	return strings.Join(notes, "; ")
}

// Describe names a certificate in a message.
func Describe(cert *x509.Certificate) string {
	return fmt.Sprintf("%q (SHA-256 %.8s)", diag.Truncate(cert.Subject.String(), 80), Fingerprint(cert))
}

// ParseError returns the reason why crypto/x509 cannot parse cert, or nil if it can. This package calls a certificate that cannot
// be parsed an outline. Only its raw bytes, subject, issuer, raw public key and dates are filled in.
func ParseError(cert *x509.Certificate) error {
	if cert.Version > 0 {
		return nil
	}
	_, err := x509.ParseCertificate(cert.Raw)
	return ParserReason(err)
}

func checkParsed(cert *x509.Certificate) error {
	if err := ParseError(cert); err != nil {
		return fmt.Errorf("holds a certificate, %s, that Go cannot parse (%w)", Describe(cert), err)
	}
	return nil
}

// ParserReason shortens a parser's error. It drops the part in which encoding/asn1 prints bytes of its input, which may be a key.
func ParserReason(err error) error {
	if err == nil {
		return nil
	}
	reason, _, _ := strings.Cut(err.Error(), " (")
	return errors.New(diag.Truncate(reason, 120))
}

// kindOfBlock describes a PEM block by its label. It never quotes the label, because the label is input and could hold a secret.
func kindOfBlock(label string) string {
	switch {
	case strings.HasSuffix(label, "PRIVATE KEY"):
		return "a private key"
	case strings.HasSuffix(label, "CRL"):
		return "a revocation list"
	case strings.HasSuffix(label, "REQUEST"):
		return "a certificate request"
	}
	return "not labelled CERTIFICATE"
}

var (
	oidSignedData = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 2}
	oidServerAuth = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 1}
	oidAnyUsage   = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

// parseDER reads the certificates of a PKCS#7 file. If der is not PKCS#7, it reads the certificates at the start of der.
func parseDER(der cryptobyte.String) ([]*x509.Certificate, error) {
	var pkcs7 struct {
		Type    asn1.ObjectIdentifier
		Content struct {
			Version          int
			Digests, Content asn1.RawValue
			Certificates     asn1.RawValue `asn1:"tag:0"`
		} `asn1:"explicit,tag:0"`
	}
	_, err := asn1.Unmarshal(der, &pkcs7)
	isPKCS7 := err == nil && pkcs7.Type.Equal(oidSignedData)
	if isPKCS7 {
		der = pkcs7.Content.Certificates.Bytes
	}

	var certs []*x509.Certificate
	for len(certs) == 0 || !der.Empty() {
		raw := der
		der.ReadASN1Element(&raw, tags.SEQUENCE)
		cert, err := x509.ParseCertificate(raw)
		if err != nil {
			cert = outline(raw)
		}
		if cert == nil {
			if len(certs) > 0 && !isPKCS7 {
				// What follows the certificates is trust settings or padding, which OpenSSL ignores too.
				break
			}
			return nil, ParserReason(err)
		}
		certs = append(certs, cert)
	}
	return certs, nil
}

// outline parses only the fields that are needed to copy and describe a certificate. It returns nil if raw is not a certificate.
func outline(raw []byte) *x509.Certificate {
	var c struct {
		TBS struct {
			Version                   int `asn1:"optional,explicit,tag:0"`
			Serial, Algorithm, Issuer asn1.RawValue
			Validity                  struct{ NotBefore, NotAfter asn1.RawValue }
			Subject, PublicKey        asn1.RawValue
		}
		Algorithm asn1.RawValue
		Signature asn1.BitString
	}
	if rest, err := asn1.Unmarshal(raw, &c); err != nil || len(rest) > 0 {
		return nil
	}
	cert := &x509.Certificate{
		Raw: raw, RawSubjectPublicKeyInfo: c.TBS.PublicKey.FullBytes,
		RawIssuer: c.TBS.Issuer.FullBytes, Issuer: parseName(c.TBS.Issuer.FullBytes),
		RawSubject: c.TBS.Subject.FullBytes, Subject: parseName(c.TBS.Subject.FullBytes),
	}
	// A date that cannot be read stays zero.
	_, _ = asn1.Unmarshal(c.TBS.Validity.NotBefore.FullBytes, &cert.NotBefore)
	_, _ = asn1.Unmarshal(c.TBS.Validity.NotAfter.FullBytes, &cert.NotAfter)
	return cert
}

// parseName reads a name that is only shown in messages, so it treats the bytes of every ASN.1 string type as text.
func parseName(der []byte) (name pkix.Name) {
	type attributeSET []struct {
		Type  asn1.ObjectIdentifier
		Value asn1.RawValue
	}
	var raw []attributeSET
	_, _ = asn1.Unmarshal(der, &raw)
	for _, a := range slices.Concat(raw...) {
		text := strings.ReplaceAll(string(a.Value.Bytes), "\x00", "")
		name.FillFromRDNSequence(&pkix.RDNSequence{{{Type: a.Type, Value: text}}})
	}
	return name
}

// distrusted reports whether the trust settings that OpenSSL puts after a TRUSTED CERTIFICATE rule out TLS servers.
// Plain PEM cannot carry the settings, so copying such a certificate would turn distrust into trust.
func distrusted(der cryptobyte.String) bool {
	der.SkipASN1(tags.SEQUENCE) // The certificate comes first.
	if der.Empty() {
		return false
	}

	var settings struct {
		Trust  []asn1.ObjectIdentifier `asn1:"optional"`
		Reject []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	if _, err := asn1.Unmarshal(der, &settings); err != nil {
		return true
	}

	coversServers := func(oid asn1.ObjectIdentifier) bool { return oid.Equal(oidServerAuth) || oid.Equal(oidAnyUsage) }
	rejected := slices.ContainsFunc(settings.Reject, coversServers)
	trustedOnlyForOtherUses := len(settings.Trust) > 0 && !slices.ContainsFunc(settings.Trust, coversServers)
	return rejected || trustedOnlyForOtherUses
}
