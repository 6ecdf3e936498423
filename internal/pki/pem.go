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
)

// MaxPEM is the size, in bytes, of the largest PEM input that is read. A bundle of the public roots is about a fifth of this size.
const MaxPEM = 1 << 20

// boundary matches the BEGIN or END marker of a PEM block. In a file that was joined or pasted together, a marker may share its
// line with other text, and encoding/pem would silently skip the block. So pemBlocks first gives each marker a separate line.
var boundary = regexp.MustCompile(`(-----(?:BEGIN|END) [^-\r\n]+-----)\s*`)

// derFile is the Type of the single block that pemBlocks returns for a file in DER.
const derFile = "DER"

func pemBlocks(data []byte) ([]*pem.Block, error) {
	if len(data) > MaxPEM {
		return nil, fmt.Errorf("is larger than the limit of %d KiB", MaxPEM>>10)
	}
	der := cryptobyte.String(data)
	startsLikeDER := der.SkipASN1(tags.SEQUENCE)
	if startsLikeDER && !bytes.Contains(data, []byte("-----BEGIN ")) {
		return []*pem.Block{{Type: derFile, Bytes: data}}, nil
	}

	text, err := DecodeText(data)
	if err != nil {
		return nil, errors.New("is not text")
	}
	rest := boundary.ReplaceAll(text, []byte("\n$1\n"))
	want := max(bytes.Count(rest, []byte("-----BEGIN ")), bytes.Count(rest, []byte("-----END ")))

	var blocks []*pem.Block
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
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
		// Base64 and the line breaks make the text less than 50% larger than the DER.
		text.Grow(len(cert.Raw) * 3 / 2)
		// Encoding cannot fail, because the writer is a buffer and the block has no headers.
		_ = pem.Encode(&text, &pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
	}
	return text.Bytes()
}
