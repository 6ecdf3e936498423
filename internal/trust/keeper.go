package trust

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// RestoreTime is how long a record that has just been restored waits for the objects that it is about.
	RestoreTime = time.Hour
	// keptUnused is how long a CA's record outlasts all that it is about.
	keptUnused = 30 * 24 * time.Hour
)

// Keeper makes the Secrets say what the Book knows. It merges copies into their records, puts back a record that was
// deleted or set back, and deletes the records and key copies that nothing needs any more. Only the leader runs it.
type Keeper struct {
	Book *Book
	// Propagation is --ca-propagation.
	Propagation time.Duration
	// IssuerExists reports whether there is an Issuer of this name, valid or not.
	IssuerExists func(ctx context.Context, name string) bool
	// Protects reports whether a Binding must outlast its Issuer.
	Protects func(context.Context, Binding) (bool, error)
}

// Source yields the name of each Secret that Sync has work on.
func (k Keeper) Source(add func(name string)) error {
	for _, shelf := range k.Book.shelves() {
		shelf.OnChange(add)
	}
	k.Book.secrets.Own().OnChange(func(secret *corev1.Secret) {
		if k.Book.shelfOf(secret.Name) != nil || isMergedAway(secret.Name) {
			add(secret.Name)
		}
	})
	return nil
}

// isMergedAway reports whether a Secret of this name is deleted once it has been merged.
func isMergedAway(name string) bool { return records.Copy.Matches(name) || name == records.Ledger }

// Sync looks after one record or copy.
func (k Keeper) Sync(ctx context.Context, name string) error {
	b := k.Book
	switch {
	case isMergedAway(name):
		return k.merge(ctx, name)
	case b.CAs.holds(name):
		return k.keepCA(ctx, name)
	case b.Bindings.holds(name):
		return k.keepBinding(ctx, name)
	case b.leaks.holds(name):
		known, _ := b.leaks.Named(ctx, name)
		return keepUntil(ctx, b.leaks, name, known, known.end())
	case b.given.holds(name):
		known, _ := b.given.Named(ctx, name)
		return keepUntil(ctx, b.given, name, known, known.end())
	case b.Tenants.holds(name):
		known, _ := b.Tenants.Named(ctx, name)
		return keepUntil(ctx, b.Tenants, name, known, known.end())
	case b.Guards.holds(name):
		return b.Guards.store(ctx, name)
	}
	return fmt.Errorf("a bug in certlet, please report it: Secret %s is on no shelf of records", name)
}

// merge deletes a copy once the records hold all that it says. After a crash it begins again, and no harm is done.
func (k Keeper) merge(ctx context.Context, name string) error {
	b := k.Book
	copied := b.secrets.Own().Get(ctx, name)
	if copied == nil {
		return nil
	}
	for _, record := range b.Read(copied) {
		if err := b.shelfOf(record).store(ctx, record); err != nil {
			return err
		}
	}
	if err := b.restoreIfMissing(ctx, copied); err != nil {
		return err
	}
	return b.secrets.Delete(ctx, copied)
}

// RestoreState gives an Issuer that has no state the one from a backup, if there is one. The Keeper does that too, but the
// Issuer's sync may come first, and would then start afresh.
func (b *Book) RestoreState(ctx context.Context, issuer string) error {
	for _, copied := range b.copiesOf(observe.Ignore(ctx), storage.StateName(issuer)) {
		if err := b.restoreIfMissing(ctx, copied); err != nil {
			return err
		}
	}
	return nil
}

// restoreIfMissing creates the original of a copy, if that is of a kind which cannot be merged, and does not exist.
func (b *Book) restoreIfMissing(ctx context.Context, copied *corev1.Secret) error {
	name := OriginalName(copied)
	kind, _ := records.OfSecret(name)
	if kind.Backup != records.RestoreIfMissing || b.secrets.Version(observe.Ignore(ctx), name) != "" {
		return nil
	}

	original := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: maps.Clone(copied.Annotations)}, Data: copied.Data}
	delete(original.Annotations, names.CopyOfAnnotation)
	original.Annotations[names.RestoredAnnotation] = name
	_, err := b.secrets.Put(ctx, original)
	return err
}

