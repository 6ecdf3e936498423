// Package inspect shows what is in a Secret, a file or a server's handshake, and whether it verifies.
// Of a private key it keeps only the public half, so nothing here can print one.
package inspect

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pki"
)

// Subject is one thing to inspect. Its certificates are verified with the chains and roots in all of its parts.
type Subject struct {
	// Title is like "Secret web-tls", a file's name, or a server's address.
	Title string
	// ServerName, if set, is a name for which the first certificate must be valid.
	ServerName string

	parts []part
	// served means that a server sent the certificates. Only the first is judged then, and none of them is trusted.
	served bool
	// others are the names of what it holds besides certificates, keys and CRLs.
	others []string
}

// part is a file, or one key of a Secret or ConfigMap.
type part struct {
	// name is "" for a file.
	name string
	// format is "" for PEM and DER.
	format       string
	certificates []*x509.Certificate
	lists        []*x509.RevocationList
	// key is the public half of the part's private key, or nil.
	key crypto.PublicKey
	// isTrusted means that the certificates are there to be trusted, as in ca.crt.
	isTrusted bool
	// damage and locked say why some of the part could not be read: it is broken, or it needs a password.
	damage, locked string
	// caveat says what was not checked, although nothing is known to be broken.
	caveat string
}

// Kinds of damage that several formats have.
const (
	notBase64    = "is not valid base64"
	holdsNothing = "holds no certificate and no key"
)

func (p part) isEmpty() bool {
	return len(p.certificates) == 0 && len(p.lists) == 0 && p.key == nil && p.damage == "" && p.locked == ""
}

// FromServer returns the chain that a server has sent.
func FromServer(address, serverName string, chain []*x509.Certificate) Subject {
	return Subject{Title: "Server " + address, ServerName: serverName, served: true, parts: []part{{certificates: chain}}}
}

// ownKeys are what certlet keeps in a Secret for itself.
var ownKeys = []string{names.HistoryKey, names.PreviousKeysKey, names.StateKey, names.PendingKey}

// FromData returns what a Secret or ConfigMap holds. Each password is tried on each PKCS#12 file.
func FromData(title string, data map[string][]byte, passwords []string) Subject {
	s := Subject{Title: title}
	for _, key := range slices.SortedFunc(maps.Keys(data), usualFirst) {
		var found part
		if !slices.Contains(ownKeys, key) {
			found = readPart(data[key], passwords)
		}
		found.name = key
		found.isTrusted = key == names.CAKey

		// Some programs write an empty ca.crt when their CA sends no root.
		mustHoldPEM := key == corev1.TLSCertKey || key == corev1.TLSPrivateKeyKey || (key == names.CAKey && len(data[key]) > 0)
		if mustHoldPEM && found.isEmpty() {
			found.damage = holdsNothing
		}
		if found.isEmpty() {
			s.others = append(s.others, key)
		} else {
			s.parts = append(s.parts, found)
		}
	}
	return s
}

// usualFirst puts the keys of a TLS Secret before those that repeat their content.
func usualFirst(a, b string) int {
	usual := []string{names.CAKey, corev1.TLSPrivateKeyKey, corev1.TLSCertKey}
	return cmp.Or(cmp.Compare(slices.Index(usual, b), slices.Index(usual, a)), cmp.Compare(a, b))
}

// IsEmpty reports whether there is no certificate, key or CRL to show.
func (s Subject) IsEmpty() bool { return len(s.parts) == 0 }

// certificates returns those of all parts, each once.
func (s Subject) certificates() (all []*x509.Certificate) {
	seen := map[string]bool{}
	for _, p := range s.parts {
		for _, cert := range p.certificates {
			if !seen[string(cert.Raw)] {
				seen[string(cert.Raw)] = true
				all = append(all, cert)
			}
		}
	}
	return all
}

// roots returns the certificates that come as trusted, and the self-signed ones.
func (s Subject) roots() (roots []*x509.Certificate) {
	if s.served {
		return nil
	}
	for _, p := range s.parts {
		for _, cert := range p.certificates {
			if p.isTrusted || isRoot(cert) {
				roots = append(roots, cert)
			}
		}
	}
	return roots
}

// isRoot goes by the names alone. No verifier checks a root's own signature, and Go cannot check one made with SHA-1.
func isRoot(cert *x509.Certificate) bool {
	sameKeyID := len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId)
	return bytes.Equal(cert.RawIssuer, cert.RawSubject) && sameKeyID
}

// principals returns the certificates to judge: the leaves, and the one that each key belongs to. The others count only as
// links of their chains. If there is neither, as in a trust store, it returns all.
func (s Subject) principals() []*x509.Certificate {
	all := s.certificates()
	if s.served {
		return all[:1]
	}
	var principals []*x509.Certificate
	for _, cert := range all {
		hasKey := slices.ContainsFunc(s.parts, func(p part) bool { return p.key != nil && s.certificateFor(p.key) == cert })
		if hasKey || (!cert.IsCA && !isRoot(cert)) {
			principals = append(principals, cert)
		}
	}
	if len(principals) == 0 {
		return all
	}
	return principals
}

// certificateFor returns the first certificate for a key, or nil.
func (s Subject) certificateFor(key crypto.PublicKey) *x509.Certificate {
	for _, p := range s.parts {
		if i := slices.IndexFunc(p.certificates, func(cert *x509.Certificate) bool { return pki.SameKey(key, cert.PublicKey) }); i >= 0 {
			return p.certificates[i]
		}
	}
	return nil
}
