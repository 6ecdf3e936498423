// Package dates compares and writes moments in time.
package dates

import (
	"fmt"
	"strings"
	"time"
)

// Format is how messages write a time.
func Format(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// FormatDuration is how messages write a lifetime: as a user would in a spec, such as 30d, 1d12h or 1h30m.
func FormatDuration(d time.Duration) string {
	if d < time.Second {
		return d.String()
	}
	var text strings.Builder
	for _, unit := range []struct {
		length time.Duration
		symbol string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if d >= unit.length {
			fmt.Fprintf(&text, "%d%s", int64(d/unit.length), unit.symbol)
			d %= unit.length
		}
	}
	return text.String()
}

// Earliest returns the earlier time, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	switch {
	case a.IsZero():
		return b
	case b.IsZero():
		return a
	case b.Before(a):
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
