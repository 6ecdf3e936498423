package informers

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/daemon/observe"
)

const (
	// maxWatchLag is how long a watch may take to deliver a write of this process before it counts as dead.
	maxWatchLag = 20 * time.Second
	// crdPoll is how often to look for a resource that the cluster does not serve.
	crdPoll = 20 * time.Second
)

// relist stays well below the time after which a leader gives up for want of a watch.
var relist = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 3 * time.Second}

var (
	errNotListed  = errors.New("it has yet to be listed")
	errWatchEnded = errors.New("its watch has ended")
	errWatchLags  = fmt.Errorf("its watch has not delivered a write within %s", maxWatchLag)
)

// watcher lists and watches a resource. A watch is resumed only straight after the
// last; any failure leads to a new list. So a cache whose watch is open has no gap to catch up on.
type watcher struct {
	resource  string
	lw        *cache.ListWatch
	reflector *cache.Reflector
	lag       func() time.Duration
	// down is why there is no watch, and nil while there is.
	down atomic.Pointer[error]
}

func newWatcher(resource string, lw *cache.ListWatch, example any, store cache.ReflectorStore, lag func() time.Duration) *watcher {
	w := &watcher{resource: resource, lw: lw, lag: lag}
	w.down.Store(&errNotListed)
	source := listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return listInPages(ctx, lw, options)
		},
		WatchFuncWithContext: w.watch,
	}}
	w.reflector = cache.NewReflectorWithOptions(source, example, store, cache.ReflectorOptions{Name: "certlet", TypeDescription: resource})
	return w
}

// listThenWatch turns streamed lists off, so that certlet behaves alike, and needs the same permissions, on every Kubernetes.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (w *watcher) run(ctx context.Context) {
	observe.ReportLag(ctx, w.lag)
	// It may be run again, and is not current until then.
	defer w.down.Store(&errNotListed)
	delay := relist.DelayWithReset(clock.RealClock{}, time.Minute)
	for ctx.Err() == nil {
		pause := delay()
		switch err := w.listAndWatch(ctx); {
		case errors.Is(err, errNotServed):
			// The empty cache is the truth.
			w.down.Store(nil)
			pause = crdPoll
		case err != nil && ctx.Err() == nil:
			w.down.Store(&err)
			klog.FromContext(ctx).Error(err, "Failed to watch; trying again", "resource", w.resource)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (w *watcher) listAndWatch(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stop(nil)
	checking.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			if w.down.Load() == nil && w.lag() > maxWatchLag {
				stop(errWatchLags)
			}
		}, maxWatchLag/4)
	})
	if err := w.reflector.ListAndWatchWithContext(ctx); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (w *watcher) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	changes, err := w.lw.WatchWithContext(ctx, options)
	if errors.Is(err, errNotServed) {
		return nil, err
	} else if err != nil {
		// Without its type, since after some errors the reflector would resume the watch.
		return nil, errors.New(err.Error())
	}
	w.down.Store(nil)
	return observedWatch{changes, func() { w.down.Store(&errWatchEnded) }}, nil
}

func (w *watcher) err() error {
	if down := w.down.Load(); down != nil {
		return fmt.Errorf("the cache of %s is not current: %w", w.resource, *down)
	}
	return nil
}

// observedWatch is a watch whose end is noticed.
type observedWatch struct {
	watch.Interface
	stopped func()
}

func (o observedWatch) Stop() {
	o.stopped()
	o.Interface.Stop()
}
