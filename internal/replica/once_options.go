package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/objects"
)

// Once is the plan of a certlet that exits when its work is done.
type Once struct {
	Timeout time.Duration
	// Schedule is nil unless one was given.
	Schedule *objects.Schedule
}

// onceOptions are the flags that make a Once.
type onceOptions struct {
	flags    *pflag.FlagSet
	enabled  bool
	timeout  time.Duration
	schedule string
}

func (o *onceOptions) addFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.BoolVar(&o.enabled, "once", false,
		"Reconcile until nothing is left to do, print a summary, and exit. The exit status is 0 if every object is Ready, and 2 if not.")
	flags.DurationVar(&o.timeout, "once-timeout", 10*time.Minute, "How long --once may work, or wait for the leader election Lease.")
	flags.StringVar(&o.schedule, "schedule", "",
		"The cron schedule, in UTC, on which a CronJob runs certlet --once. certlet warns if a certificate would expire between runs.")
}

// plan returns nil without --once.
func (o *onceOptions) plan() (*Once, error) {
	once := &Once{Timeout: o.timeout}
	if o.flags.Changed("schedule") {
		schedule, err := objects.ParseSchedule(o.schedule)
		if err != nil {
			return nil, fmt.Errorf("--schedule: %w", err)
		}
		once.Schedule = schedule
	}

	switch {
	case o.timeout <= 0:
		return nil, errors.New("--once-timeout must be more than 0")
	case o.enabled:
		return once, nil
	case once.Schedule != nil || o.flags.Changed("once-timeout"):
		return nil, errors.New("--schedule and --once-timeout are for --once; add that")
	}
	return nil, nil
}
