// Package workloop runs the loops of every controller: the queue, the workers and the retries.
package workloop

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/observe"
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
	// quietRetries is how often a sync may find its cache stale before that is news.
	quietRetries = 5
)

// Run works until ctx ends, and returns when the last sync has.
func Run(ctx context.Context, l controllers.Loop, clock clock.WithTicker) error {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("controller", l.Name))
	r := &running{Loop: l, clock: clock, observers: map[string]*observe.Observer{}}
	r.queue = newQueue(l.Name, clock, func(key string) bool { return l.Urgent != nil && l.Urgent(ctx, key) })
	context.AfterFunc(ctx, r.queue.ShutDown)
	for _, source := range l.Sources {
		if err := source(r.queue.Add); err != nil && ctx.Err() == nil {
			return fmt.Errorf("starting %s: %w", l.Name, err)
		}
	}

	var syncs sync.WaitGroup
	defer syncs.Wait()
	// A slot is taken before a key, so that an urgent key waits only for a slot.
	slots := make(chan struct{}, cmp.Or(l.Workers, defaultWorkers))
	for {
		slots <- struct{}{}
		key, shutdown := r.queue.Get()
		if shutdown || ctx.Err() != nil {
			return nil
		}
		syncs.Go(func() {
			defer func() { <-slots }()
			defer r.queue.Done(key)
			r.process(ctx, key)
		})
	}
}

type running struct {
	controllers.Loop
	clock clock.WithTicker
	queue workqueue.TypedRateLimitingInterface[string]

	mu        sync.Mutex
	observers map[string]*observe.Observer
}

func (r *running) process(ctx context.Context, key string) {
	logger := klog.FromContext(ctx)
	observer := r.takeObserver(key)
	err := r.sync(observer.Observe(ctx), key)
	r.keepObserver(key, observer)

	if wake := observer.Wake(); !wake.IsZero() {
		r.queue.AddAfter(key, min(wake.Sub(r.clock.Now()), longestSleep))
	}
	switch {
	case ctx.Err() != nil:
	case err == nil || controllers.AsProblem(err) != nil:
		r.queue.Forget(key)
	case controllers.Stale(err) && r.queue.NumRequeues(key) < quietRetries:
		logger.V(2).Info("The cache was behind; trying again", "key", key, "err", err)
		r.queue.AddRateLimited(key)
	default:
		logger.Error(err, "Sync failed; trying again", "key", key)
		r.queue.AddRateLimited(key)
	}
}

// sync turns a panic into an error, so that one object cannot stop all the others.
func (r *running) sync(ctx context.Context, key string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in certlet, please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return r.Sync(ctx, key)
}

func (r *running) takeObserver(key string) *observe.Observer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if observer := r.observers[key]; observer != nil {
		return observer
	}
	return observe.New(func() { r.queue.Add(key) })
}

// keepObserver drops a key of which no trace is left. A source brings it back.
func (r *running) keepObserver(key string, observer *observe.Observer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if observer.Found() {
		r.observers[key] = observer
		return
	}
	observer.Forget()
	delete(r.observers, key)
}
