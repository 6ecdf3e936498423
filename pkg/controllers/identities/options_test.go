package identities

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func parseFlags(args string) (*options, error) {
	o := new(options)
	flags := pflag.NewFlagSet("certlet", pflag.ContinueOnError)
	o.addFlags(flags)
	err := flags.Parse(strings.Fields(args))
	return o, errors.Join(err, o.check())
}

func TestDurationFlagsTakeDays(t *testing.T) {
	for args, want := range map[string]time.Duration{
		"":                       time.Hour,
		"--identity-duration=1d": 24 * time.Hour,
		"--identity-duration=1d12h --identity-max-duration=30d": 36 * time.Hour,
	} {
		if o, err := parseFlags(args); err != nil || o.lifetime(0) != want {
			t.Errorf("%q gave %s, %v; want %s", args, o.lifetime(0), err, want)
		}
	}
}

func TestIdentityDurationTakesEveryFormOfAGoDuration(t *testing.T) {
	forms := []string{"1m", "24h", "+1h", "1.5h", ".5h", "1.h", "30m1h", "60000ms", "60000000us", "60000000µs", "60000000μs", "1m1ns"}
	for _, text := range forms {
		want, _ := time.ParseDuration(text)
		if o, err := parseFlags("--identity-duration=" + text); err != nil || o.lifetime(0) != want {
			t.Errorf("%s gave %s, %v; want %s", text, o.lifetime(0), err, want)
		}
	}
}

func TestDurationFlagsRefuse(t *testing.T) {
	for args, want := range map[string]string{
		"--identity-duration=2d":      "which is --identity-max-duration",
		"--identity-duration=59s":     "is not from 1m",
		"--identity-duration=-1h":     "is not a length of time",
		"--identity-duration=1M":      "could be months or minutes",
		"--identity-max-duration=31d": "is not from 1m to 720h",
	} {
		if _, err := parseFlags(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want %q", args, err, want)
		}
	}
}
