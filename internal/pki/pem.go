// Package pki reads, makes and compares keys and certificates. It knows nothing
// of Kubernetes, and its errors never quote a key or what might be one.
package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxPEM is the most PEM text that is read at once. The public roots take a fifth of it.
const MaxPEM = 1 << 20

// Files that were joined or pasted leave other text on the line of a boundary,
// where encoding/pem would skip the block without a word.
var boundary = regexp.MustCompile(`(-----(?:BEGIN|END) [^-\r\n]+-----)\s*`)

// derFile is the Type of the one block that stands for a file in DER.
const derFile = "DER"

func pemBlocks(data []byte) ([]*pem.Block, error) {
	if len(data) > MaxPEM {
		return nil, fmt.Errorf("is larger than the limit of %d KiB", MaxPEM>>10)
	}
	if der := cryptobyte.String(data); der.SkipASN1(tags.SEQUENCE) && !bytes.Contains(data, []byte("-----BEGIN ")) {
		return []*pem.Block{{Type: derFile, Bytes: data}}, nil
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

// EncodeCertificates returns certs as PEM.
func EncodeCertificates(certs ...*x509.Certificate) []byte {
	var text bytes.Buffer
	for _, cert := range certs {
		// Base64 and the line breaks add less than a half.
		text.Grow(len(cert.Raw) * 3 / 2)
		// Neither a buffer nor a block without headers can fail.
		_ = pem.Encode(&text, &pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
	}
	return text.Bytes()
}
