// Package pki reads, makes and compares keys and certificates. It knows nothing
// of Kubernetes, and its errors never quote their input, which may be secret.
package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxPEM is the most PEM text that is read at once. The public roots take a fifth of it.
const MaxPEM = 1 << 20

// Files that were joined or pasted leave other text on the line of a boundary,
// where encoding/pem would skip the block without a word.
var boundary = regexp.MustCompile(`(-----(?:BEGIN|END) [^-\r\n]+-----)\s*`)

func pemBlocks(data []byte) ([]*pem.Block, error) {
	if len(data) > MaxPEM {
		return nil, fmt.Errorf("is larger than the limit of %d KiB", MaxPEM>>10)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, errors.New("is not text")
	}
	rest := boundary.ReplaceAll(text, []byte("\n$1\n"))
	want := max(bytes.Count(rest, []byte("-----BEGIN ")), bytes.Count(rest, []byte("-----END ")))
	var blocks []*pem.Block
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		blocks = append(blocks, block)
	}
	if len(blocks) < want {
		return nil, errors.New("holds a PEM block that is cut short or damaged")
	}
	return blocks, nil
}

// ParseCertificates returns the certificates in PEM text, which must hold one
// or more. It passes over other blocks, keys among them.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("holds a certificate (number %d) that is not valid X.509", len(certs)+1)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New(`holds no PEM certificate ("-----BEGIN CERTIFICATE-----")`)
	}
	return certs, nil
}

// EncodeCertificates returns certs as PEM.
func EncodeCertificates(certs ...*x509.Certificate) []byte {
	var text []byte
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}
