// Package dates compares, spaces out and writes moments in time.
package dates

import "time"

// Format is how messages write a time.
func Format(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Earliest returns the earlier time, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later time.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// NextPoll is when to look again at something that has been awaited since then:
// after a quarter of that time, within bounds.
func NextPoll(since, now time.Time, soonest, latest time.Duration) time.Time {
	return now.Add(min(max(now.Sub(since)/4, soonest), latest))
}
