package observe

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Lags tells whether a write of this process has yet to come back through a watch, and may then set off more work.
type Lags struct {
	mu      sync.Mutex
	watches []func() time.Duration
}

type lagsKey struct{}

// Track returns a context for the watches to run under.
func (l *Lags) Track(ctx context.Context) context.Context {
	return context.WithValue(ctx, lagsKey{}, l)
}

// ReportLag gives the Lags of ctx, if it has any, a way to ask how long a watch has owed a write.
func ReportLag(ctx context.Context, lag func() time.Duration) {
	if l, ok := ctx.Value(lagsKey{}).(*Lags); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.watches = append(l.watches, lag)
	}
}

// Any reports whether some watch owes a write.
func (l *Lags) Any() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.watches, func(lag func() time.Duration) bool { return lag() > 0 })
}
