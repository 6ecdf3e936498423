package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/retry"
)

const (
	// explainAfter is how long a subcommand waits before it says what it is waiting for.
	explainAfter = time.Second
	// The pause after a poll is at least pausePerPoll times as long as the poll took, so that the lists of a large namespace
	// do not slow down the work that they wait for.
	pausePerPoll = 5
)

// pollBackoff is the pause between two looks at the namespace.
var pollBackoff = retry.Backoff{First: 50 * time.Millisecond, Longest: time.Second}

// waiter is a subcommand's access to the namespace. It can wait for the daemon to do something.
type waiter struct {
	*status.Namespace
	progress io.Writer
	// said holds what has been shown on progress, so that nothing is shown twice.
	said sets.Set[string]
	// stopsIfRefused ends the wait for a request once a policy refuses the certificate.
	stopsIfRefused bool
}

// await polls until pending returns "". Otherwise pending says what is still awaited, and each new answer is shown once.
func (w waiter) await(ctx context.Context, pending func(context.Context) (string, error)) error {
	var last string
	start := time.Now()
	for polls := 0; ; polls++ {
		began := time.Now()
		state, err := pending(ctx)
		last = cmp.Or(state, last)
		if err != nil {
			return explainStop(ctx, err, last)
		}
		if state == "" {
			return nil
		}

		if time.Since(start) > explainAfter {
			if err := w.sayOnce(ctx, state); err != nil {
				return explainStop(ctx, err, last)
			}
		}

		pause := max(pollBackoff.Delay(polls), pausePerPoll*time.Since(began))
		if !retry.Sleep(ctx, pause) {
			return explainStop(ctx, ctx.Err(), last)
		}
	}
}

// sayOnce shows what is awaited, on a line of its own so that it also reads well in a log. The first time, it says for how long.
func (w waiter) sayOnce(ctx context.Context, awaited string) error {
	if w.said.Has(awaited) {
		return nil
	}
	text := awaited
	if deadline, limited := ctx.Deadline(); limited && len(w.said) == 0 {
		text = fmt.Sprintf("waiting up to %s more (--timeout); Ctrl-C ends the wait, and undoes nothing\n%s",
			time.Until(deadline).Round(time.Second), awaited)
	}
	w.said.Insert(awaited)
	_, err := fmt.Fprintln(w.progress, text)
	return err
}

// refusalLasts is how long a refusal must stand. The daemon may not have seen what the user did just before this command.
const refusalLasts = 2 * time.Second

// refusalTimer tells when a refusal ends a wait.
type refusalTimer struct{ since time.Time }

// stands is told the result of each poll, and reports whether the refusal has lasted. It keeps the waiter from announcing a
// long wait for a refusal, which the command is about to report as its result.
func (t *refusalTimer) stands(w waiter, awaited string, isRefusal bool) bool {
	if !isRefusal {
		t.since = time.Time{}
		return false
	}
	w.said.Insert(awaited)
	if t.since.IsZero() {
		t.since = time.Now()
	}
	return time.Since(t.since) >= refusalLasts
}

// explainStop returns the error of a wait that failed. After a time-out or an interrupt, the user is told what was awaited.
func explainStop(ctx context.Context, err error, awaited string) error {
	if ctx.Err() != nil && awaited != "" {
		return diag.CheckFailed("stopped waiting: " + awaited)
	}
	return err
}

func (w waiter) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	return w.Client.CoreV1().Secrets(w.Name).Get(ctx, name, metav1.GetOptions{})
}
