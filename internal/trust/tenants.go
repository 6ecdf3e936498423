package trust

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/api/signing"
)

const (
	// maxPolls is how many remote Issuers of one namespace a record follows.
	maxPolls = 8
	// keptUnseen is how long a record outlasts the tenant's last poll.
	keptUnseen = 30 * 24 * time.Hour
	// recently is how long after its last poll a tenant is still expected to follow a rotation.
	recently = 48 * time.Hour
)

// Tenant is what the signer knows of one namespace's use of one Issuer. It is the tenant's own word, so it only informs the
// admin's commands. The daemon decides nothing by it.
type Tenant struct {
	Namespace string `json:"namespace"`
	Issuer    string `json:"issuer"`
	// Polls has the last recorded poll of each of the namespace's remote Issuers, the latest first.
	Polls []Poll `json:"polls,omitempty"`
}

// Poll is one request of a tenant for news.
type Poll struct {
	// From is the name of the tenant's remote Issuer. A tenant of an earlier release does not give it.
	From string    `json:"from,omitempty"`
	At   time.Time `json:"at"`
	// Silent means that the tenant did not say what it has. Holdings then has the roots that it was sent, and no counts.
	Silent bool `json:"silent,omitempty"`
	signing.Holdings
}

// Day returns the start of the poll's day in UTC. Later polls on that day are recorded only if they have other roots.
func (p Poll) Day() time.Time { return dayOf(p.At) }

// IsRecent reports whether the tenant may have asked within the last two days.
func (p Poll) IsRecent(now time.Time) bool { return !p.Day().Before(dayOf(now.Add(-recently))) }

func dayOf(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

func (t Tenant) id() string { return t.Namespace + "." + t.Issuer }

func (t Tenant) merge(other Tenant) Tenant {
	t.Polls = slices.Clone(union(t.Polls, other.Polls, func(p Poll) string { return p.From }, func(a, b Poll) Poll {
		return slices.MinFunc([]Poll{a, b}, latestFirst)
	}))
	slices.SortFunc(t.Polls, latestFirst)
	t.Polls = t.Polls[:min(len(t.Polls), maxPolls)]
	return t
}

// latestFirst also orders two polls of the same moment, so that every replica keeps the same one.
func latestFirst(a, b Poll) int {
	content := func(p Poll) string { return fmt.Sprint(p.Silent, p.Holdings) }
	return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.From, b.From), cmp.Compare(content(a), content(b)))
}

func (t Tenant) prune(now time.Time) Tenant {
	t.Polls = without(t.Polls, func(p Poll) bool { return !now.Before(p.At.Add(keptUnseen)) })
	return t
}

func (Tenant) topics() []string { return nil }

func (t Tenant) end() time.Time {
	if len(t.Polls) == 0 {
		return time.Time{}
	}
	return t.Polls[0].At.Add(keptUnseen)
}

// With returns the facts that record a poll. isNews reports whether they are worth writing, which is so for the first poll of each day,
// and for a poll whose roots differ from those of the previous poll.
func (t Tenant) With(poll Poll) (facts Tenant, isNews bool) {
	if i := slices.IndexFunc(t.Polls, func(p Poll) bool { return p.From == poll.From }); i >= 0 {
		last := t.Polls[i]
		isNews = poll.Day().After(last.Day()) || poll.Silent != last.Silent || !poll.HasSameRoots(last.Holdings)
		// The replica that recorded the last poll may have a clock that is ahead.
		poll.At = After(poll.At, last.At)
	} else {
		// Otherwise a namespace with too many Issuers would have them push each other out at every poll.
		isNews = len(t.Polls) < maxPolls || !t.Polls[maxPolls-1].IsRecent(poll.At)
	}
	return Tenant{Namespace: t.Namespace, Issuer: t.Issuer, Polls: []Poll{poll}}, isNews
}

// Present returns the polls of the release that the tenant runs now. An earlier release does not say which of its Issuers
// polls, so From is empty. After an upgrade or a downgrade, the same Issuer would otherwise count twice: with a name, and without.
func (t Tenant) Present() []Poll {
	return without(t.Polls, func(p Poll) bool { return (p.From == "") != (t.Polls[0].From == "") })
}
