// Package rotation changes a CA without breaking a connection. In the order in which that happens:
//
//  1. rotate.go: a new root is made, and the old key cross-signs it, unless that key is compromised (compromise.go).
//  2. publish.go: the new root is published beside the old. The same goes for a root that a user has swapped in.
//  3. hold.go: leaves move to the new CA, at once if it is cross-signed, and else when the Bundles (bundles.go) have its root.
//  4. retire.go: the old root goes when its last leaf has expired.
//
// Every step goes by the records of package trust, which recover.go rebuilds if they are missing.
package rotation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// MaxPrevious is the most previous roots that a CA keeps at once. Each adds a
// cross-certificate to every leaf, and Java follows five intermediates at most.
const MaxPrevious = 4

// Rotator takes CAs through those steps.
type Rotator struct {
	env     issuer.Env
	book    *trust.Book
	bundles *Bundles
	// leaves returns the Secrets whose certificates came from an Issuer, or from a storage.Signer.
	leaves func(ctx context.Context, issuerOrSigner string) []*corev1.Secret
}

// New returns a Rotator.
func New(env issuer.Env) *Rotator {
	return &Rotator{env: env, book: env.Book, bundles: newBundles(env), leaves: issuer.SecretsByOrigin(env)}
}

// Bundles returns the view of what the Bundles have published.
func (r *Rotator) Bundles() *Bundles { return r.bundles }

// CheckLimit returns why a root with this history cannot be rotated just now.
func CheckLimit(ctx context.Context, history pki.History, request string, now time.Time) error {
	history, next := prune(history, now)
	if len(history) < MaxPrevious || request == names.RequestCompromised {
		return nil
	}
	controllers.WakeAt(ctx, next)
	return controllers.Problemf(
		"TooManyRoots", "%d previous roots are still trusted, which is the limit, so the next rotation waits until %s; "+
			"to end the overlap now, run certlet rotate-ca --drop-previous", len(history), dates.Format(next))
}

// Rotate gives the new root in next the history that lets it take over from old, which has passed Prepare.
func (r *Rotator) Rotate(ctx context.Context, old storage.TLS, next *storage.TLS, now time.Time) error {
	next.Compromised = old.Compromised
	var err error
	switch {
	case !old.IsRoot():
		// This is the first root, so it has no history.
	case r.book.Distrust(ctx).Compromised(old.Cert):
		next.Compromised = pki.ID(old.Cert)
	case now.Before(old.Cert.NotAfter):
		until := dates.Latest(r.lastLeaf(ctx, pki.ID(old.Cert)), now.Add(trust.MinOverlap))
		next.History, err = extend(old, next.Pair, until)
	}
	r.Retire(ctx, next, now)
	return err
}

// lastLeaf returns when the last leaf of the CA with this ID expires. The leaves in Secrets count too, since they may be
// older than the record, or were signed by cert-manager.
func (r *Rotator) lastLeaf(ctx context.Context, id string) time.Time {
	unobserved := observe.Ignore(ctx)
	last := r.book.CA(unobserved, id).LastLeaf
	for _, secret := range r.leaves(unobserved, string(storage.ByCA(id))) {
		if chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey]); err == nil {
			last = dates.Latest(last, chain[0].NotAfter)
		}
	}
	return last
}

// extend returns the history of next. Through it, a leaf of next chains to old, and to every root that old's leaves chained to.
func extend(old storage.TLS, next *pki.Pair, until time.Time) (pki.History, error) {
	if pki.ID(old.Cert) == pki.ID(next.Cert) {
		return old.History, nil
	}
	cross, err := pki.CrossSign(old.Pair, next.Cert)
	if err != nil {
		return nil, err
	}
	previous := pki.Retired{Root: pki.DER{Certificate: old.Cert}, Cross: pki.DER{Certificate: cross},
		Until: dates.Earliest(until, cross.NotAfter).UTC()}
	return slices.Concat(pki.History{previous}, old.History), nil
}
