package spec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is a Go duration that may begin with days: 90d, 1d12h, 2160h.
type Duration time.Duration

const (
	day = 24 * time.Hour
	// maxDuration is the most whole hours that a time.Duration holds.
	maxDuration = math.MaxInt64 / time.Hour * time.Hour
)

var leadingDays = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?)d`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if strings.Contains(string(text), "M") && !strings.ContainsAny(rest, "dh") {
		return fmt.Errorf("%q could be months or minutes; write days (90d) or minutes (90m)", truncate(string(text)))
	}

	var days float64
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64)
		rest = cmp.Or(rest[len(match[0]):], "0")
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time; write it like 90d, 2160h or 1h30m", truncate(string(text)))
	}

	total := days*float64(day) + float64(parsed)
	if total > float64(maxDuration) {
		return errors.New("is longer than the limit of 292 years")
	}
	*d = Duration(time.Duration(days*float64(day)) + parsed)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// Set implements pflag.Value, so that a flag takes the same lengths of time as a spec or an annotation.
func (d *Duration) Set(text string) error { return d.UnmarshalText([]byte(text)) }

// String implements pflag.Value.
func (d Duration) String() string { return time.Duration(d).String() }

// Type implements pflag.Value.
func (Duration) Type() string { return "duration" }
