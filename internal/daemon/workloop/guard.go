package workloop

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// stallAfter leaves time to write the Event, so that users see within 30 seconds that something is stuck.
	stallAfter = 25 * time.Second
	// RemindAfter is less than the hour for which Kubernetes keeps an Event.
	RemindAfter = 45 * time.Minute
	// staleRetries is how many times in a row a failure may be put down to a stale cache. They take about 12 seconds.
	staleRetries = 8
)

// RequestFailed is the reason for an error that is not a Problem.
const RequestFailed = "RequestFailed"

// Explain returns err as users are told of it.
func Explain(err error) *controllers.Problem {
	if problem := controllers.AsProblem(err); problem != nil {
		return problem
	}
	return &controllers.Problem{Reason: RequestFailed, Message: err.Error() + "; certlet will try again"}
}

// attempt is one sync. If something goes wrong in it that its controller does not report, the guard writes an Event.
type attempt struct {
	runner   *Runner
	key      string
	retries  int
	patience time.Duration
	gaveUp   bool
	subject  atomic.Pointer[corev1.ObjectReference]
	reported atomic.Bool
}

type attemptKey struct{}

// attemptIn returns the attempt of the current sync, or a blank attempt if no Runner called the sync.
func attemptIn(ctx context.Context) *attempt {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		return a
	}
	return new(attempt)
}

// SetSubject names the object that gets the guard's Events on the current sync.
func SetSubject(ctx context.Context, subject corev1.ObjectReference) {
	attemptIn(ctx).subject.Store(&subject)
}

// Reported tells the guard that users can see how the current sync ended.
func Reported(ctx context.Context) { attemptIn(ctx).reported.Store(true) }

// Transient reports whether err is not worth reporting to users, because certlet is stopping or its cache was behind for a moment. A
// time-out is not transient, and neither is a conflict that lasts.
func Transient(ctx context.Context, err error) bool {
	if err == nil {
		return false
	}
	stopping := errors.Is(ctx.Err(), context.Canceled)
	return stopping || attemptIn(ctx).transient(err)
}

func (a *attempt) transient(err error) bool {
	return controllers.Stale(err) && a.retries < staleRetries
}

func (a *attempt) warn(ctx context.Context, reason, message string) {
	options := a.runner.options
	if subject := a.subject.Load(); subject != nil {
		options.Events.Warning(ctx, *subject, reason, message)
		return
	}
	options.Events.Warning(ctx, options.Instance, reason, fmt.Sprintf("%s, working on %s: %s", a.runner.loop.Name, a.key, message))
}

// reportFailure warns once of a run of failures, and again before that Event has expired.
func (a *attempt) reportFailure(ctx context.Context, err error) {
	r := a.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.reported.Load() || !needsWarning(err) {
		delete(r.warned, a.key)
		return
	}
	if last, warned := r.warned[a.key]; warned && time.Since(last) <= RemindAfter {
		return
	}
	r.warned[a.key] = time.Now()
	problem := Explain(err)
	a.warn(ctx, problem.Reason, problem.Message)
}

// needsWarning reports whether the guard warns of an error that the sync has not reported. Most Problems belong to
// another object, such as an Issuer that is not ready, and are reported there. A fight over a write belongs to this one.
func needsWarning(err error) bool {
	if problem := controllers.AsProblem(err); problem != nil {
		return problem.Reason == throttle.WriteConflict || problem.Reason == throttle.WriteAltered
	}
	return err != nil
}

// reportIfSlow warns of a sync that lasts, and names the server to which the sync last sent a request.
func (a *attempt) reportIfSlow(ctx context.Context) (_ context.Context, finished func() bool) {
	var server atomic.Pointer[string]
	timer := time.AfterFunc(stallAfter, func() {
		cause := "see certlet's log and its processor limit"
		if address := server.Load(); address != nil {
			cause = "its last request went to " + *address + "; see why that is slow"
		}
		a.warn(ctx, "SyncSlow", fmt.Sprintf("certlet has been at this for %s, and starts over after %s; %s", stallAfter, syncTimeout, cause))
	})
	trace := &httptrace.ClientTrace{GetConn: func(address string) { server.Store(&address) }}
	return httptrace.WithClientTrace(ctx, trace), timer.Stop
}

// reportBacklog warns when the workers do not get through the queue, since a key that waits has no status to say so.
// It looks at the queue only while keys are waiting.
func (r *Runner) reportBacklog(ctx context.Context) {
	behind := func() bool { return r.queue.Len() > 0 }
	for ctx.Err() == nil && r.lanes.filled.Await(ctx, behind) {
		due := time.Now().Add(stallAfter)
		for retry.Sleep(ctx, stallAfter/5) && behind() {
			if time.Now().Before(due) {
				continue
			}
			due = time.Now().Add(RemindAfter)
			r.options.Events.Warning(ctx, r.options.Instance, "WorkersBusy", fmt.Sprintf(
				"%s has been behind for %s, and has %d objects waiting; if this lasts, see to certlet's processor limit and to SyncSlow Events",
				r.loop.Name, stallAfter, r.queue.Len()))
		}
	}
}
