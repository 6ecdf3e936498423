package trust

import (
	"context"
	"crypto"
	"crypto/x509"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// Heard is what a signer has told a remote Issuer. It binds only that Issuer and the CAs below it, and never enters a
// record, because whoever writes ConfigMaps can name any server.
type Heard struct {
	// Compromised are the pki.IDs of roots.
	Compromised []string `json:"compromised,omitempty"`
	// Revoked are the serial numbers of certificates, and Leaked the fingerprints of their keys. Both are in order.
	Revoked []string `json:"revoked,omitempty"`
	Leaked  []string `json:"leaked,omitempty"`
}

// issuerState is the part of an Issuer's state that says whom the Issuer depends on, and what it has published.
type issuerState struct {
	Heard Heard `json:"heard"`
	Trust struct {
		CA      string   `json:"ca"`
		Parents []string `json:"parents"`
	} `json:"trust"`
}

func readIssuerState(secret *corev1.Secret) (issuerState, error) {
	return storage.ReadState[issuerState](secret), nil
}

func (b *Book) stateOf(ctx context.Context, issuer string) (issuerState, error) {
	if b.states == nil {
		return b.offlineStates[storage.StateName(issuer)], nil
	}
	return b.states.Get(ctx, storage.StateName(issuer))
}

// PublishedCA returns the pki.ID of the CA that the named Issuer's state shows, or "".
func (b *Book) PublishedCA(ctx context.Context, issuer string) (string, error) {
	state, err := b.stateOf(ctx, issuer)
	return state.Trust.CA, err
}

// Distrust knows which certificates and keys must not be trusted, as far as some Issuers are concerned.
type Distrust struct {
	book        *Book
	compromised []CA
	heard       []Heard
}

// Distrust returns what the records say, together with what the named Issuers and those above them have heard.
func (b *Book) Distrust(ctx context.Context, issuers ...string) Distrust {
	d := Distrust{book: b, compromised: b.CAs.find(ctx, topicCompromised)}
	issuers = slices.Clone(issuers)
	for i := 0; i < len(issuers); i++ {
		if issuers[i] == "" || slices.Contains(issuers[:i], issuers[i]) {
			continue
		}
		// A state that cannot be read keeps its Issuer from being ready, and is reported there.
		state, _ := b.stateOf(ctx, issuers[i])
		d.heard = append(d.heard, state.Heard)
		issuers = append(issuers, state.Trust.Parents...)
	}
	return d
}

// CompromisedIDs returns the pki.ID of every compromised root.
func (d Distrust) CompromisedIDs() []string {
	var ids []string
	for _, ca := range d.compromised {
		ids = append(ids, ca.ID)
	}
	for _, heard := range d.heard {
		ids = append(ids, heard.Compromised...)
	}
	return ids
}

// IsEmpty reports whether no root is known to be compromised.
func (d Distrust) IsEmpty() bool { return len(d.CompromisedIDs()) == 0 }

// Compromised reports whether cert has the key of a compromised root.
func (d Distrust) Compromised(cert *x509.Certificate) bool {
	if slices.ContainsFunc(d.compromised, func(ca CA) bool { return ca.is(cert) }) {
		return true
	}
	return slices.ContainsFunc(d.heard, func(heard Heard) bool {
		return len(heard.Compromised) > 0 && slices.Contains(heard.Compromised, pki.ID(cert))
	})
}

// Without returns the roots that are not compromised.
func (d Distrust) Without(roots []*x509.Certificate) []*x509.Certificate {
	return without(roots, d.Compromised)
}

// Revoked reports whether cert is revoked, or will be as soon as its CA answers.
func (d Distrust) Revoked(ctx context.Context, cert *x509.Certificate) bool {
	serial := pki.Serial(cert)
	for _, ca := range d.book.CAs.find(ctx, topicRevoked+serial) {
		// Serial numbers that a person chose can be the same for two CAs.
		if ca.Certificate.Certificate == nil || pki.IssuedBy(cert, ca.Certificate.Certificate) {
			return true
		}
	}
	leaks := d.book.leaksOf(ctx, pki.KeyFingerprint(cert.PublicKey))
	if slices.ContainsFunc(leaks, func(leak Leak) bool { return leak.Serial == serial }) {
		return true
	}
	return slices.ContainsFunc(d.heard, func(heard Heard) bool { return isIn(heard.Revoked, serial) })
}

// Leaked reports whether a key must never be certified again.
func (d Distrust) Leaked(ctx context.Context, key crypto.PublicKey) bool {
	fingerprint := pki.KeyFingerprint(key)
	isKeyOf := func(ca CA) bool {
		return ca.Certificate.Certificate != nil && pki.SameKey(key, ca.Certificate.PublicKey)
	}
	return len(d.book.leaksOf(ctx, fingerprint)) > 0 ||
		slices.ContainsFunc(d.compromised, isKeyOf) ||
		slices.ContainsFunc(d.heard, func(heard Heard) bool { return isIn(heard.Leaked, fingerprint) })
}

func isIn(sorted []string, value string) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}

// HasHeard reports whether the named Issuer's signer has withdrawn any root or certificate.
func (b *Book) HasHeard(ctx context.Context, issuer string) bool {
	state, _ := b.stateOf(ctx, issuer)
	return len(state.Heard.Compromised)+len(state.Heard.Revoked) > 0
}
