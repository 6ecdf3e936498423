package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"math"
	"time"

	"github.com/certlet/certlet/internal/dates"
)

const (
	// minAge is the youngest age at which a certificate is renewed. Without it, a renewBefore that is almost as long as the lifetime
	// would renew the certificate in a loop.
	minAge = Backdate + 30*time.Second
	// spreadShare spreads renewals out: a renewal may come early by this fraction of the time from issue to renewal.
	spreadShare = 0.02
	// freshShare is the fraction of the time from issue to renewal during which a certificate is too new for a window to bring its
	// renewal forward. Without it, each certificate would be renewed again in the window in which it was issued.
	freshShare = 0.1
)

// Renewal says when to renew a certificate.
type Renewal struct {
	// Before is how much of the lifetime is left at renewal. If Before is zero or does not suit the lifetime, Percent of the
	// lifetime is left. If Percent is zero too, a third of the lifetime is left.
	Before  time.Duration
	Percent int
	// Asked is the lifetime that Before was chosen for.
	Asked time.Duration
	// Windows, if any, are the only times at which to renew.
	Windows  []Window
	Disabled bool
}

// Window is a recurring span of time.
type Window struct {
	// Next returns when the window next opens after the given time, or the zero time if it never does.
	Next   func(time.Time) time.Time
	Length time.Duration
}

// Time returns when to renew cert, or the zero time for never.
func (r Renewal) Time(cert *x509.Certificate) time.Time {
	lifetime := cert.NotAfter.Sub(cert.NotBefore)
	left := lifetime / 3
	if r.Before > 0 && r.suits(lifetime) {
		left = r.Before
	} else if r.Percent > 0 {
		left = lifetime / 100 * time.Duration(r.Percent)
	}

	wait := lifetime - left
	latest := cert.NotBefore.Add(wait)
	earliest := latest.Add(-fraction(wait, spreadShare))
	return r.Between(cert, earliest, latest)
}

// suits reports whether Before can be used for a lifetime. If a CA has cut the lifetime to little more than Before, each
// certificate would be due soon after it was issued.
func (r Renewal) suits(lifetime time.Duration) bool {
	if wasCut := lifetime < r.Asked-lifetimeSlack; wasCut {
		return r.Before <= lifetime-lifetime/4
	}
	return r.Before < lifetime
}

func fraction(d time.Duration, share float64) time.Duration {
	return time.Duration(float64(d) * share)
}

// Granted is like Time, but for a CA that may grant a shorter lifetime than Before expects. The result is never within the first
// two hours of the lifetime, or within its first half if that is shorter.
func (r Renewal) Granted(cert *x509.Certificate) time.Time {
	renewal := r.Time(cert)
	if renewal.IsZero() {
		return renewal
	}
	return dates.Latest(renewal, EarliestRenewal(cert))
}

// EarliestRenewal returns the time before which certlet does not renew a certificate from an outside CA. Such CAs backdate by up to
// an hour, and a new certificate must not be due at once.
func EarliestRenewal(cert *x509.Certificate) time.Time {
	lifetime := cert.NotAfter.Sub(cert.NotBefore)
	return cert.NotBefore.Add(min(2*time.Hour, lifetime/2))
}

// Between picks a time between start and end at which to renew cert, unless the windows require a time outside that span.
// The time is derived from the certificate's signature, so it is the same on every replica and differs between certificates.
func (r Renewal) Between(cert *x509.Certificate, start, end time.Time) time.Time {
	if r.Disabled {
		return time.Time{}
	}

	sum := sha256.Sum256(cert.Signature)
	share := float64(binary.BigEndian.Uint32(sum[:])) / math.MaxUint32
	picked := start.Add(fraction(end.Sub(start), share)).Truncate(time.Second)

	earliest := cert.NotBefore.Add(minAge)
	return r.moveIntoWindow(cert, earliest, dates.Latest(picked, earliest))
}

// moveIntoWindow returns due if a window is open then. Otherwise it returns the nearest opening of a window,
// and prefers one before due, because renewing early is safer than renewing late.
func (r Renewal) moveIntoWindow(cert *x509.Certificate, earliest, due time.Time) time.Time {
	wait := due.Sub(cert.NotBefore)
	freshUntil := dates.Latest(earliest, cert.NotBefore.Add(fraction(wait, freshShare)))

	var before, after time.Time
	for _, w := range r.Windows {
		if opens := w.lastStart(earliest.Add(-w.Length), due); !opens.IsZero() {
			if opens.Add(w.Length).After(due) {
				return due
			}
			if opens.After(freshUntil) {
				before = dates.Latest(before, opens)
			}
		}
		if opens := w.Next(due); opens.Before(cert.NotAfter) {
			after = dates.Earliest(after, opens)
		}
	}

	switch {
	case !before.IsZero():
		return before.UTC()
	case !after.IsZero():
		return after.UTC()
	}
	// No window opens in time, and renewing outside the windows is better than letting the certificate expire.
	return due
}

// Opens returns the first time, from now on, at which the windows allow an overdue renewal to run. It returns now if no window
// opens before the certificate expires.
func (r Renewal) Opens(cert *x509.Certificate, now time.Time) time.Time {
	var first time.Time
	for _, w := range r.Windows {
		first = dates.Earliest(first, w.Next(now.Add(-w.Length)))
	}
	if first.Before(now) || !first.Before(cert.NotAfter) {
		return now
	}
	return first
}

// lastStart returns the last time in (from, to] at which the window opens, or the zero time.
// It uses a binary search, because a cron schedule can only be asked for its next time.
func (w Window) lastStart(from, to time.Time) time.Time {
	var last time.Time
	limit := to
	for limit.Sub(from) >= time.Second {
		middle := from.Add(limit.Sub(from) / 2)
		next := w.Next(middle)
		if next.IsZero() || next.After(to) {
			limit = middle
			continue
		}
		last = next
		from = next
	}
	return last
}
