package objects

import (
	"context"
	"errors"
	"time"

	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// WaitingDelay is how long a wait for work elsewhere goes unreported, so that a hand-over between controllers costs no write.
	WaitingDelay = 3 * time.Second
	// busyDelay is the same for slow work in this process.
	busyDelay = 20 * time.Second
)

// Waiting is the result of a sync that is pending. It wraps a Problem, but nothing has gone wrong, so it is reported only
// if it lasts, and then in a Normal Event.
type Waiting struct {
	problem error
	// busy means that the work is in this process, which is then not done.
	busy bool
	// queued means that the request has not had its turn yet, so nothing new is known of its outcome.
	queued bool
}

// Waitingf returns a Waiting for work that is under way elsewhere, such as in another controller or at a CA.
func Waitingf(reason, format string, args ...any) error {
	return Waiting{problem: controllers.Problemf(reason, format, args...)}
}

// Busyf returns a Waiting for work in this process that is expected to take a while, such as making a large key.
func Busyf(reason, format string, args ...any) error {
	return Waiting{problem: controllers.Problemf(reason, format, args...), busy: true}
}

// Queued marks a Waiting as the wait for a turn at a server. It does not replace an earlier failure in the status.
func Queued(err error) error {
	waiting, ok := errors.AsType[Waiting](err)
	if !ok {
		return err
	}
	waiting.queued = true
	return waiting
}

// IsQueued reports whether err came from Queued.
func IsQueued(err error) bool {
	waiting, ok := errors.AsType[Waiting](err)
	return ok && waiting.queued
}

// newsIn returns the error to report for a sync that ended in err. While an object waits for its turn to retry, its status keeps the
// last failure. Otherwise the status would alternate between the failure and the wait.
func newsIn(err error, obj *Object) error {
	if !IsQueued(err) {
		return err
	}
	before := obj.Status()
	failure := before.Problem()
	if before.SpecHash != obj.SpecHash || failure == nil || failure.Type == Degraded {
		return err
	}
	return controllers.Problemf(failure.Reason, "%s", failure.Message)
}

func (w Waiting) Error() string { return w.problem.Error() }
func (w Waiting) Unwrap() error { return w.problem }

func (w Waiting) unreportedFor() time.Duration {
	if w.busy {
		return busyDelay
	}
	return WaitingDelay
}

// IsWaiting reports whether err is a Waiting.
func IsWaiting(err error) bool {
	_, waiting := errors.AsType[Waiting](err)
	return waiting
}

// IsBusy reports whether err came from Busyf.
func IsBusy(err error) bool {
	waiting, ok := errors.AsType[Waiting](err)
	return ok && waiting.busy
}

// stopWaiting forgets since when an object has been waiting.
func (s *Store) stopWaiting(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waitingSince, id)
}

// justBeganWaiting reports whether err is a Waiting that is too recent to be reported. If so, it has the sync run again
// when the wait is due to be reported.
func (s *Store) justBeganWaiting(ctx context.Context, id ID, err error) bool {
	waiting, ok := errors.AsType[Waiting](err)
	if !ok {
		s.stopWaiting(id)
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waitingSince[id].IsZero() {
		s.waitingSince[id] = s.clock.Now()
	}
	deadline := s.waitingSince[id].Add(waiting.unreportedFor())
	if !s.clock.Now().Before(deadline) {
		return false
	}
	controllers.WakeAt(ctx, deadline)
	return true
}
