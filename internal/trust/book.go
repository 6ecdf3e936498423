// Package trust is what certlet must never forget: what it knows of each CA (ca.go, terms.go), the last policy on each
// credential (guards.go), the credentials of each Issuer (bindings.go), the keys that have leaked (leaks.go), the certificates
// that tenants were given (given.go), and the roots that tenants hold (tenants.go).
//
// Each of these is a record that only grows. Two copies of a record are merged, never chosen between, so the order in
// which certlet meets them does not matter. That is why a restore, a crash or an earlier release cannot set trust back.
// A Book is the merge of everything that a replica has seen (evidence.go), and the leader writes that back (keeper.go).
// verdict.go judges a certificate by the Book.
package trust

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
)

// Book holds the records of one namespace.
type Book struct {
	CAs      *Shelf[CA]
	Guards   *Shelf[Guard]
	Bindings *Shelf[Binding]
	Tenants  *Shelf[Tenant]
	leaks    *Shelf[leaks]
	given    *Shelf[given]

	secrets *storage.Secrets
	clock   clock.PassiveClock
	// states parses the state of Issuers, for what their signers have said.
	states *storage.Parser[issuerState]
	// offlineStates stands in for states in an offline Book. It has what Read has seen, by the name of the Secret.
	offlineStates map[string]issuerState
	// copiesOf returns the copies of the named record that have yet to be merged.
	copiesOf func(ctx context.Context, name string) []*corev1.Secret
	// recordingLeaves has the syncs that sign with one CA take turns, so that only the first writes its record.
	recordingLeaves *quota.Slots
}

// NewBook returns a Book that learns from each of certlet's Secrets as the cache delivers it.
func NewBook(secrets *storage.Secrets, clock clock.PassiveClock) *Book {
	b := newBook(secrets, clock)
	b.states = storage.NewParser(secrets, readIssuerState)
	b.copiesOf = secrets.Own().Index(names.CopyOfAnnotation, func(secret *corev1.Secret) []string {
		if !records.Copy.Matches(secret.Name) {
			return nil
		}
		return []string{OriginalName(secret)}
	})
	secrets.Own().OnChange(func(secret *corev1.Secret) { b.Read(secret) })
	return b
}

// NewOfflineBook returns an empty Book for a subcommand, which fills it with Read. Such a Book cannot write.
func NewOfflineBook(clock clock.PassiveClock) *Book {
	b := newBook(nil, clock)
	b.offlineStates = map[string]issuerState{}
	return b
}

func newBook(secrets *storage.Secrets, clock clock.PassiveClock) *Book {
	return &Book{
		CAs:             newShelf[CA](records.Key, secrets, clock),
		Guards:          newShelf[Guard](records.Guard, secrets, clock),
		Bindings:        newShelf[Binding](records.Binding, secrets, clock),
		Tenants:         newShelf[Tenant](records.Tenant, secrets, clock),
		leaks:           newShelf[leaks](records.Leaked, secrets, clock),
		given:           newShelf[given](records.Given, secrets, clock),
		secrets:         secrets,
		clock:           clock,
		recordingLeaves: quota.NewSlots(1),
	}
}

// anyShelf is what the shelves have in common, whatever they hold.
type anyShelf interface {
	holds(name string) bool
	read(name string, secret *corev1.Secret) bool
	store(ctx context.Context, name string) error
	OnChange(handler func(name string))
}

func (b *Book) shelves() []anyShelf {
	return []anyShelf{b.CAs, b.Guards, b.Bindings, b.Tenants, b.leaks, b.given}
}

// shelfOf returns the shelf for the Secret of this name, or nil if the name is not that of a record.
func (b *Book) shelfOf(name string) anyShelf {
	for _, shelf := range b.shelves() {
		if shelf.holds(name) {
			return shelf
		}
	}
	return nil
}

// After returns the present time, or else the first moment after all of earlier. Records order events by such times, so
// the order holds even if the clock stands still or steps back.
func After(now time.Time, earlier ...time.Time) time.Time {
	for _, t := range earlier {
		now = dates.Latest(now, t.Add(time.Nanosecond))
	}
	return now.UTC()
}

// union returns the items of both lists in the order of their keys. Two items with the same key are merged.
func union[T any](a, b []T, key func(T) string, merge func(T, T) T) []T {
	if len(b) == 0 {
		return a
	}
	byKey := make(map[string]T, len(a)+len(b))
	for _, item := range slices.Concat(a, b) {
		if known, found := byKey[key(item)]; found {
			item = merge(known, item)
		}
		byKey[key(item)] = item
	}

	merged := make([]T, 0, len(byKey))
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		merged = append(merged, byKey[k])
	}
	return merged
}

func unionOfNames(a, b []string) []string {
	return union(a, b, func(name string) string { return name }, func(name, _ string) string { return name })
}

// without returns the items that are not gone. It leaves the list itself alone, since records share their lists.
func without[T any](items []T, gone func(T) bool) []T {
	if !slices.ContainsFunc(items, gone) {
		return items
	}
	kept := slices.DeleteFunc(slices.Clone(items), gone)
	if len(kept) == 0 {
		return nil
	}
	return kept
}
