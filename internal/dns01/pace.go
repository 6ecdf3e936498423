package dns01

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An AWS account may make five requests a second, and other tools need their share.
	pacedCalls, pacedBurst = 3, 5
	// pacedRecords is as many as can each finish, at that rate, within a sync.
	pacedRecords = 20
	longestQueue = 30 * time.Second
)

var errQueued = errors.New("other records are ahead, since the provider allows few calls")

// Pace keeps a burst of challenges within the rate that Route 53 allows.
type Pace struct {
	calls *rate.Limiter
	turns chan struct{}
}

// NewPace returns a Pace, which all providers of a process must share.
func NewPace() *Pace {
	return &Pace{calls: rate.NewLimiter(pacedCalls, pacedBurst), turns: make(chan struct{}, pacedRecords)}
}

// turn runs the calls for one record. Were all records let in at once, each would get its first call, and none its last.
func (p *Pace) turn(ctx context.Context, calls func() error) error {
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
		return calls()
	case <-time.After(longestQueue):
		return errQueued
	case <-ctx.Done():
		return ctx.Err()
	}
}
