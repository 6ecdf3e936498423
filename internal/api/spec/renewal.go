package spec

import (
	"cmp"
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
	// Policy says whether it is renewed as it ages. The default is RenewBefore.
	// One of: RenewBefore, Disabled.
	Policy string `json:"policy,omitempty"`
	// Windows are the times at which it may be renewed, at most 20.
	Windows []Window `json:"windows,omitempty"`
}

// Window is a recurring span of time.
type Window struct {
	// Cron is when the window opens: minute, hour, day, month and weekday, such as "0 2 * * 0".
	Cron string `json:"cron"`
	// WindowDuration is how long it stays open: at least 1m.
	WindowDuration Duration `json:"windowDuration"`
	// Timezone is the zone of cron, such as Europe/Berlin. The default is UTC.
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
		if c.renewal.Before = time.Duration(*c.RenewBefore); c.renewal.Before < minRenewBefore {
			return fieldError("renewBefore", "must be at least 5m")
		}
	case c.RenewBeforePercentage != nil:
		if c.renewal.Percent = *c.RenewBeforePercentage; c.renewal.Percent < 1 || c.renewal.Percent > 99 {
			return fieldError("renewBeforePercentage", "must be from 1 to 99")
		}
	}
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
		c.renewal.Windows = append(c.renewal.Windows, window)
	}
	return nil
}

func (w Window) convert(path string) (pki.Window, error) {
	zone, err := time.LoadLocation(cmp.Or(w.Timezone, "UTC"))
	if err != nil || zone == time.Local {
		return pki.Window{}, fieldError(child(path, "timezone"), "%q is not a zone such as Europe/Berlin", truncate(w.Timezone))
	}
	if w.WindowDuration < Duration(time.Minute) {
		return pki.Window{}, fieldError(child(path, "windowDuration"), "must be at least 1m")
	}
	// The parser also takes "@every" and "TZ=", which a window cannot use.
	if len(strings.Fields(w.Cron)) == 5 && !strings.ContainsAny(w.Cron, "@=") {
		if schedule, err := cron.ParseStandard(w.Cron); err == nil {
			if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
				return pki.Window{}, fieldError(child(path, "cron"), "%q names no time that exists, so the window would never open", truncate(w.Cron))
			}
			next := func(t time.Time) time.Time { return schedule.Next(t.In(zone)) }
			return pki.Window{Next: next, Length: time.Duration(w.WindowDuration)}, nil
		}
	}
	return pki.Window{}, fieldError(child(path, "cron"),
		"%q is not minute, hour, day, month and weekday (0 to 6), such as \"0 2 * * 0\"", truncate(w.Cron))
}