// keepUntil stores a record until the given time, and then deletes it. known is the record as the caller judged it.
func keepUntil[R record[R]](ctx context.Context, shelf *Shelf[R], name string, known R, until time.Time) error {
	stored := shelf.secrets.Own().Get(ctx, name)
	if stored != nil {
		until = dates.Latest(until, stored.CreationTimestamp.Add(RestoreTime))
	}
	if shelf.clock.Now().Before(until) {
		controllers.WakeAt(ctx, until)
		return shelf.store(ctx, name)
	}

	if stored != nil {
		if err := shelf.secrets.Delete(ctx, stored); err != nil {
			return err
		}
	}
	if shelf.Name(known) == name {
		shelf.forget(known)
	}
	return nil
}

func (k Keeper) keepBinding(ctx context.Context, name string) error {
	bindings := k.Book.Bindings
	binding, _ := bindings.Named(ctx, name)
	issuer, isIssuer := strings.CutPrefix(binding.Subject, string(objects.Issuer)+"/")
	if !isIssuer || k.IssuerExists(ctx, issuer) {
		return bindings.store(ctx, name)
	}

	protects, err := k.Protects(ctx, binding)
	if err != nil {
		return err
	}
	if protects {
		return bindings.store(ctx, name)
	}
	return keepUntil(ctx, bindings, name, binding, time.Time{})
}

func (k Keeper) keepCA(ctx context.Context, name string) error {
	cas := k.Book.CAs
	ca, _ := cas.Named(ctx, name)
	needed, inUse := k.neededUntil(ctx, ca)
	if inUse {
		k.forgetDeletedIssuers(ctx, ca)
		return cas.store(ctx, name)
	}

	if ca.Key != "" {
		now := k.Book.clock.Now()
		eraseAt := dates.Latest(needed, ca.KeyCopied.Add(RestoreTime))
		if stored := k.Book.secrets.Own().Get(ctx, name); stored != nil {
			eraseAt = dates.Latest(eraseAt, stored.CreationTimestamp.Add(RestoreTime))
		}
		if now.Before(eraseAt) {
			controllers.WakeAt(ctx, eraseAt)
			return cas.store(ctx, name)
		}
		return cas.Add(ctx, daemon.AsLeader, CA{ID: ca.ID, KeyErased: After(now, ca.KeyCopied)})
	}

	until := dates.Latest(ca.CompromisedUntil, ca.ClientCAUntil)
	for _, revocation := range ca.Revoked {
		needed = dates.Latest(needed, revocation.Until)
	}
	if needed = dates.Latest(needed, ca.Dropped); !needed.IsZero() {
		until = dates.Latest(until, needed.Add(keptUnused))
	}
	return keepUntil(ctx, cas, name, ca, until)
}

// neededUntil returns until when a CA has leaves, or its root is published. inUse means that an Issuer still signs with it.
func (k Keeper) neededUntil(ctx context.Context, ca CA) (until time.Time, inUse bool) {
	until = ca.LastLeaf
	for _, term := range ca.Terms {
		tenures := k.Book.Tenures(ctx, term.Issuer)
		for _, tenure := range tenures {
			if tenure.CA.ID != ca.ID {
				continue
			}
			if tenure.IsPresent() && k.IssuerExists(ctx, term.Issuer) {
				return time.Time{}, true
			}
			until = dates.Latest(until, dates.Latest(tenure.Since, tenures.NeededUntil(tenure, k.Propagation)))
		}
	}
	return until, false
}

// forgetDeletedIssuers has the terms of deleted Issuers leave a record that other Issuers keep alive, once their leaves have expired.
func (k Keeper) forgetDeletedIssuers(ctx context.Context, ca CA) {
	now := k.Book.clock.Now()
	for _, term := range ca.Terms {
		switch {
		case !term.Forget.IsZero() && now.Before(term.Forget):
			controllers.WakeAt(ctx, term.Forget)
		case term.Forget.IsZero() && !k.IssuerExists(ctx, term.Issuer):
			term.Forget = dates.Latest(dates.Latest(ca.LastLeaf, term.LastLeaf), now.Add(RestoreTime)).UTC()
			k.Book.CAs.Learn(CA{ID: ca.ID, Terms: []Term{term}})
		}
	}
}
