package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"math/big"
)

// The serial number of a certificate with a Holder is random, and then a digest of that and the holder.
// The CA's signature covers it, so no record is needed of who was given what.
const serialRandom, serialDigest = 11, 8

func serialFor(holder string) *big.Int {
	random := make([]byte, serialRandom)
	_, _ = rand.Read(random) // It never fails.
	// A leading zero would be dropped.
	random[0] |= 0x40
	return new(big.Int).SetBytes(append(random, holderDigest(random, holder)...))
}

func holderDigest(random []byte, holder string) []byte {
	sum := sha256.Sum256(append(bytes.Clone(random), holder...))
	return sum[:serialDigest]
}

// HeldBy reports whether cert was made from a Request with this Holder.
func HeldBy(cert *x509.Certificate, holder string) bool {
	serial := cert.SerialNumber.Bytes()
	return len(serial) == serialRandom+serialDigest && bytes.Equal(serial[serialRandom:], holderDigest(serial[:serialRandom], holder))
}
