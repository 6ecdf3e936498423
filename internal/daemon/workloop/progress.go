package workloop

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// shortWait is the longest timer that counts as work under way. The timers of periodic checks are longer.
	shortWait = 20 * time.Second
	// ForCA is the argument of BePatient for a wait on a CA or on DNS. It is less than the pause after an ACME CA's refusal.
	ForCA = 4 * time.Minute
)

// BePatient makes --once wait for the current sync's timer or back-off, provided that it is no longer than longest.
func BePatient(ctx context.Context, longest time.Duration) { attemptIn(ctx).patience = longest }

// GiveUp lets --once exit without waiting for the current sync's timer, unless the sync also calls BePatient. Call it when a server is
// down: a daemon retries soon, but a single run should end.
func GiveUp(ctx context.Context) { attemptIn(ctx).gaveUp = true }

// Unfinished is a key whose last sync failed, or whose work is under way.
type Unfinished struct {
	Key     string
	Subject corev1.ObjectReference
	Err     error
	// UnderWay means that it will be synced again before long. Otherwise it needs a user to act, or a long wait.
	UnderWay bool
}

// Progress says how much work a loop has left.
type Progress struct {
	// Loop is the loop's name.
	Loop string
	// Idle means that it has started, and no key is queued or being synced.
	Idle       bool
	LastSync   time.Time
	Unfinished []Unfinished
}

type progress struct {
	mu         sync.Mutex
	started    bool
	running    int
	lastSync   time.Time
	unfinished map[string]Unfinished
}

// Progress tells a process that is to exit whether there is work left.
func (r *Runner) Progress() Progress {
	p := &r.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	return Progress{
		Loop:       r.loop.Name,
		Idle:       p.started && p.running == 0 && r.queue.Len() == 0,
		LastSync:   p.lastSync,
		Unfinished: slices.Collect(maps.Values(p.unfinished)),
	}
}

func (p *progress) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = true
	p.lastSync = time.Now()
}

func (p *progress) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running++
}

// end notes how a sync ended, and when it asked to run again.
func (p *progress) end(a *attempt, err error, wake time.Time) {
	u := Unfinished{Key: a.key, Err: err, UnderWay: a.underWay(err, wake)}
	if subject := a.subject.Load(); subject != nil {
		u.Subject = *subject
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	p.lastSync = time.Now()
	if p.unfinished == nil {
		p.unfinished = map[string]Unfinished{}
	}
	if err != nil || u.UnderWay {
		p.unfinished[a.key] = u
	} else {
		delete(p.unfinished, a.key)
	}
}

func (a *attempt) underWay(err error, wake time.Time) bool {
	if a.gaveUp && a.patience == 0 {
		return false
	}
	patience := max(a.patience, shortWait)
	if !wake.IsZero() && wake.Sub(a.runner.options.Clock.Now()) <= patience {
		return true
	}
	willRetry := err != nil && controllers.AsProblem(err) == nil
	return willRetry && syncBackoff.Delay(a.retries) <= patience
}
