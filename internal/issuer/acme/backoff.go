package acme

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/pkg/controllers"
)

// A refusal is retried slowly, since CAs limit failed validations: Let's Encrypt to five an hour.
const (
	firstRetry, lastRetry               = 2 * time.Second, 10 * time.Minute
	firstRefusalRetry, lastRefusalRetry = 5 * time.Minute, 24 * time.Hour
)

// Backoff is when to try again, and why. It is stored, so it outlasts a restart.
type Backoff struct {
	Problem  *controllers.Problem `json:"problem,omitempty"`
	Failures int                  `json:"failures,omitempty"`
	// Refusals are counted apart, so that an outage does not lengthen the wait after one.
	Refusals int       `json:"refusals,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	// Config is a hash of the settings that failed. Others may be tried at once,
	// unless it is empty: then the wait is the CA's doing.
	Config string `json:"config,omitempty"`
	// Account is the URL of the one whose other orders the CA asked to wait as well.
	Account string `json:"account,omitempty"`
}

// Holds reports whether it is too early to try config, and then sets the timer.
func (b Backoff) Holds(ctx context.Context, now time.Time, config string) bool {
	if !now.Before(b.Until) || b.Config != "" && b.Config != config {
		return false
	}
	controllers.WakeAt(ctx, b.Until)
	return true
}

// After returns the Backoff that follows err. A Problem gets no timer, since
// only a change will cure it.
func (b Backoff) After(err error, reason string, now time.Time, config string) Backoff {
	if problem := controllers.AsProblem(err); problem != nil {
		return Backoff{Problem: problem, Failures: b.Failures, Refusals: b.Refusals, Config: config}
	}
	next := Backoff{Problem: &controllers.Problem{Reason: reason, Message: err.Error()}, Config: config}
	if b.Config == config || b.Config == "" {
		next.Failures, next.Refusals = b.Failures, b.Refusals
	}
	wait := min(firstRetry<<min(next.Failures, 16), lastRetry)
	if errors.Is(err, protocol.ErrOutOfTime) {
		// It made progress, so it has not failed, and there is nothing to gain by beginning again.
		next.Problem.Reason, next.Config, wait = "SlowCA", "", firstRetry
	} else {
		next.Failures++
	}
	if failure, ok := errors.AsType[*protocol.Failure](err); ok {
		switch {
		case failure.RetryAfter > 0 && failure.Transient():
			wait, next.Config = max(wait, failure.RetryAfter), ""
		case failure.Type != "" && failure.Status < http.StatusInternalServerError && !failure.Premature():
			wait = min(firstRefusalRetry<<min(next.Refusals, 16), lastRefusalRetry)
			next.Refusals++
		}
	}
	next.Until = now.Add(wait + time.Second).Truncate(time.Second).UTC()
	return next
}

// Err returns the Problem with the time of the next try, or nil.
func (b Backoff) Err() error {
	switch {
	case b.Problem == nil:
		return nil
	case b.Until.IsZero():
		return b.Problem
	}
	message := strings.TrimSuffix(b.Problem.Message, ".")
	return controllers.Problemf(b.Problem.Reason, "%s. The next try is at %s", message, dates.Format(b.Until))
}

// NextPoll is when to look again at an order or a challenge that has been awaited since then.
func NextPoll(since, now time.Time) time.Time {
	return dates.NextPoll(since, now, 250*time.Millisecond, 30*time.Second)
}
