package app

import (
	"context"
	"errors"
	"time"
)

const (
	// catchUpTimeout is how long one caller waits for the caches that a standby had paused. They go on filling after it.
	catchUpTimeout = 2 * time.Second
	// keepForCRLs is how long a standby keeps all its watches after a request for a CRL.
	keepForCRLs = 10 * time.Minute
)

// canPause reports whether this replica, as a standby, reads only the caches that are never paused.
// Of what the controllers serve, that is known of HTTP-01 alone.
func (r *replica) canPause(p *plan) bool {
	for i, c := range r.controllers {
		if c.Serve != nil && p.enabled[i].Name != "challenges" {
			return false
		}
	}
	return true
}

// catchUp reopens any paused watches, keeps them open for at least the time keep, and waits for their caches.
func (r *replica) catchUp(ctx context.Context, keep time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if !r.watches.Resume(ctx, keep, r.factory.WaitForSync) {
		return errors.New("the caches are still filling")
	}
	return nil
}
