package pki

import (
	"crypto/sha1"
	"crypto/subtle"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/text/encoding/charmap"
)

// This file implements the JKS format because keystore-go treats each byte of a password as a character. If the password has a
// character beyond Latin-1, Java cannot open the store that keystore-go makes.
const (
	jksMagic      = 0xfeedfeed
	jksVersion    = 2
	jksKeyTag     = 1
	jksTrustTag   = 2
	jksDigestSalt = "Mighty Aphrodite"
)

var oidJKSKeyProtector = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 42, 2, 17, 1, 1}

// jksEntry is a protected key with its chain, or a root alone.
type jksEntry struct {
	key   []byte
	chain []*x509.Certificate
}

// JKS returns the key, its chain and its roots as a Java keystore.
func (p *Pair) JKS(alias, password string) ([]byte, error) {
	if err := checkFIPSJKS(); err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(p.Key)
	if err != nil {
		return nil, err
	}
	protected, err := protectKey(key, javaChars(password), salts(p.FullChain(), key, []byte(password)))
	if err != nil {
		return nil, err
	}
	entries := rootEntries(p.Roots)
	entries[strings.ToLower(alias)] = jksEntry{protected, p.FullChain()}
	return encodeJKS(entries, password)
}

// JKSTrustStore returns roots as a Java trust store.
func JKSTrustStore(roots []*x509.Certificate, password string) ([]byte, error) {
	if err := checkFIPSJKS(); err != nil {
		return nil, err
	}
	return encodeJKS(rootEntries(roots), password)
}

func checkFIPSJKS() error { return RefuseInFIPS("JKS, which uses SHA-1") }

func rootEntries(roots []*x509.Certificate) map[string]jksEntry {
	entries := map[string]jksEntry{}
	for i := range roots {
		alias := "ca"
		if i > 0 {
			alias = fmt.Sprintf("ca-%d", i)
		}
		entries[alias] = jksEntry{chain: roots[i : i+1]}
	}
	return entries
}

// javaChars returns a password in UTF-16, as Java holds it. A password that is not valid UTF-8 is read as Latin-1.
func javaChars(password string) (chars []byte) {
	if !utf8.ValidString(password) {
		password, _ = charmap.ISO8859_1.NewDecoder().String(password) // It cannot fail: every byte is a Latin-1 character.
	}
	for _, char := range utf16.Encode([]rune(password)) {
		chars = append(chars, byte(char>>8), byte(char))
	}
	return chars
}

func sha1Of(parts ...[]byte) []byte {
	sum := sha1.Sum(slices.Concat(parts...))
	return sum[:]
}

// protectKey encrypts a key so that Java's sun.security.provider.KeyProtector can decrypt it.
func protectKey(key, password []byte, random io.Reader) ([]byte, error) {
	stream := make([]byte, sha1.Size)
	if _, err := io.ReadFull(random, stream); err != nil {
		return nil, err
	}
	for len(stream) < sha1.Size+len(key) {
		stream = append(stream, sha1Of(password, stream[len(stream)-sha1.Size:])...)
	}

	salt := stream[:sha1.Size]
	encrypted := make([]byte, len(key))
	subtle.XORBytes(encrypted, key, stream[sha1.Size:])
	return asn1.Marshal(struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}{
		pkix.AlgorithmIdentifier{Algorithm: oidJKSKeyProtector, Parameters: asn1.NullRawValue},
		slices.Concat(salt, encrypted, sha1Of(password, key)),
	})
}

func encodeJKS(entries map[string]jksEntry, password string) ([]byte, error) {
	var b cryptobyte.Builder
	addText := func(text string) { b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(text)) }) }
	addData := func(data []byte) { b.AddUint32LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(data) }) }

	b.AddUint32(jksMagic)
	b.AddUint32(jksVersion)
	b.AddUint32(uint32(len(entries)))
	for _, alias := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[alias]
		if entry.key != nil {
			b.AddUint32(jksKeyTag)
		} else {
			b.AddUint32(jksTrustTag)
		}
		addText(alias)
		b.AddUint64(uint64(entry.chain[0].NotBefore.UnixMilli()))
		if entry.key != nil {
			addData(entry.key)
			b.AddUint32(uint32(len(entry.chain)))
		}
		for _, cert := range entry.chain {
			addText("X509")
			addData(cert.Raw)
		}
	}

	file, err := b.Bytes()
	digest := sha1Of(javaChars(password), []byte(jksDigestSalt), file)
	return append(file, digest...), err
}
