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
	// minAge keeps a renewBefore just short of the lifetime from becoming a loop.
	minAge = Backdate + 30*time.Second
	// spreadShare is the part of the wait for renewal by which it may come early.
	spreadShare = 0.02
	// freshShare is the part of that wait in which no window brings renewal forward.
	// Else each certificate would be renewed again in the window that issued it.
	freshShare = 0.1
)

// Renewal says when to renew a certificate.
type Renewal struct {
	// Before, or else Percent of the lifetime, is how much is left at renewal.
	// If neither fits within the lifetime, a third is.
	Before  time.Duration
	Percent int
	// Windows, if any, are the only times at which to renew.
	Windows  []Window
	Disabled bool
}

// Window is a recurring span of time.
type Window struct {
	// Next returns the first start after a time, or the zero time.
	Next   func(time.Time) time.Time
	Length time.Duration
}

// Time returns when to renew cert, or the zero time for never.
func (r Renewal) Time(cert *x509.Certificate) time.Time {
	lifetime := cert.NotAfter.Sub(cert.NotBefore)
	left := lifetime / 3
	if r.Before > 0 && r.Before < lifetime {
		left = r.Before
	} else if r.Percent > 0 {
		left = lifetime / 100 * time.Duration(r.Percent)
	}
	wait := lifetime - left
	latest := cert.NotBefore.Add(wait)
	return r.Between(cert, latest.Add(-time.Duration(float64(wait)*spreadShare)), latest)
}

// Granted is Time for a CA that may cut the lifetime to less than Before expects. It is never in the first hours, or half.
func (r Renewal) Granted(cert *x509.Certificate) time.Time {
	renewal := r.Time(cert)
	if renewal.IsZero() {
		return renewal
	}
	return dates.Latest(renewal, cert.NotBefore.Add(min(2*time.Hour, cert.NotAfter.Sub(cert.NotBefore)/2)))
}

// Between returns a time to renew cert from start to end, unless the windows
// require another. It is the same on every replica, and differs between certificates.
func (r Renewal) Between(cert *x509.Certificate, start, end time.Time) time.Time {
	if r.Disabled {
		return time.Time{}
	}
	sum := sha256.Sum256(cert.Signature)
	share := float64(binary.BigEndian.Uint32(sum[:])) / math.MaxUint32
	earliest := cert.NotBefore.Add(minAge)
	due := dates.Latest(start.Add(time.Duration(float64(end.Sub(start))*share)).Truncate(time.Second), earliest)

	fresh := dates.Latest(earliest, cert.NotBefore.Add(time.Duration(float64(due.Sub(cert.NotBefore))*freshShare)))
	var before, after time.Time
	for _, w := range r.Windows {
		if opens := w.lastStart(earliest.Add(-w.Length), due); !opens.IsZero() {
			if opens.Add(w.Length).After(due) {
				return due
			}
			if opens.After(fresh) {
				before = dates.Latest(before, opens)
			}
		}
		if opens := w.Next(due); opens.Before(cert.NotAfter) {
			after = dates.Earliest(after, opens)
		}
	}
	// Early is safer than late, and any time is better than expiry.
	for _, t := range []time.Time{before, after} {
		if !t.IsZero() {
			return t.UTC()
		}
	}
	return due
}

// Opens returns the first time from now on at which a renewal that is due may
// run. That is now, if no window opens before the certificate expires.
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

// lastStart finds the last start in (from, to] by halving, since cron only looks forward.
func (w Window) lastStart(from, to time.Time) time.Time {
	var last time.Time
	for limit := to; limit.Sub(from) >= time.Second; {
		middle := from.Add(limit.Sub(from) / 2)
		if next := w.Next(middle); next.IsZero() || next.After(to) {
			limit = middle
		} else {
			last, from = next, next
		}
	}
	return last
}
