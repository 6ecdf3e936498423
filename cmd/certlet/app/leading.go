package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/daemon"
)

const (
	// maxWatchOutage is how long a replica stays ready, and a leader leads, with a watch down.
	maxWatchOutage = 15 * time.Second
	// stopTimeout is how long a leader that stops waits for its syncs. Any that go on can no longer write.
	stopTimeout      = 3 * time.Second
	checkCachesEvery = time.Second
)

var errResigned = errors.New("gave up the Lease")

// ready is the readiness check.
func (r *replica) ready() error {
	if why := r.unready.Load(); why != nil {
		return *why
	}
	return nil
}

// monitorCaches makes the replica unready while it cannot see the namespace.
func (r *replica) monitorCaches(ctx context.Context) error {
	current := time.Now()
	wait.UntilWithContext(ctx, func(context.Context) {
		if err := r.factory.Err(); err == nil {
			current = time.Now()
			r.unready.Store(nil)
		} else if time.Since(current) > maxWatchOutage {
			r.unready.Store(&err)
		}
	}, checkCachesEvery)
	return nil
}

// campaign leads whenever this replica is elected, until ctx ends or it is deposed.
func (r *replica) campaign(ctx context.Context) error {
	for {
		if err := r.election.Run(ctx, r.mayLead, r.lead); !errors.Is(err, errResigned) {
			return err
		}
	}
}

// mayLead keeps a replica from leading on a cache that is behind, which would undo the last leader's work.
// Readiness follows the caches with a lag, and a leader that is not ready would resign again.
func (r *replica) mayLead() error {
	filling := r.catchUp(context.Background(), 0)
	if err := cmp.Or(r.factory.Err(), filling, r.ready()); err != nil {
		return fmt.Errorf("a watch of this replica is down, so it leaves the Lease to another until that is back: %w", err)
	}
	return nil
}

// lead does what only the leader does.
func (r *replica) lead(ctx context.Context) error {
	klog.InfoS("Leading")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		r.events.Run(ctx)
		return nil
	})
	group.Go(func() error { return r.resignIfUnready(ctx) })
	for _, loop := range r.loops {
		group.Go(func() error { return loop.Run(ctx) })
	}

	stopped := make(chan error, 1)
	go func() { stopped <- group.Wait() }()
	<-ctx.Done()
	select {
	case err := <-stopped:
		return err
	case <-time.After(stopTimeout):
		return fmt.Errorf("a sync did not stop within %s, and is abandoned", stopTimeout)
	}
}

// resignIfUnready returns errResigned once the leader's caches have been behind for too long.
func (r *replica) resignIfUnready(ctx context.Context) error {
	until := func(ready bool) bool {
		return wait.PollUntilContextCancel(ctx, checkCachesEvery, false, func(context.Context) (bool, error) {
			return (r.ready() == nil) == ready, nil
		}) == nil
	}
	for until(false) {
		r.events.Warning(ctx, daemon.AboutInstance(r.instance), "WatchLost", fmt.Sprintf(
			"certlet cannot see changes, and is not ready until it can: %v; run certlet check, and see that the API server is in reach", r.ready()))
		// Without an election, there is no one to hand over to.
		if !r.instance.NoLeaderElection {
			return errResigned
		}
		until(true)
	}
	return nil
}
