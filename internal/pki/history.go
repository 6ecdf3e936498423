package pki

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/dates"
)

// MaxHistory is the most previous roots that a CA keeps at once. Each adds a
// cross-certificate to every leaf, and Java follows five intermediates at most.
const MaxHistory = 4

// DER is a certificate that is stored as base64 in JSON.
type DER struct{ *x509.Certificate }

// MarshalJSON implements json.Marshaler.
func (d DER) MarshalJSON() ([]byte, error) { return json.Marshal(d.Raw) }

// UnmarshalJSON implements json.Unmarshaler.
func (d *DER) UnmarshalJSON(data []byte) (err error) {
	var raw []byte
	if err = json.Unmarshal(data, &raw); err == nil {
		d.Certificate, err = x509.ParseCertificate(raw)
	}
	return err
}

// Retired is a root that no longer signs but is still trusted.
type Retired struct {
	Root DER `json:"root"`
	// Cross is the next root, signed by this one's key. A replaced root has none.
	Cross DER `json:"cross,omitzero"`
	// Until is when its last leaf expires.
	Until time.Time `json:"until"`
}

// History is the roots that came before one, newest first.
type History []Retired

// ParseHistory reads the history of root. It is empty if data is not that.
func ParseHistory(data []byte, root *x509.Certificate) History {
	var history History
	if json.Unmarshal(data, &history) != nil {
		return nil
	}
	for _, past := range history {
		if past.Root.Certificate == nil || past.Cross.Certificate == nil || ID(past.Cross.Certificate) != ID(root) {
			return nil
		}
		root = past.Root.Certificate
	}
	return history
}

// Rotate returns the history of next, which takes over from old. Through it, a
// leaf of next chains to old and to every root that old's leaves chained to.
func (h History) Rotate(old *Pair, next *x509.Certificate, until time.Time) (History, error) {
	if ID(old.Cert) == ID(next) {
		return h, nil
	}
	t := &x509.Certificate{
		RawSubject: next.RawSubject, SubjectKeyId: next.SubjectKeyId, PublicKey: next.PublicKey,
		NotBefore: next.NotBefore, NotAfter: dates.Earliest(next.NotAfter, old.Cert.NotAfter),
		KeyUsage: next.KeyUsage, ExtKeyUsage: next.ExtKeyUsage,
		BasicConstraintsValid: true, IsCA: true, MaxPathLen: -1,
	}
	constraintsOf(next).applyTo(t)
	cross, err := sign(t, old.Cert, old.Key)
	if err != nil {
		return nil, fmt.Errorf("cross-signing the new root: %w", err)
	}
	return append(History{{Root: DER{old.Cert}, Cross: DER{cross}, Until: dates.Earliest(until, cross.NotAfter).UTC()}}, h...), nil
}

// Prune drops roots whose time is up, and returns when to prune next. It works
// from the oldest on, since an older root is reached through the newer ones.
func (h History) Prune(now time.Time) (History, time.Time) {
	for len(h) > 0 {
		if until := h[len(h)-1].Until; now.Before(until) {
			return h, until
		}
		h = h[:len(h)-1]
	}
	return nil, time.Time{}
}

// Roots returns current, and the roots of the history.
func (h History) Roots(current ...*x509.Certificate) []*x509.Certificate {
	roots := slices.Clone(current)
	for _, past := range h {
		roots = append(roots, past.Root.Certificate)
	}
	return roots
}

// Chain returns the cross-certificates, in the order in which a leaf sends them.
func (h History) Chain() []*x509.Certificate {
	var chain []*x509.Certificate
	for _, past := range h {
		chain = append(chain, past.Cross.Certificate)
	}
	return chain
}
