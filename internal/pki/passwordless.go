package pki

import (
	"encoding/asn1"
	"errors"
	"io"

	"software.sslmate.com/src/go-pkcs12"
)

// pfx is the outside of a PKCS#12 file (RFC 7292, section 4).
type pfx struct {
	Version  int
	AuthSafe struct {
		ContentType asn1.ObjectIdentifier
		Content     []byte `asn1:"tag:0,explicit"`
	}
	MAC asn1.RawValue `asn1:"optional"`
}

// safes is the content of a keystore, as go-pkcs12 lays it out.
type safes struct{ Certificates, Key asn1.RawValue }

// passwordlessPKCS12 returns a keystore with no MAC, its certificates in the clear, and its key encrypted with the empty password.
//
// Java skips a key that is not encrypted, and without a password it skips certificates that are. go-pkcs12 encrypts both or
// neither, so the store is put together from one file of each kind.
func (p *Pair) passwordlessPKCS12(random io.Reader) ([]byte, error) {
	file, content, err := p.encodeSafes(pkcs12.Passwordless)
	if err != nil {
		return nil, err
	}
	_, encrypted, err := p.encodeSafes(pkcs12.Modern2023.WithRand(random))
	if err != nil {
		return nil, err
	}

	content.Key = encrypted.Key
	file.AuthSafe.Content, err = asn1.Marshal(content)
	if err != nil {
		return nil, err
	}
	return asn1.Marshal(file)
}

// encodeSafes encodes the pair with the empty password, and returns the file's parts.
func (p *Pair) encodeSafes(encoder *pkcs12.Encoder) (file pfx, content safes, err error) {
	der, err := p.encodePKCS12(encoder, "")
	if err != nil {
		return pfx{}, safes{}, err
	}
	_, fileErr := asn1.Unmarshal(der, &file)
	_, contentErr := asn1.Unmarshal(file.AuthSafe.Content, &content)
	return file, content, errors.Join(fileErr, contentErr)
}
