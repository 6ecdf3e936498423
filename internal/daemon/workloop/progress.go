package workloop

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/pkg/controllers"
)

// LongestWait is the longest timer that leaves a key Unfinished. It is less than the pause after an ACME CA's refusal.
const LongestWait = 4 * time.Minute

// Unfinished is a key whose last sync failed, or asked to run again before long.
type Unfinished struct {
	Key     string
	Subject corev1.ObjectReference
	Err     error
	// Wait is the length of its timer or back-off, or 0 if only a change will bring it back soon.
	Wait time.Duration
}

// Progress is how a loop stands.
type Progress struct {
	// Loop is its name.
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
	return Progress{r.loop.Name, p.started && p.running == 0 && r.queue.Len() == 0, p.lastSync, slices.Collect(maps.Values(p.unfinished))}
}

func (p *progress) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started, p.lastSync = true, time.Now()
}

func (p *progress) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running++
}

// end notes how a sync ended, and when it asked to run again.
func (p *progress) end(a *attempt, err error, wake time.Time) {
	u := Unfinished{Key: a.key, Err: err}
	if subject := a.subject.Load(); subject != nil {
		u.Subject = *subject
	}
	if wait := wake.Sub(a.runner.Clock.Now()); !wake.IsZero() && wait <= LongestWait {
		u.Wait = max(wait, firstRetry)
	}
	if backoff := min(firstRetry<<min(a.retries, 16), lastRetry); err != nil && controllers.AsProblem(err) == nil {
		if u.Wait == 0 || backoff < u.Wait {
			u.Wait = backoff
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running, p.lastSync = p.running-1, time.Now()
	if p.unfinished == nil {
		p.unfinished = map[string]Unfinished{}
	}
	if delete(p.unfinished, a.key); err != nil || u.Wait > 0 {
		p.unfinished[a.key] = u
	}
}
