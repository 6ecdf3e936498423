package inspect

import (
	"bytes"
	"crypto"
	"crypto/fips140"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/certlet/certlet/internal/pki"
)

var (
	jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}
	// pkcs12Start matches, in hexadecimal, a SEQUENCE of any length that begins with the version 3 and another SEQUENCE.
	pkcs12Start = regexp.MustCompile(`^30(?:80|81..|82....|83......)02010330`)
	// usualPasswords are tried on every PKCS#12 file. The second is Java's default.
	usualPasswords = []string{"", "changeit"}
)

// readPart reads a file of any format. The result is empty if it holds nothing that is known.
func readPart(data []byte, passwords []string) part {
	switch {
	case len(data) > pki.MaxPEM:
		return part{damage: fmt.Sprintf("is larger than the limit of %d KiB", pki.MaxPEM>>10)}
	case pkcs12Start.MatchString(fmt.Sprintf("%.10x", data)):
		return readPKCS12(data, passwords)
	}

	var p part
	var damaged int
	p.certificates, damaged = pki.Find(data)
	if bytes.HasPrefix(data, jksMagic) {
		// Its certificates are in the clear, so it needs no password.
		p.format = "JKS"
		return p
	}

	lists, listsErr := pki.ParseCRLs(data)
	p.lists = lists
	key, keyErr := pki.ParseKey(data)
	text := withoutZeros(data)
	switch {
	case damaged > 0:
		p.damage = "holds a certificate that is cut short or damaged"
	case listsErr != nil && bytes.Contains(text, []byte("X509 CRL-----")):
		p.damage = listsErr.Error()
	case keyErr != nil && bytes.Contains(text, []byte("ENCRYPTED")) && bytes.Contains(text, []byte("PRIVATE KEY-----")):
		p.locked = "holds a private key with a passphrase, which was not opened"
	case keyErr != nil && bytes.Contains(text, []byte("PRIVATE KEY-----")):
		p.damage = keyErr.Error()
	}
	if keyErr == nil {
		p.key = key.Public()
	}
	return p
}

// withoutZeros lets a search for a marker find it in UTF-16 too.
func withoutZeros(data []byte) []byte { return bytes.ReplaceAll(data, []byte{0}, nil) }

// readPKCS12 also opens a file with the old algorithms on which Go would panic in FIPS 140-only mode. Finding such files is how a
// user prepares for that mode, and reading them protects nothing.
func readPKCS12(data []byte, passwords []string) (p part) {
	fips140.WithoutEnforcement(func() { p = decodePKCS12(data, passwords) })
	return p
}

func decodePKCS12(data []byte, passwords []string) part {
	p := part{format: "PKCS#12"}
	for _, password := range slices.Concat(passwords, usualPasswords) {
		key, leaf, chain, err := pkcs12.DecodeChain(data, password)
		if err == nil {
			p.certificates = append([]*x509.Certificate{leaf}, chain...)
			if signer, ok := key.(crypto.Signer); ok {
				p.key = signer.Public()
			}
			return p
		}
		if errors.Is(err, pkcs12.ErrIncorrectPassword) || errors.Is(err, pkcs12.ErrDecryption) {
			continue
		}

		p.certificates, err = pkcs12.DecodeTrustStore(data, password)
		if err == nil {
			p.isTrusted = true
			return p
		}
		// A file that has no password refuses any, so only the error for the empty one says that it is damaged.
		if password == "" {
			p.damage = "cannot be read as PKCS#12: " + pki.ParserReason(err).Error()
			return p
		}
	}
	p.locked = "is a PKCS#12 file whose password is not known; give the right one with --password-file"
	return p
}
