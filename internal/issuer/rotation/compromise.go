package rotation

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// Prepare is issuer.RootKeeper.PrepareRoot.
func (r *Rotator) Prepare(ctx context.Context, secret string, root storage.TLS, report *objects.Report) (storage.TLS, error) {
	if err := r.carryOut(ctx, secret, root); err != nil {
		return root, err
	}
	good, found := Successor(ctx, r.book, secret, root.Cert, r.env.Clock.Now())
	if !found || root.Requested() == names.RequestCompromised {
		return root, nil
	}

	report.Warn(ctx, "CompromisedRootReturned", fmt.Sprintf("a compromised root came back into Secret %s, so certlet puts the newest "+
		"good one in its place; replace the backup or the manifest that it came from", secret))
	good.Annotations = root.Annotations
	good.Issuer = root.Issuer
	good.PolicyFrom = root.PolicyFrom
	return good, nil
}

// carryOut writes the request on a root's Secret into the records. For rotate-compromised it marks the keys as compromised, and for
// drop-previous it marks the previous roots as dropped.
// Call it before the Secret is written, because that write removes the request.
func (r *Rotator) carryOut(ctx context.Context, secret string, root storage.TLS) error {
	var facts []trust.CA
	switch root.Requested() {
	case names.RequestCompromised:
		facts = Stolen(ctx, r.book, secret, root)
	case names.RequestDropPrevious:
		for _, past := range root.History.Roots() {
			facts = append(facts, r.dropping(ctx, pki.ID(past)))
		}
	}
	precedes := func(held trust.CA) bool { return root.Cert.NotBefore.Before(held.TakesAllBefore) }
	if root.Recorded && !root.SuppliedKey && slices.ContainsFunc(r.book.HeldBy(ctx, secret), precedes) {
		facts = append(facts, compromised(root.History.Roots(root.Cert))...)
	}
	return r.add(ctx, facts...)
}

// Stolen returns the facts that declare the root in a Secret compromised. Whoever could read that Secret also has the keys of
// its previous roots, and of any root that certlet made for it later, before a restore brought this one back.
func Stolen(ctx context.Context, book *trust.Book, secret string, root storage.TLS) []trust.CA {
	roots := root.History.Roots(root.Cert)
	for _, held := range book.HeldBy(ctx, secret) {
		if (held.Made || held.InVault) && held.IsRoot() && !held.IsCompromised() && !pki.HasCA(roots, held.Certificate.Certificate) {
			roots = append(roots, held.Certificate.Certificate)
		}
	}
	return compromised(roots)
}

func compromised(roots []*x509.Certificate) []trust.CA {
	var facts []trust.CA
	for _, cert := range roots {
		facts = append(facts, trust.CA{ID: pki.ID(cert), Certificate: pki.DER{Certificate: cert}, CompromisedUntil: cert.NotAfter})
	}
	return facts
}

// Successor returns what takes the place of a compromised root that has come back into the named Secret: the newest good
// root that certlet made for that Secret. It returns false if the root is not compromised, or if there is none.
func Successor(ctx context.Context, book *trust.Book, secret string, root *x509.Certificate, now time.Time) (storage.TLS, bool) {
	distrust := book.Distrust(ctx)
	if !distrust.Compromised(root) {
		return storage.TLS{}, false
	}
	for _, held := range book.HeldBy(ctx, secret) {
		cert := held.Certificate.Certificate
		if !held.IsRoot() || held.IsDropped() || distrust.Compromised(cert) || !now.Before(cert.NotAfter) {
			continue
		}
		key := held.CopiedKey()
		if held.InVault {
			key = pki.PublicOnly{Key: cert.PublicKey}
		}
		if key != nil {
			pair := &pki.Pair{Key: key, Cert: cert, Roots: []*x509.Certificate{cert}}
			return storage.TLS{Pair: pair, Recorded: true, Signer: storage.SelfSigned, Compromised: pki.ID(root)}, true
		}
	}
	return storage.TLS{}, false
}

// DropPrevious stops an Issuer from publishing any root but that of its present CA.
func (r *Rotator) DropPrevious(ctx context.Context, obj *objects.Object) error {
	tenures := r.book.Tenures(ctx, obj.ID.Name)
	present, _ := tenures.Present()
	for _, tenure := range tenures {
		isPresent := tenure.IsPresent() && obj.Issuer.CA != nil
		if isPresent || tenure.IsDropped() {
			continue
		}
		term := tenure.Term
		term.Dropped = trust.After(r.env.Clock.Now(), term.Since)
		facts := tenure.With(term)
		// A root that has left this Issuer's own Secret is dropped for good, and its key with it.
		if tenure.CA.ID != present.CA.ID && tenure.CA.IsRoot() && slices.Equal(tenure.CA.Secrets, []string{obj.Issuer.CASecret()}) {
			facts.Dropped = r.dropping(ctx, tenure.CA.ID).Dropped
		}
		if err := r.add(ctx, facts); err != nil {
			return err
		}
	}
	return nil
}

// dropping returns the facts that drop a root from every Issuer.
func (r *Rotator) dropping(ctx context.Context, id string) trust.CA {
	known := r.book.CA(ctx, id)
	if known.IsDropped() {
		return trust.CA{ID: id, Dropped: known.Dropped}
	}
	return trust.CA{ID: id, Dropped: trust.After(r.env.Clock.Now(), known.LastUsed(), known.KeyCopied)}
}

func (r *Rotator) add(ctx context.Context, facts ...trust.CA) error {
	for _, ca := range facts {
		if err := r.book.CAs.AddOrLearn(ctx, daemon.AsLeader, ca); err != nil {
			return err
		}
	}
	return nil
}
