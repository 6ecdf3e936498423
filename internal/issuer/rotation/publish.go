package rotation

import (
	"context"
	"crypto/x509"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// Follow records that an Issuer signs with ca, and returns what the Issuer must publish.
// before is what it has published so far, or nil.
func (r *Rotator) Follow(ctx context.Context, obj *objects.Object, ca *storage.CA, before *Trust, dropPrevious bool) (Trust, error) {
	name := obj.ID.Name
	if err := r.book.CA(ctx, pki.ID(ca.Cert)).CheckRoom(name); err != nil {
		return Trust{}, err
	}
	if err := r.recover(ctx, name, ca, before); err != nil {
		return Trust{}, err
	}

	// After a compromise no earlier root stays, whoever made it.
	if last, _ := r.book.Tenures(ctx, name).Present(); last.CA.IsCompromised() {
		if err := r.DropPrevious(ctx, obj); err != nil {
			return Trust{}, err
		}
	}
	if err := r.record(ctx, obj, ca); err != nil {
		return Trust{}, err
	}
	if dropPrevious {
		if err := r.DropPrevious(ctx, obj); err != nil {
			return Trust{}, err
		}
	}

	next, earlier := r.publish(ctx, name, ca)
	isPublished := before != nil && before.Covers(ca)
	err := r.handOver(ctx, name, ca, earlier, isPublished, &next)
	return next, err
}

// record notes the CA, a copy of its key if certlet made that, and the Issuer's term with it.
func (r *Rotator) record(ctx context.Context, obj *objects.Object, ca *storage.CA) error {
	name := obj.ID.Name
	tenures := r.book.Tenures(ctx, name)
	last, hasSigned := tenures.Present()
	own, err := r.describe(ctx, obj, ca.CA, ca.Made)
	if err != nil {
		return err
	}

	term := trust.Term{Issuer: name, Root: pki.DER{Certificate: ca.Root()}, Parent: ca.Parent, Since: last.Since}
	goesOn := hasSigned && last.CA.ID == own.ID && pki.ID(last.Root.Certificate) == pki.ID(ca.Root()) &&
		!last.IsDropped() && last.Forget.IsZero()
	if !goesOn {
		known := r.book.CA(ctx, own.ID)
		term.Since = trust.After(r.env.Clock.Now(), last.Since, known.Dropped, known.Term(name, ca.Root()).Dropped)
	}
	if !goesOn && hasSigned {
		term.Handover.Awaits = r.awaited(ctx, last, ca)
		if err := r.add(ctx, r.closing(ctx, last, own.ID)); err != nil {
			return err
		}
	}
	own.Terms = []trust.Term{term}

	for _, past := range ca.Previous {
		// A key that was never seen as the present one is older than the records.
		isNew := r.book.CA(ctx, pki.ID(past.Cert)).Certificate.Certificate == nil
		facts, err := r.describe(ctx, obj, past, isNew && ca.Made && pki.HasCertletKeyID(past.Cert))
		if err != nil {
			return err
		}
		if err := r.add(ctx, facts); err != nil {
			return err
		}
	}
	return r.add(ctx, own)
}

// describe returns the facts that say what a CA is, and where its key is.
func (r *Rotator) describe(ctx context.Context, obj *objects.Object, ca *pki.CA, made bool) (trust.CA, error) {
	facts := trust.CA{
		ID:          pki.ID(ca.Cert),
		Certificate: pki.DER{Certificate: ca.Cert},
		Secrets:     []string{obj.Issuer.CASecret()},
		Made:        made,
		InVault:     obj.Issuer.CA.VaultTransit != nil,
	}
	known := r.book.CA(ctx, facts.ID)
	if !made || known.Key != "" {
		return facts, nil
	}

	key, err := pki.EncodeKey(ca.Key, true)
	facts.Key = string(key)
	facts.KeyCopied = trust.After(r.env.Clock.Now(), known.KeyErased, known.Dropped)
	return facts, err
}

// closing returns the facts to record when a term ends. They say when its last leaf expires, and so how long its root must stay
// published. If the next term has the same CA, that time is recorded on the term, because the CA goes on signing.
func (r *Rotator) closing(ctx context.Context, last trust.Tenure, nextCA string) trust.CA {
	lastLeaf := r.lastLeaf(ctx, last.CA.ID)
	if last.CA.ID != nextCA {
		return trust.CA{ID: last.CA.ID, LastLeaf: lastLeaf}
	}
	term := last.Term
	term.LastLeaf = lastLeaf
	return last.With(term)
}

// awaited returns what clients must receive before certlet reissues the previous term's leaves from ca: the new root, or the new CRL.
// It returns "" if the leaves can move at once.
func (r *Rotator) awaited(ctx context.Context, last trust.Tenure, ca *storage.CA) trust.Awaited {
	_, crossSigned := pki.Path(ca.Cert, ca.Chain, []*x509.Certificate{last.Root.Certificate})
	lastIsOver := !last.Handover.MoveAt.IsZero() && !r.env.Clock.Now().Before(last.Handover.MoveAt)
	switch {
	case !crossSigned:
		return trust.AwaitsRoot
	case last.Handover.Awaits != "" && !lastIsOver && len(r.Earlier(ctx, last.Issuer)) > 0:
		// The previous rotation is still waiting, so this rotation waits for the same thing. A compromise leaves no earlier CA to wait with.
		return last.Handover.Awaits
	case last.CA.ID != pki.ID(ca.Cert) && last.CA.CRLNumber > 0:
		return trust.AwaitsCRL
	}
	return ""
}

// Earlier returns the terms that an Issuer has ended and whose leaves may still be in use, the latest first.
// It sets a timer for when the first of them is over.
func (r *Rotator) Earlier(ctx context.Context, name string) trust.Tenures {
	tenures := r.book.Tenures(ctx, name)
	now := r.env.Clock.Now()
	var earlier trust.Tenures
	for _, tenure := range tenures {
		until := tenures.NeededUntil(tenure, r.env.CAPropagation)
		if tenure.IsPresent() || tenure.IsDropped() || !now.Before(until) {
			continue
		}
		root := tenure.Root.Certificate
		if r.book.Distrust(ctx, tenure.Parent).Compromised(root) || r.droppedSince(ctx, root, tenure) {
			continue
		}
		controllers.WakeAt(ctx, until)
		earlier = append(earlier, tenure)
	}
	return earlier
}

// droppedSince reports whether the tenure's CA is an intermediate whose root an admin has dropped. That drop is recorded on the root's
// own record, and not on the tenure.
func (r *Rotator) droppedSince(ctx context.Context, root *x509.Certificate, tenure trust.Tenure) bool {
	return pki.ID(root) != tenure.CA.ID && r.book.CA(ctx, pki.ID(root)).IsDropped()
}

// publish returns the roots that go with ca, and the earlier terms whose roots are among them.
func (r *Rotator) publish(ctx context.Context, name string, ca *storage.CA) (Trust, trust.Tenures) {
	next := TrustIn(ca)
	next.Recorded = true
	parents := sets.New(ca.Parent)
	tenures := r.book.Tenures(ctx, name)

	var published trust.Tenures
	earlier := r.Earlier(ctx, name)
	for i, tenure := range earlier {
		root := tenure.Root.Certificate
		until := tenures.NeededUntil(tenure, r.env.CAPropagation)
		listed := slices.IndexFunc(next.Replaced, func(past pki.Retired) bool { return pki.ID(past.Root.Certificate) == pki.ID(root) })
		switch {
		case pki.HasCA(ca.Roots, root):
		case ca.RootsFromParent && tenure.Parent == ca.Parent:
			// The parent knows of every leaf under its roots, and has let this root go.
			continue
		case listed >= 0:
			next.Replaced[listed].Until = dates.Latest(next.Replaced[listed].Until, until)
		case tenures.LastLeaf(tenure).IsZero() && len(next.Replaced)+countNeeded(tenures, earlier[i+1:], ca) >= MaxPrevious:
			// A Secret that is replaced again and again must not add roots that have signed nothing.
			continue
		default:
			next.Replaced = append(next.Replaced, pki.Retired{Root: tenure.Root, Until: until})
		}
		parents.Insert(tenure.Parent)
		published = append(published, tenure)
	}

	// The order is that of the terms, oldest first, so that it stays the same when a root is added.
	slices.Reverse(next.Replaced)
	next.Parents = sets.List(parents.Delete(""))
	return next, published
}

// countNeeded returns how many roots, other than those of ca, the leaves of some of an Issuer's terms need.
func countNeeded(all, some trust.Tenures, ca *storage.CA) int {
	needed := sets.New[string]()
	for _, tenure := range some {
		if root := tenure.Root.Certificate; !all.LastLeaf(tenure).IsZero() && !pki.HasCA(ca.Roots, root) {
			needed.Insert(pki.ID(root))
		}
	}
	return needed.Len()
}

// handOver says in next when the leaves of the earlier terms move to ca. That is --ca-propagation after the Issuer and its
// Bundles have published what clients need for ca.
func (r *Rotator) handOver(ctx context.Context, name string, ca *storage.CA, earlier trust.Tenures, isPublished bool, next *Trust) error {
	present, _ := r.book.Tenures(ctx, name).Present()
	handover := present.Handover
	if handover.Awaits == "" || len(earlier) == 0 {
		return nil
	}

	moveAt := handover.MoveAt
	if moveAt.IsZero() {
		change := Change{Awaits: handover.Awaits, NewCA: pki.DER{Certificate: ca.Cert}, NewRoot: present.Root}
		for _, tenure := range earlier {
			change.OldRoots = append(change.OldRoots, tenure.Root)
			if tenure.CA.Certificate.Certificate != nil {
				change.OldCAs = append(change.OldCAs, tenure.CA.Certificate)
			}
		}
		hold := r.Decide(ctx, change, present.Since, isPublished)
		moveAt, next.Undecided, next.Lagging = hold.Until, hold.Undecided, hold.Lagging
	}
	if handover.Awaits == trust.AwaitsRoot {
		next.LeavesMoveAt = moveAt
	} else {
		next.CRLReachesAllAt = moveAt
	}

	if next.Undecided || !handover.MoveAt.IsZero() {
		return nil
	}
	term := present.Term
	term.Handover.MoveAt = moveAt
	return r.add(ctx, present.With(term))
}

// RootsWithLeaves returns the roots that an Issuer has signed under, and that certificates may still need.
func (r *Rotator) RootsWithLeaves(ctx context.Context, name string) []*x509.Certificate {
	var roots []*x509.Certificate
	tenures := r.book.Tenures(ctx, name)
	if present, found := tenures.Present(); found && !present.IsDropped() && r.env.Clock.Now().Before(tenures.LastLeaf(present)) {
		controllers.WakeAt(ctx, tenures.LastLeaf(present))
		roots = r.book.Distrust(ctx, present.Parent).Without([]*x509.Certificate{present.Root.Certificate})
	}
	for _, tenure := range r.Earlier(ctx, name) {
		roots = append(roots, tenure.Root.Certificate)
	}
	return roots
}
