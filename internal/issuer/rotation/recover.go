package rotation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// recover adds the terms that an Issuer's other Secrets show, and that the records lack. They lack them if an earlier
// release wrote those Secrets, or if a record was deleted while certlet was not running.
func (r *Rotator) recover(ctx context.Context, name string, ca *storage.CA, before *Trust) error {
	var facts []trust.CA
	if before != nil {
		facts = r.recoverFromState(ctx, name, ca, *before)
	} else {
		facts = r.recoverFromLeaves(ctx, name, ca)
	}

	tenures := r.book.Tenures(ctx, name)
	for _, past := range ca.History {
		if !tenures.HasRoot(past.Root.Certificate) {
			facts = append(facts, rootUntil(name, past.Root, past.Until))
		}
	}
	return r.add(ctx, facts...)
}

// rootUntil returns the facts that keep a root published by an Issuer.
func rootUntil(issuer string, root pki.DER, until time.Time) trust.CA {
	return trust.CA{ID: pki.ID(root.Certificate), Terms: []trust.Term{{Issuer: issuer, Root: root, LastLeaf: until}}}
}

func (r *Rotator) recoverFromState(ctx context.Context, name string, ca *storage.CA, before Trust) []trust.CA {
	tenures := r.book.Tenures(ctx, name)
	now := r.env.Clock.Now()
	var facts []trust.CA
	for _, past := range before.Replaced {
		if !tenures.HasRoot(past.Root.Certificate) && now.Before(past.Until) {
			facts = append(facts, rootUntil(name, past.Root, past.Until))
		}
	}
	if slices.ContainsFunc(tenures, func(t trust.Tenure) bool { return t.CA.ID == before.CA && !t.Since.IsZero() }) {
		return facts
	}

	root := before.Current[0]
	if before.CA == pki.ID(ca.Cert) && pki.HasCA(before.current(), ca.Root()) {
		root = pki.DER{Certificate: ca.Root()}
	}
	for _, id := range before.Intermediates {
		// The last CRL of such a CA is published until it lapses.
		term := trust.Term{Issuer: name, Root: root, LastLeaf: now.Add(issuer.CRLLifetime).UTC()}
		facts = append(facts, trust.CA{ID: id, Terms: []trust.Term{term}})
	}

	last, _ := tenures.Present()
	term := trust.Term{Issuer: name, Root: root, Since: trust.After(now, last.Since), Handover: before.handover()}
	if before.CA == pki.ID(ca.Cert) {
		term.Parent = ca.Parent
	}
	// An earlier release knew the last leaf by its root. If the record was lost, any leaf may last as long as the root.
	lastLeaf := r.book.CA(ctx, pki.ID(root.Certificate)).LastLeaf
	if before.Recorded {
		lastLeaf = root.NotAfter
	}
	return append(facts, trust.CA{ID: before.CA, LastLeaf: lastLeaf, Terms: []trust.Term{term}})
}

// handover returns the wait that a Trust shows.
func (t Trust) handover() trust.Handover {
	var handover trust.Handover
	switch {
	case !t.LeavesMoveAt.IsZero():
		handover.Awaits = trust.AwaitsRoot
	case !t.CRLReachesAllAt.IsZero():
		handover.Awaits = trust.AwaitsCRL
	}
	if !t.Undecided {
		handover.MoveAt = t.Hold().Until
	}
	return handover
}

// recoverFromLeaves goes by the roots that the Issuer's leaves were last given. It cannot know which other leaves there are,
// so each root that the records lack stays until it expires.
func (r *Rotator) recoverFromLeaves(ctx context.Context, name string, ca *storage.CA) []trust.CA {
	tenures := r.book.Tenures(ctx, name)
	var facts []trust.CA
	hasSigned := false
	for _, secret := range r.leaves(observe.Ignore(ctx), name) {
		signer := storage.Signer(secret.Annotations[names.SignerAnnotation])
		if !signer.IsCA() || !IsKept(ctx, r.env.Objects, secret) {
			continue
		}
		hasSigned = hasSigned || signer == storage.ByCA(pki.ID(ca.Cert))
		given, _ := pki.ParseCertificates(secret.Data[names.CAKey])
		for _, root := range given {
			isListed := slices.ContainsFunc(facts, func(ca trust.CA) bool { return ca.ID == pki.ID(root) })
			if !isListed && !pki.HasCA(ca.Roots, root) && !tenures.HasRoot(root) {
				facts = append(facts, rootUntil(name, pki.DER{Certificate: root}, root.NotAfter))
			}
		}
	}

	own := r.book.CA(ctx, pki.ID(ca.Cert))
	if hasSigned && own.LastLeaf.IsZero() && len(own.Terms) == 0 {
		facts = append(facts, trust.CA{ID: own.ID, LastLeaf: ca.End})
	}
	if _, hasPresent := tenures.Present(); !hasPresent && slices.ContainsFunc(facts, func(f trust.CA) bool { return f.ID != own.ID }) {
		// Nor is it known whether clients have the present root yet, so leaves wait as for a CA that was replaced.
		term := trust.Term{
			Issuer: name, Root: pki.DER{Certificate: ca.Root()}, Parent: ca.Parent,
			Since: trust.After(r.env.Clock.Now()), Handover: trust.Handover{Awaits: trust.AwaitsRoot},
		}
		facts = append(facts, trust.CA{ID: own.ID, Terms: []trust.Term{term}})
	}
	return facts
}

// IsKept reports whether a Certificate keeps a Secret current. Any other Secret may hold roots that were dropped since, and no
// rotation moves its certificate. The read is not observed.
func IsKept(ctx context.Context, store *objects.Store, secret *corev1.Secret) bool {
	id := objects.ID{Kind: objects.Certificate, Name: secret.Annotations[names.CertificateNameAnnotation]}
	owner := store.Get(observe.Ignore(ctx), id)
	return owner != nil && owner.Certificate != nil && owner.Certificate.SecretName == secret.Name
}
