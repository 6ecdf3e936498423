package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/events"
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
func (d *daemon) ready() error {
	if why := d.unready.Load(); why != nil {
		return *why
	}
	return nil
}

// monitorCaches makes the replica unready while it cannot see the namespace.
func (d *daemon) monitorCaches(ctx context.Context) error {
	current := time.Now()
	wait.UntilWithContext(ctx, func(context.Context) {
		if err := d.factory.Err(); err == nil {
			current = time.Now()
			d.unready.Store(nil)
		} else if time.Since(current) > maxWatchOutage {
			d.unready.Store(&err)
		}
	}, checkCachesEvery)
	return nil
}

// campaign leads whenever this replica is elected, until ctx ends or it is deposed.
func (d *daemon) campaign(ctx context.Context) error {
	for {
		if err := d.election.Run(ctx, d.mayLead, d.lead); !errors.Is(err, errResigned) {
			return err
		}
	}
}

// mayLead keeps a replica from leading on a cache that is behind, which would undo the last leader's work.
func (d *daemon) mayLead() error {
	if err := d.factory.Err(); err != nil {
		return fmt.Errorf("a watch of this replica is down, so it leaves the Lease to another until that is back: %w", err)
	}
	return nil
}

// lead does what only the leader does.
func (d *daemon) lead(ctx context.Context) error {
	klog.InfoS("Leading")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		d.events.Run(ctx)
		return nil
	})
	group.Go(func() error { return d.resignIfUnready(ctx) })
	for _, loop := range d.loops {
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
func (d *daemon) resignIfUnready(ctx context.Context) error {
	until := func(ready bool) bool {
		return wait.PollUntilContextCancel(ctx, checkCachesEvery, false, func(context.Context) (bool, error) {
			return (d.ready() == nil) == ready, nil
		}) == nil
	}
	for until(false) {
		d.events.Warning(ctx, events.AboutInstance(d.instance), "WatchLost", fmt.Sprintf(
			"certlet cannot see changes, and is not ready until it can: %v; run certlet check, and see that the API server is in reach", d.ready()))
		// Without an election, there is no one to hand over to.
		if !d.instance.NoLeaderElection {
			return errResigned
		}
		until(true)
	}
	return nil
}
