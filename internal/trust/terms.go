package trust

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
)

// Term is a period in which an Issuer signed with a CA, and published a root for it. It ends when the Issuer's next term begins.
// What a CA has succeeded is recorded per Issuer, so that no Issuer can add a root to another Issuer that has the same CA.
type Term struct {
	Issuer string `json:"issuer"`
	// Root is the root to which the CA's chain led.
	Root pki.DER `json:"root,omitzero"`
	// Parent is the Issuer that signed the CA, if the CA is an intermediate that a Certificate keeps.
	Parent string `json:"parent,omitempty"`
	// Since is when the term began. It is the zero time if only the root is known, and not when it was used.
	Since time.Time `json:"since,omitzero"`
	// LastLeaf is how long the root must stay published, beyond what the CA's own LastLeaf says.
	LastLeaf time.Time `json:"lastLeaf,omitzero"`
	// Dropped is when an admin last made this Issuer stop publishing the root.
	Dropped time.Time `json:"dropped,omitzero"`
	// Forget is set once the Issuer is found deleted. It is when the term leaves the record, unless the Issuer has come back.
	Forget   time.Time `json:"forget,omitzero"`
	Handover Handover  `json:"handover,omitzero"`
}

// Handover is what the leaves of an Issuer's earlier CAs wait for before they move to a new CA.
type Handover struct {
	Awaits Awaited `json:"awaits,omitempty"`
	// MoveAt is when the leaves move. It is the zero time until the Bundles have what is awaited.
	MoveAt time.Time `json:"moveAt,omitzero"`
}

// Awaited is what clients must have before they accept the leaves of a new CA. It is empty if they need nothing.
type Awaited string

const (
	// AwaitsRoot is for a CA that the old one did not cross-sign.
	AwaitsRoot Awaited = "root"
	// AwaitsCRL is for a CA whose predecessor had a CRL. A server that checks CRLs refuses a CA whose list it lacks.
	AwaitsCRL Awaited = "crl"
)

func (t Term) key() string {
	if t.Root.Certificate == nil {
		return t.Issuer
	}
	return t.Issuer + " " + pki.ID(t.Root.Certificate)
}

func (t Term) merge(other Term) Term {
	merged := t
	switch order := other.Since.Compare(t.Since); {
	case order > 0:
		merged = other
	case order == 0:
		merged.Parent = max(t.Parent, other.Parent)
		merged.Forget = dates.Latest(t.Forget, other.Forget)
		merged.Handover.Awaits = max(t.Handover.Awaits, other.Handover.Awaits)
		merged.Handover.MoveAt = dates.Latest(t.Handover.MoveAt, other.Handover.MoveAt)
	}
	merged.Root = longerLasting(t.Root, other.Root)
	merged.LastLeaf = dates.Latest(t.LastLeaf, other.LastLeaf)
	merged.Dropped = dates.Latest(t.Dropped, other.Dropped)
	return merged
}

// Term returns the CA's term for an Issuer and a root. Only those two are set if there is none.
func (ca CA) Term(issuer string, root *x509.Certificate) Term {
	wanted := Term{Issuer: issuer, Root: pki.DER{Certificate: root}}
	if i := slices.IndexFunc(ca.Terms, func(term Term) bool { return term.key() == wanted.key() }); i >= 0 {
		return ca.Terms[i]
	}
	return wanted
}

// Tenure is a Term, together with its CA.
type Tenure struct {
	Term
	CA CA
	// Ended is when the Issuer's next term began. It is the zero time for the present term, and if Since is.
	Ended time.Time
}

// IsPresent reports whether the Issuer has begun no term since.
func (t Tenure) IsPresent() bool { return !t.Since.IsZero() && t.Ended.IsZero() }

// IsDropped reports whether an admin has dropped the root since the term began, from this Issuer or from all.
func (t Tenure) IsDropped() bool {
	return t.CA.IsDropped() || (!t.Dropped.IsZero() && !t.Dropped.Before(t.Since))
}

// With returns the facts to merge into the record of the tenure's CA, so that the record holds the given version of the term.
func (t Tenure) With(term Term) CA { return CA{ID: t.CA.ID, Terms: []Term{term}} }

// Tenures are all the terms of one Issuer, the latest first.
type Tenures []Tenure

// Tenures returns the terms of the named Issuer.
func (b *Book) Tenures(ctx context.Context, issuer string) Tenures {
	var all Tenures
	for _, ca := range b.CAs.find(ctx, topicIssuer+issuer) {
		for _, term := range ca.Terms {
			if term.Issuer == issuer && term.Root.Certificate != nil {
				all = append(all, Tenure{Term: term, CA: ca})
			}
		}
	}

	slices.SortStableFunc(all, func(a, b Tenure) int { return b.Since.Compare(a.Since) })
	for i := 1; i < len(all) && !all[i].Since.IsZero(); i++ {
		all[i].Ended = all[i-1].Since
	}
	return all
}

// Present returns the term that the Issuer began last, if it has begun any.
func (all Tenures) Present() (Tenure, bool) {
	if len(all) == 0 || !all[0].IsPresent() {
		return Tenure{}, false
	}
	return all[0], true
}

// HasRoot reports whether any term is for this root.
func (all Tenures) HasRoot(root *x509.Certificate) bool {
	id := pki.ID(root)
	return slices.ContainsFunc(all, func(t Tenure) bool { return pki.ID(t.Root.Certificate) == id })
}

// LastLeaf returns when the last leaf of one of the terms expires, or the zero time if it is known to have signed none.
func (all Tenures) LastLeaf(t Tenure) time.Time {
	if present, found := all.Present(); found && present.CA.ID == t.CA.ID && !t.IsPresent() {
		// The CA goes on signing under another root, and its new leaves do not need this one.
		return t.LastLeaf
	}
	return dates.Latest(t.LastLeaf, t.CA.LastLeaf)
}

// NeededUntil returns until when the root and the CRL of one of the terms must stay published, once that term has ended.
func (all Tenures) NeededUntil(t Tenure, propagation time.Duration) time.Time {
	until := all.LastLeaf(t)
	if !t.Ended.IsZero() {
		until = dates.Latest(until, t.Ended.Add(propagation+MinOverlap).Round(time.Second))
	}
	if until.IsZero() {
		return until
	}
	return dates.Earliest(until, t.Root.NotAfter)
}
