package acme

import (
	"errors"
	"time"

	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

var (
	failureBackoff = retry.Backoff{First: 2 * time.Second, Longest: 10 * time.Minute}
	// invalidatedBackoff follows an order that failed by the CA's own fault. The CA may still count that as a failed validation.
	invalidatedBackoff = retry.Backoff{First: 30 * time.Second, Longest: time.Hour}
	// refusalBackoff is slow because CAs limit failed validations. Let's Encrypt allows five an hour.
	refusalBackoff = retry.Backoff{First: 5 * time.Minute, Longest: 24 * time.Hour}
)

// BackoffAfter returns the Backoff that replaces last after a try with the given settings has ended in err.
// A Problem gets no retry time, because it lasts until the user changes something.
func BackoffAfter(last storage.Backoff, err error, reason string, now time.Time, config string) storage.Backoff {
	if problem := controllers.AsProblem(err); problem != nil {
		return storage.Backoff{Problem: problem, Failures: last.Failures, Refusals: last.Refusals, Config: config}
	}

	next := storage.Backoff{Problem: &controllers.Problem{Reason: reason, Message: err.Error()}, Config: config}
	if last.Config == config || last.Config == "" {
		next.Failures = last.Failures
		next.Refusals = last.Refusals
	}

	wait := failureBackoff.Delay(next.Failures)
	if errors.Is(err, protocol.ErrOutOfTime) {
		// The try made progress, so it does not count as a failure, and other settings would gain nothing by starting sooner.
		next.Problem.Reason = "SlowCA"
		next.Config = ""
		wait = failureBackoff.First
	} else {
		next.Failures++
	}

	if failure, ok := errors.AsType[*protocol.Failure](err); ok {
		askedToWait := failure.RetryAfter > 0 && failure.Transient()
		refused := failure.Type != "" && !failure.OutOfOrder() && !failure.Premature()
		switch {
		case askedToWait:
			wait = max(wait, failure.RetryAfter)
			next.Config = ""
		case failure.Embedded() && failure.OutOfOrder():
			wait = invalidatedBackoff.Delay(next.Failures - 1)
		case refused:
			wait = refusalBackoff.Delay(next.Refusals)
			next.Refusals++
		}
	}

	next.Until = now.Add(wait + time.Second).Truncate(time.Second).UTC()
	return next
}

// NextPoll returns when to look again at an order or a challenge that has been awaited since the given time.
func NextPoll(since, now time.Time) time.Time {
	return retry.NextPoll(since, now, 250*time.Millisecond, 30*time.Second)
}
