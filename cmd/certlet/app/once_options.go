package app

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/objects"
)

// onceOptions are the flags for a certlet that exits when its work is done.
type onceOptions struct {
	flags        *pflag.FlagSet
	enabled      bool
	timeout      time.Duration
	scheduleText string
	// schedule is nil unless one was given.
	schedule *objects.Schedule
}

func (o *onceOptions) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.enabled, "once", false,
		"Work until all is settled, print a summary, and exit: with 0 if every object is Ready by then, and else with 2.")
	flags.DurationVar(&o.timeout, "once-timeout", 10*time.Minute, "The longest that --once works, or waits for the Lease.")
	flags.StringVar(&o.scheduleText, "schedule", "",
		"When a CronJob runs certlet --once, in UTC. A status then says if a certificate would expire between runs.")
	o.flags = flags
}

func (o *onceOptions) check() (err error) {
	if o.flags.Changed("schedule") {
		if o.schedule, err = objects.ParseSchedule(o.scheduleText); err != nil {
			return fmt.Errorf("--schedule: %w", err)
		}
	}
	switch {
	case o.timeout <= 0:
		return errors.New("--once-timeout must be more than 0")
	case !o.enabled && (o.schedule != nil || o.flags.Changed("once-timeout")):
		return errors.New("--schedule and --once-timeout are for --once; add that")
	}
	return nil
}
