package trust

import (
	"context"
	"crypto/x509"
	"encoding/hex"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
)

// Guard is the last policy that was on a credential. It stays in force if the annotation or the credential goes.
type Guard struct {
	// Credential is in the form Secret/corp.
	Credential string `json:"credential"`
	// Policy is the text of the annotation, which may be "none". It counts only if Stated is set.
	Policy string `json:"policy,omitempty"`
	Stated bool   `json:"stated,omitempty"`
	// Since is when certlet first saw that text. It is the zero time for a policy from a backup, so that any live one stands.
	Since time.Time `json:"since,omitzero"`
	// CAs are those that the credential has held. The policy binds them in any Secret, and the CAs below them.
	CAs []GuardedCA `json:"cas,omitempty"`
}

// GuardedCA identifies a CA by its key.
type GuardedCA struct {
	// Key is a pki.KeyFingerprint. KeyID is the identifier by which the certificates that the CA signs name it, in hexadecimal.
	Key   string    `json:"key"`
	KeyID string    `json:"keyID,omitempty"`
	Until time.Time `json:"until"`
}

// GuardedCAOf describes the CA with this certificate.
func GuardedCAOf(cert *x509.Certificate) GuardedCA {
	return GuardedCA{Key: pki.KeyFingerprint(cert.PublicKey), KeyID: hex.EncodeToString(cert.SubjectKeyId), Until: cert.NotAfter}
}

// suffixOf turns Kind/name into something that can be part of a Secret's name.
func suffixOf(reference string) string {
	return strings.ToLower(strings.Replace(reference, "/", ".", 1))
}

func (g Guard) id() string { return suffixOf(g.Credential) }

func (g Guard) merge(other Guard) Guard {
	if other.Stated && (!g.Stated || other.Since.After(g.Since)) {
		g.Policy = other.Policy
		g.Stated = true
		g.Since = other.Since
	}
	g.CAs = union(g.CAs, other.CAs, func(ca GuardedCA) string { return ca.Key + ca.KeyID }, func(a, b GuardedCA) GuardedCA {
		a.Until = dates.Latest(a.Until, b.Until)
		return a
	})
	return g
}

func (g Guard) prune(now time.Time) Guard {
	g.CAs = without(g.CAs, func(ca GuardedCA) bool { return !now.Before(ca.Until) })
	return g
}

func (g Guard) topics() []string {
	var topics []string
	for _, ca := range g.CAs {
		topics = append(topics, ca.Key)
		if ca.KeyID != "" {
			topics = append(topics, ca.KeyID)
		}
	}
	return topics
}

// GuardsOver returns the credentials that have held any of these CAs. Each CA is given by its GuardedCA.Key or KeyID.
func (b *Book) GuardsOver(ctx context.Context, cas []string) []string {
	var credentials []string
	for _, ca := range cas {
		for _, guard := range b.Guards.find(ctx, ca) {
			credentials = append(credentials, guard.Credential)
		}
	}
	return credentials
}
