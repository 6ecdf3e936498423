package spec

import (
	"cmp"
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/certlet/certlet/internal/pki"
)

const (
	minRenewBefore = 5 * time.Minute
	maxWindows     = 20
)

// Renewal limits when a certificate is renewed.
type Renewal struct {
	// Policy says whether certlet renews the certificate before it expires. The default is RenewBefore, which renews it.
	// One of: RenewBefore, Disabled.
	Policy string `json:"policy,omitempty"`
	// Windows are the time windows in which certlet may renew the certificate. You can list up to 20.
	Windows []Window `json:"windows,omitempty"`
}

// Window is a recurring span of time.
type Window struct {
	// Cron is a cron schedule for when the window opens: minute, hour, day, month and weekday, such as "0 2 * * 0".
	Cron string `json:"cron"`
	// WindowDuration is how long the window stays open. The minimum is 1m.
	WindowDuration Duration `json:"windowDuration"`
	// Timezone is the time zone of the cron schedule, such as Europe/Berlin. The default is UTC.
	Timezone string `json:"timezone,omitempty"`
}

func (c *Certificate) checkLifetime() error {
	c.request.Lifetime = defaultLifetime
	if c.Duration != nil {
		c.request.Lifetime = time.Duration(*c.Duration)
	}
	switch {
	case c.request.Lifetime < minLifetime:
		return fieldError("duration", "must be at least 1h")
	case c.RenewBefore != nil && c.RenewBeforePercentage != nil:
		return fieldError("renewBefore", "cannot be combined with renewBeforePercentage; remove one")
	case c.RenewBefore != nil:
		c.renewal.Before = time.Duration(*c.RenewBefore)
		c.renewal.Asked = c.request.Lifetime
		if c.renewal.Before < minRenewBefore {
			return fieldError("renewBefore", "must be at least 5m")
		}
	case c.RenewBeforePercentage != nil:
		c.renewal.Percent = *c.RenewBeforePercentage
		if c.renewal.Percent < 1 || c.renewal.Percent > 99 {
			return fieldError("renewBeforePercentage", "must be from 1 to 99")
		}
	}
	return nil
}

func (c *Certificate) checkRenewal() error {
	if c.Renewal == nil {
		return nil
	}
	if err := oneOf("renewal.policy", &c.Renewal.Policy, "RenewBefore", "Disabled"); err != nil {
		return err
	}
	c.renewal.Disabled = c.Renewal.Policy == "Disabled"

	if len(c.Renewal.Windows) > maxWindows {
		return fieldError("renewal.windows", "the limit is %d", maxWindows)
	}
	for i, w := range c.Renewal.Windows {
		window, err := w.convert(index("renewal.windows", i))
		if err != nil {
			return err
		}
		if window.Length < time.Minute {
			window.Length = time.Minute
			c.warn(index("renewal.windows", i)+".windowDuration", "is too short to be sure of, and is taken as 1m; write at least that")
		}
		c.renewal.Windows = append(c.renewal.Windows, window)
	}
	return nil
}

func (w Window) convert(path string) (pki.Window, error) {
	zone, err := time.LoadLocation(cmp.Or(w.Timezone, "UTC"))
	if err != nil || zone == time.Local {
		return pki.Window{}, fieldError(child(path, "timezone"), "%q is not a zone such as Europe/Berlin", truncate(w.Timezone))
	}
	if w.WindowDuration == 0 {
		return pki.Window{}, fieldError(child(path, "windowDuration"), "is required, and must be at least 1m")
	}

	next, err := starts(w.Cron, zone)
	if err != nil {
		return pki.Window{}, fieldError(child(path, "cron"),
			"%q is neither minute, hour, day, month and weekday (0 to 6), such as \"0 2 * * 0\", nor a word such as @daily", truncate(w.Cron))
	}
	if next(time.Unix(0, 0)).IsZero() {
		return pki.Window{}, fieldError(child(path, "cron"), "%q names no time that exists, so the window would never open", truncate(w.Cron))
	}
	return pki.Window{Next: next, Length: time.Duration(w.WindowDuration)}, nil
}

// starts parses a cron schedule. It returns a function that gives the schedule's first time after a given time.
func starts(text string, zone *time.Location) (func(time.Time) time.Time, error) {
	// The cron parser panics if the text has CRON_TZ= with no space after it.
	if strings.Contains(text, "=") && !strings.Contains(text, " ") {
		return nil, errors.New("it has no schedule")
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return nil, err
	}
	if every, ok := schedule.(cron.ConstantDelaySchedule); ok {
		// For @every, the library counts from the time that it is given, so the next window would always lie ahead. Use fixed multiples of
		// the interval instead.
		return func(t time.Time) time.Time { return t.Truncate(every.Delay).Add(every.Delay) }, nil
	}
	return func(t time.Time) time.Time { return schedule.Next(t.In(zone)) }, nil
}
