package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"regexp"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

const (
	// minBase64 is the shortest run of base64 that is worth decoding. Even the smallest certificate is longer.
	minBase64 = 200
	// maxNesting is how many layers of base64 are decoded. Two reach the certificates in a kubeconfig that is itself in base64.
	maxNesting = 2
)

var (
	// certificateBlock ends a block at the first dash, so that a truncated block does not swallow the block after it.
	certificateBlock = regexp.MustCompile(`-----BEGIN (?:(?:X509 |TRUSTED )?CERTIFICATE|PKCS7)-----([^-]*)`)
	// padding is what indentation, quotes, comments and escaped line breaks put into a block's body.
	padding = regexp.MustCompile(`\\+[nrt]|[^A-Za-z0-9+/]+?`)
)

// Find searches a file of any kind for certificates, and returns each certificate once. It finds DER, PEM among other text, and
// either of them in base64, as in a kubeconfig. Some results may be outlines: see [ParseError]. It also counts the damaged PEM
// blocks.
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

	// If decoding fails, the text up to the failure is still searched.
	text, _ := DecodeText(data)
	for _, block := range certificateBlock.FindAllSubmatch(text, -1) {
		found := findDER(decodeBase64(padding.ReplaceAll(block[1], nil)))
		if len(found) == 0 {
			damaged++
		}
		certs = append(certs, found...)
	}

	for word := range bytes.FieldsFuncSeq(text, notBase64) {
		if nesting > 0 && len(word) >= minBase64 {
			inner, innerDamaged := find(decodeBase64(word), nesting-1)
			certs = append(certs, inner...)
			damaged += innerDamaged
		}
	}
	return certs, damaged
}

func notBase64(r rune) bool {
	switch {
	case r >= 'A' && r <= 'Z', r >= 'a' && r <= 'z', r >= '0' && r <= '9', r == '+', r == '/':
		return false
	}
	return true
}

// decodeBase64 returns as much as can be decoded.
func decodeBase64(text []byte) []byte {
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, text)
	return decoded
}

// findDER looks for a certificate at every offset, so it also finds the certificates inside PKCS#7 files and Java keystores.
func findDER(data []byte) (certs []*x509.Certificate) {
	for len(data) > 0 {
		cert, length := certificateAt(data)
		if cert == nil {
			data = data[1:]
			continue
		}
		certs = append(certs, cert)
		data = data[length:]
	}
	return certs
}

// certificateAt returns the certificate or outline with which data starts, and its length in bytes. It returns nil if there is none.
func certificateAt(data cryptobyte.String) (*x509.Certificate, int) {
	var raw cryptobyte.String
	if !data.ReadASN1Element(&raw, tags.SEQUENCE) {
		return nil, 0
	}
	// A certificate is too long for DER's one-byte length, so its second byte is above 0x80. This check rules out all text.
	if raw[1] <= 0x80 {
		return nil, 0
	}

	cert := outline(raw)
	if cert == nil || cert.NotAfter.IsZero() {
		return nil, 0
	}
	if parsed, err := x509.ParseCertificate(raw); err == nil {
		return parsed, len(raw)
	}
	return cert, len(raw)
}
