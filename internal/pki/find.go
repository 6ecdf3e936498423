package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"regexp"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// minBase64 is less than the smallest certificate takes.
	minBase64 = 200
	// maxNesting reaches the certificates of a kubeconfig that was encoded once too often.
	maxNesting = 2
)

var (
	// A block ends at the first dash, so one that is cut short does not swallow the next.
	certificateBlock = regexp.MustCompile(`-----BEGIN (?:(?:X509 |TRUSTED )?CERTIFICATE|PKCS7)-----([^-]*)`)
	// padding is what indentation, quotes, comments and escaped line breaks put into a block's body.
	padding = regexp.MustCompile(`\\+[nrt]|[^A-Za-z0-9+/]+?`)
)

// Find returns the certificates anywhere in a file of any kind, each once: as DER, as PEM among other text,
// or as either in base64, as in a kubeconfig. Some may be outlines. It also counts the PEM blocks that are damaged.
func Find(data []byte) (certs []*x509.Certificate, damaged int) {
	certs, damaged = find(data, maxNesting)
	seen := map[string]bool{}
	return slices.DeleteFunc(certs, func(cert *x509.Certificate) bool {
		again := seen[string(cert.Raw)]
		seen[string(cert.Raw)] = true
		return again
	}), damaged
}

func find(data []byte, nesting int) (certs []*x509.Certificate, damaged int) {
	certs = findDER(data)
	// If that fails, the part before the failure is searched.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	for _, block := range certificateBlock.FindAllSubmatch(text, -1) {
		found := findDER(decodeBase64(padding.ReplaceAll(block[1], nil)))
		if certs = append(certs, found...); len(found) == 0 {
			damaged++
		}
	}
	for word := range bytes.FieldsFuncSeq(text, notBase64) {
		if nesting > 0 && len(word) >= minBase64 {
			inner, innerDamaged := find(decodeBase64(word), nesting-1)
			certs, damaged = append(certs, inner...), damaged+innerDamaged
		}
	}
	return certs, damaged
}

func notBase64(r rune) bool {
	return (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '+' && r != '/'
}

// decodeBase64 returns as much as can be decoded.
func decodeBase64(text []byte) []byte {
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, text)
	return decoded
}

// findDER looks at every offset, and so also into PKCS#7 files and Java keystores.
func findDER(data []byte) (certs []*x509.Certificate) {
	for len(data) > 0 {
		var raw cryptobyte.String
		var cert *x509.Certificate
		// A certificate's length takes more than one byte, which rules out all text.
		if rest := cryptobyte.String(data); rest.ReadASN1Element(&raw, tags.SEQUENCE) && raw[1] > 0x80 {
			cert = outline(raw)
		}
		if cert == nil || cert.NotAfter.IsZero() {
			data = data[1:]
			continue
		}
		if parsed, err := x509.ParseCertificate(raw); err == nil {
			cert = parsed
		}
		certs, data = append(certs, cert), data[len(raw):]
	}
	return certs
}
