// Package workloop runs the loops of every controller: the queue, the workers and the retries (this file),
// the guard that reports whatever is stuck (guard.go), and the throttle on fights with other writers (throttle.go).
package workloop

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/pkg/controllers"
)

// ManyWorkers is for a loop that waits on other people's servers. It is so many that
// one that hangs cannot take them all; an idle worker costs nothing.
const ManyWorkers = 4096

const (
	defaultWorkers = 4
	// syncTimeout frees a worker from a server that never answers.
	syncTimeout = 2 * time.Minute
	// longestSleep corrects for timers, which stand still while a machine is suspended.
	longestSleep = time.Hour
	// interrupt is a key that no object has. It ends a wait on the queue, and leaves the queue open.
	interrupt = "\x00"
)

// Options are what all loops of a process share.
type Options struct {
	Clock  clock.WithTicker
	Events controllers.Recorder
	// Instance gets the Events that concern no one object.
	Instance corev1.ObjectReference
}

// Runner runs one loop. It keeps its queue between runs, for a replica that comes to lead again.
type Runner struct {
	Options
	loop     controllers.Loop
	queue    workqueue.TypedRateLimitingInterface[string]
	started  bool
	progress progress
	// writes holds the throttle's history of each object that was written lately.
	writes *lru.Cache

	mu        sync.Mutex
	observers map[string]*observe.Observer
	// warned holds when the guard last reported each key that is still failing.
	warned map[string]time.Time
}

// New returns a Runner, whose queue lasts until ctx ends.
func New(ctx context.Context, loop controllers.Loop, options Options) *Runner {
	r := &Runner{
		Options: options, loop: loop, writes: lru.New(rememberedWrites),
		observers: map[string]*observe.Observer{}, warned: map[string]time.Time{},
	}
	r.queue = newQueue(loop.Name, options.Clock, func(key string) bool { return loop.Urgent != nil && loop.Urgent(ctx, key) })
	context.AfterFunc(ctx, r.queue.ShutDown)
	return r
}

// Run works until ctx ends, and returns when the last sync has.
func (r *Runner) Run(ctx context.Context) error {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("controller", r.loop.Name))
	if !r.started {
		r.started = true
		for _, source := range r.loop.Sources {
			if err := source(r.queue.Add); err != nil {
				return fmt.Errorf("starting %s: %w", r.loop.Name, err)
			}
		}
		r.progress.start()
	}
	context.AfterFunc(ctx, func() { r.queue.Add(interrupt) })

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.reportBacklog(ctx) })
	// A slot is taken before a key, so that an urgent key waits only for a slot.
	slots := make(chan struct{}, cmp.Or(r.loop.Workers, defaultWorkers))
	for ctx.Err() == nil {
		slots <- struct{}{}
		key, shutdown := r.queue.Get()
		if shutdown {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			defer r.queue.Done(key)
			if key != interrupt {
				r.process(ctx, key)
			}
		})
	}
	return nil
}

func (r *Runner) process(ctx context.Context, key string) {
	a := &attempt{runner: r, key: key, retries: r.queue.NumRequeues(key)}
	r.progress.begin()
	observer := r.takeObserver(key)
	err := a.sync(observer.Observe(ctx))
	r.progress.end(a, err, observer.Wake())
	r.keepObserver(key, observer)

	if wake := observer.Wake(); !wake.IsZero() {
		r.queue.AddAfter(key, min(wake.Sub(r.Clock.Now()), longestSleep))
	}
	switch {
	case ctx.Err() != nil:
		r.queue.Add(key)
		return
	case err == nil || controllers.AsProblem(err) != nil:
		r.queue.Forget(key)
	case a.transient(err):
		klog.FromContext(ctx).V(2).Info("The cache was behind; trying again", "key", key, "err", err)
		r.queue.AddRateLimited(key)
		return
	default:
		klog.FromContext(ctx).Error(err, "Sync failed; trying again", "key", key)
		r.queue.AddRateLimited(key)
	}
	a.reportFailure(ctx, err)
}

// sync turns a panic into an error, so that one object cannot stop all the others.
func (a *attempt) sync(ctx context.Context) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, attemptKey{}, a), syncTimeout)
	defer cancel()
	ctx, finished := a.reportIfSlow(ctx)
	defer finished()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in certlet, please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return a.runner.loop.Sync(ctx, a.key)
}

func (r *Runner) takeObserver(key string) *observe.Observer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if observer := r.observers[key]; observer != nil {
		return observer
	}
	return observe.New(func() { r.queue.Add(key) })
}

// keepObserver drops a key of which no trace is left. A source brings it back.
func (r *Runner) keepObserver(key string, observer *observe.Observer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if observer.Found() {
		observer.Trim()
		r.observers[key] = observer
		return
	}
	observer.Forget()
	delete(r.observers, key)
}
