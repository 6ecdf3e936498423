package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// Key algorithms.
const (
	RSA     = "RSA"
	ECDSA   = "ECDSA"
	Ed25519 = "Ed25519"
)

// KeyType is an algorithm and a size in bits. The size is zero for Ed25519.
type KeyType struct {
	Algorithm string
	Size      int
}

// P256 is the type of the keys that certlet chooses itself.
var P256 = KeyType{ECDSA, 256}

func (t KeyType) String() string {
	if t.Size == 0 {
		return t.Algorithm
	}
	return fmt.Sprintf("%s %d", t.Algorithm, t.Size)
}

// TypeOf returns the type of a public key.
func TypeOf(key crypto.PublicKey) KeyType {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return KeyType{RSA, key.N.BitLen()}
	case *ecdsa.PublicKey:
		return KeyType{ECDSA, key.Curve.Params().BitSize}
	case ed25519.PublicKey:
		return KeyType{Algorithm: Ed25519}
	}
	return KeyType{Algorithm: "unknown"}
}

// Generate makes a key of this type.
func (t KeyType) Generate() (crypto.Signer, error) {
	switch t {
	case KeyType{RSA, t.Size}:
		return rsa.GenerateKey(rand.Reader, t.Size)
	case P256:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case KeyType{ECDSA, 384}:
		return ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	case KeyType{ECDSA, 521}:
		return ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	case KeyType{Algorithm: Ed25519}:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return nil, fmt.Errorf("cannot make a key of type %s", t)
}

// maxKeyDER is enough bytes for an RSA key of 16,384 bits. Validating a far larger key takes minutes.
const maxKeyDER = 10 << 10

// ParseKey reads a private key in PKCS#1, PKCS#8 or SEC 1, as PEM or DER. The data must hold exactly one key.
func ParseKey(data []byte) (crypto.Signer, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}

	var found *pem.Block
	for _, block := range blocks {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") && block.Type != derFile {
			continue
		}
		if found != nil {
			return nil, errors.New("holds more than one private key; leave only the one to use")
		}
		found = block
	}
	switch {
	case found == nil:
		return nil, errors.New("holds no PEM private key")
	case found.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(found.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, errors.New("is encrypted with a passphrase; decrypt it with `openssl pkey -in encrypted.key -out tls.key`")
	case len(found.Bytes) > maxKeyDER:
		return nil, errors.New("holds a key larger than the limit of 16,384 bits")
	}

	key, err := parseKeyDER(found)
	if err != nil {
		return nil, fmt.Errorf("is not a valid RSA, ECDSA (named curve P-256, P-384 or P-521) or Ed25519 key in PKCS#1, PKCS#8 or SEC 1 (%w)",
			ParserReason(err))
	}
	return key, nil
}

// parseKeyDER tries every format whatever the block's label says, as OpenSSL and crypto/tls do.
// The label only decides which error is returned if no format fits.
func parseKeyDER(block *pem.Block) (crypto.Signer, error) {
	key, pkcs8Err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if pkcs8Err == nil {
		signer, ok := key.(crypto.Signer)
		if !ok {
			return nil, errors.New("it is for key agreement, and cannot sign")
		}
		return signer, nil
	}
	rsaKey, rsaErr := x509.ParsePKCS1PrivateKey(block.Bytes)
	if rsaErr == nil {
		return rsaKey, nil
	}
	ecKey, ecErr := x509.ParseECPrivateKey(block.Bytes)
	if ecErr == nil {
		return ecKey, nil
	}

	switch block.Type {
	case "RSA PRIVATE KEY":
		return nil, rsaErr
	case "EC PRIVATE KEY":
		return nil, ecErr
	}
	return nil, pkcs8Err
}

// EncodeKey returns key as PEM: PKCS#8 if asked for or if the algorithm has no
// other form, and otherwise PKCS#1 or SEC 1.
func EncodeKey(key crypto.Signer, pkcs8 bool) ([]byte, error) {
	var block pem.Block
	var err error
	rsaKey, isRSA := key.(*rsa.PrivateKey)
	ecKey, isEC := key.(*ecdsa.PrivateKey)
	switch {
	case isRSA && !pkcs8:
		block.Type = "RSA PRIVATE KEY"
		block.Bytes = x509.MarshalPKCS1PrivateKey(rsaKey)
	case isEC && !pkcs8:
		block.Type = "EC PRIVATE KEY"
		block.Bytes, err = x509.MarshalECPrivateKey(ecKey)
	default:
		block.Type = "PRIVATE KEY"
		block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
	}
	return pem.EncodeToMemory(&block), err
}

// SameKey reports whether two public keys are equal.
func SameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}
