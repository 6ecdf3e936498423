package pki

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"slices"
	"strings"
	"time"
)

// RevocationReason is a reason code of RFC 5280, section 5.3.1.
type RevocationReason int

// RevocationReasons are the reasons that a certificate's holder may give, under the names that OpenSSL uses.
var RevocationReasons = map[string]RevocationReason{
	"unspecified": 0, "keyCompromise": 1, "affiliationChanged": 3, "superseded": 4, "cessationOfOperation": 5,
}

// ParseRevocationReason takes a name in any letter case, with or without hyphens or spaces.
func ParseRevocationReason(text string) (RevocationReason, bool) {
	joined := strings.NewReplacer("-", "", "_", "", " ", "").Replace(text)
	for name, reason := range RevocationReasons {
		if strings.EqualFold(name, joined) {
			return reason, true
		}
	}
	return 0, false
}

const crlBlock = "X509 CRL"

// SignCRL returns a certificate revocation list (CRL) with these entries, valid from now.
func (ca *CA) SignCRL(
	entries []x509.RevocationListEntry, number *big.Int, now time.Time, lifetime time.Duration,
) (*x509.RevocationList, error) {
	signer := *ca.Cert
	// crypto/x509 refuses a signer without a key usage or a subject key ID, though verifiers need neither. So fill them in on the
	// copy.
	signer.KeyUsage = cmp.Or(signer.KeyUsage, x509.KeyUsageCRLSign)
	if len(signer.SubjectKeyId) == 0 {
		signer.SubjectKeyId = []byte(ID(ca.Cert)[:20])
	}
	if !MaySignCRLs(ca.Cert) {
		return nil, ErrNoCRLSign
	}

	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		RevokedCertificateEntries: entries, Number: number, ThisUpdate: now.Add(-Backdate), NextUpdate: now.Add(lifetime),
	}, &signer, ca.Key)
	if err != nil {
		return nil, err
	}
	return x509.ParseRevocationList(der)
}

// MaySignCRLs reports whether verifiers accept a CRL from this CA.
func MaySignCRLs(ca *x509.Certificate) bool {
	return ca.KeyUsage == 0 || ca.KeyUsage&x509.KeyUsageCRLSign != 0
}

// ErrNoCRLSign means that the CA may not sign CRLs, so verifiers would reject them.
var ErrNoCRLSign = errors.New("its key usage lacks cRLSign")

// ListSignedBy reports whether a CRL names ca as its issuer, and was signed by ca's key.
func ListSignedBy(list *x509.RevocationList, ca *x509.Certificate) bool {
	return ListOf(list, ca) && checkSignature(ca, list.SignatureAlgorithm, list.RawTBSRevocationList, list.Signature) == nil
}

// ListOf reports whether a CRL names ca as its issuer, by subject and key ID. It does not check the signature.
func ListOf(list *x509.RevocationList, ca *x509.Certificate) bool {
	sameName := bytes.Equal(list.RawIssuer, ca.RawSubject)
	sameKeyID := len(ca.SubjectKeyId) == 0 || bytes.Equal(list.AuthorityKeyId, ca.SubjectKeyId)
	return sameName && sameKeyID
}

// EncodeCRLs returns lists as PEM.
func EncodeCRLs(lists ...*x509.RevocationList) (text []byte) {
	for _, list := range lists {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: crlBlock, Bytes: list.Raw})...)
	}
	return text
}

// DecodeCRLs is the reverse of EncodeCRLs. It stops at the first PEM block that is not a CRL, and returns nil if a CRL is damaged.
func DecodeCRLs(text []byte) (lists []*x509.RevocationList) {
	for {
		block, rest := pem.Decode(text)
		if block == nil || block.Type != crlBlock {
			return lists
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil
		}
		lists = append(lists, list)
		text = rest
	}
}

// Revokes reports whether the CRL lists cert as revoked.
func Revokes(list *x509.RevocationList, cert *x509.Certificate) bool {
	return bytes.Equal(list.RawIssuer, cert.RawIssuer) && ListsSerial(list, cert.SerialNumber)
}

// ListsSerial reports whether a CRL has an entry with this serial number.
func ListsSerial(list *x509.RevocationList, serial *big.Int) bool {
	return slices.ContainsFunc(list.RevokedCertificateEntries, func(entry x509.RevocationListEntry) bool {
		return entry.SerialNumber.Cmp(serial) == 0
	})
}
