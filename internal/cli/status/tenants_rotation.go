package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
)

// Followers are the listed tenants that were seen in the last two days, and that depend on one Issuer's roots.
type Followers struct {
	issuer string
	// sharers are the Issuer, and the others that sign with its CA.
	sharers []string
	// ca and root are the pki.IDs of the Issuer's current CA and root. previous are the earlier roots that no admin has dropped.
	ca, root string
	previous []string
	// users get certificates under those roots, and callers verify the signer with them.
	users, callers []poll
}

// Laggard is a tenant, and what it has yet to do.
type Laggard struct{ Namespace, Why string }

// Laggards has one item for each namespace, in order.
type Laggards []Laggard

// String gives each tenant an indented line of its own.
func (all Laggards) String() string {
	var text strings.Builder
	for _, laggard := range all {
		fmt.Fprintf(&text, "\n  %s %s", laggard.Namespace, laggard.Why)
	}
	return text.String()
}

// FollowersOf reads which tenants depend on the roots of a ca or vault Issuer. They include the tenants of the Issuers below it
// and, if its root is that of the signer's own certificate, all tenants.
func (n *Namespace) FollowersOf(ctx context.Context, issuer *objects.Object) (*Followers, error) {
	book, err := n.Book(ctx)
	if err != nil {
		return nil, err
	}
	f := &Followers{issuer: issuer.ID.Name}
	if f.root, err = n.currentRoot(ctx, book, issuer); err != nil {
		return nil, err
	}
	tenures := book.Tenures(ctx, f.issuer)
	for _, tenure := range tenures {
		if tenure.IsPresent() && issuer.Issuer.CA != nil {
			f.ca = tenure.CA.ID
		}
		if id := pki.ID(tenure.Root.Certificate); id != f.root && !tenure.IsDropped() && !tenure.CA.IsCompromised() {
			f.previous = append(f.previous, id)
		}
	}

	f.sharers = f.sharersOf(ctx, book, issuer.Issuer.CASecret())
	signsForListener := f.reaches(ctx, book, records.BuiltinCA)
	for _, p := range n.polls(ctx, book) {
		if !p.isListed || !p.IsRecent(n.Now()) {
			continue
		}
		if f.reaches(ctx, book, p.issuer) {
			f.users = append(f.users, p)
		}
		if signsForListener {
			f.callers = append(f.callers, p)
		}
	}
	return f, nil
}

// sharersOf returns f's Issuer, and those that have the same CA. An Issuer on the same Secret counts even before it has seen a new CA.
func (f *Followers) sharersOf(ctx context.Context, book *trust.Book, secret string) []string {
	sharers := []string{f.issuer}
	for _, bound := range book.Bindings.All() {
		name, isIssuer := strings.CutPrefix(bound.Subject, "Issuer/")
		if !isIssuer {
			continue
		}
		present, found := book.Tenures(ctx, name).Present()
		if found && (present.CA.ID == f.ca || slices.Contains(bound.Credentials, "Secret/"+secret)) {
			sharers = append(sharers, name)
		}
	}
	return sharers
}

// reaches reports whether the named Issuer's CA or roots change with those of f's Issuer.
func (f *Followers) reaches(ctx context.Context, book *trust.Book, name string) bool {
	if slices.Contains(f.sharers, name) {
		return true
	}
	other, found := book.Tenures(ctx, name).Present()
	isRoot := f.ca == f.root
	return found && isRoot && other.Parent != "" && book.Tenures(ctx, f.issuer).HasRoot(other.Root.Certificate)
}

// Count returns how many namespaces there are.
func (f *Followers) Count() int { return len(f.collect(everyTenant, everyTenant)) }

// everyTenant and noTenant are tests for collect, which gathers the tenants for which a test returns a description.
func everyTenant(poll) string { return "is a tenant" }

func noTenant(poll) string { return "" }

// Callers returns the tenants that verify the signer with the Issuer's roots, and lack the current one.
func (f *Followers) Callers() Laggards { return f.collect(noTenant, f.lacksServerRoot) }

// WithoutRoot returns the tenants that lack the current root.
func (f *Followers) WithoutRoot() Laggards { return f.collect(f.lacksRoot, f.lacksServerRoot) }

// Behind returns the tenants that lack the current root, or that have certificates from an earlier CA.
func (f *Followers) Behind() Laggards {
	return f.collect(func(p poll) string {
		if why := f.lacksRoot(p); why != "" {
			return why
		}
		behind := 0
		for _, counted := range p.Certificates {
			isFromEarlierCA := slices.Contains(f.sharers, p.issuer) && counted.CA != "" && counted.CA != f.ca
			if counted.Root != f.root || isFromEarlierCA {
				behind += counted.Count
			}
		}
		if behind == 0 {
			return ""
		}
		return fmt.Sprintf("has certificates from an earlier CA: %d", behind)
	}, f.lacksServerRoot)
}

// Silent returns the tenants that do not say whether their certificates have moved.
func (f *Followers) Silent() Laggards { return f.collect(isSilent, noTenant) }

// CutOff returns the tenants that would be harmed if the previous roots were dropped now, or of which that is not known.
func (f *Followers) CutOff() Laggards {
	isPrevious := func(root string) bool { return slices.Contains(f.previous, root) }
	asUser := func(p poll) string {
		if count := p.countUnder(isPrevious); count > 0 {
			return fmt.Sprintf("has certificates under a previous root: %d", count)
		}
		switch {
		case len(f.previous) == 0:
			return ""
		case !slices.Contains(p.Roots, f.root):
			// A report is made before the answer comes. So a tenant that has reported no root at all may hold a previous one.
			return f.lacksRoot(p)
		case !slices.ContainsFunc(p.Roots, isPrevious):
			return ""
		}
		return isSilent(p)
	}
	asCaller := func(p poll) string {
		if !slices.ContainsFunc(p.ServerRoots, isPrevious) {
			return ""
		}
		return f.lacksServerRoot(p)
	}
	return f.collect(asUser, asCaller)
}

func (f *Followers) lacksRoot(p poll) string {
	if slices.Contains(p.Roots, f.root) {
		return ""
	}
	return "does not hold the current root"
}

func (f *Followers) lacksServerRoot(p poll) string {
	if slices.Contains(p.ServerRoots, f.root) {
		return ""
	}
	return "does not hold the current root of the signer's own certificate"
}

func isSilent(p poll) string {
	if !p.Silent {
		return ""
	}
	return "was sent the current root, but does not report its certificates, as an earlier release of certlet does not"
}

// collect returns the tenants for which a check gives a cause, each with the first such cause.
func (f *Followers) collect(checkUser, checkCaller func(poll) string) Laggards {
	var all Laggards
	add := func(polls []poll, check func(poll) string) {
		for _, p := range polls {
			if why := check(p); why != "" {
				all = append(all, Laggard{Namespace: p.namespace, Why: fmt.Sprintf("(last seen %s) %s", p.Day().Format(time.DateOnly), why)})
			}
		}
	}
	add(f.users, checkUser)
	add(f.callers, checkCaller)
	slices.SortStableFunc(all, func(a, b Laggard) int { return strings.Compare(a.Namespace, b.Namespace) })
	return slices.CompactFunc(all, func(a, b Laggard) bool { return a.Namespace == b.Namespace })
}
