// Package standby lets a replica close, while another leads, the watches that only a leader needs.
// The daemon holds the Switch, and hands it to the informer factory in a context, which keeps it out of the public API.
package standby

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Switch stops and restarts some watches. They run until it is first paused.
type Switch struct {
	paused atomic.Bool

	mu sync.Mutex
	// start is nil outside Run. stop returns once the watches have ended.
	start, stop func()
	// stale lasts from a pause until the caches are known to be current again.
	stale     bool
	keepUntil time.Time
}

type contextKey struct{}

// NewContext returns a context that carries s.
func NewContext(ctx context.Context, s *Switch) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// FromContext returns the context's Switch, or else one that is never paused.
func FromContext(ctx context.Context) *Switch {
	if s, ok := ctx.Value(contextKey{}).(*Switch); ok {
		return s
	}
	return new(Switch)
}

// Run calls watch now and after each pause, with a context that the next pause ends. It returns when ctx has ended.
func (s *Switch) Run(ctx context.Context, watch func(context.Context)) {
	s.mu.Lock()
	s.start = func() {
		watching, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { watch(watching) })
		s.stop = func() {
			cancel()
			running.Wait()
		}
	}
	s.start()
	s.mu.Unlock()

	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.start = nil
}

// Paused reports whether the watches are closed on purpose.
func (s *Switch) Paused() bool { return s.paused.Load() }

// Pause closes the watches, unless a caller of Resume still keeps them.
func (s *Switch) Pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.start != nil && !time.Now().Before(s.keepUntil) {
		s.paused.Store(true)
		s.stale = true
		s.stop()
	}
}

// Resume opens the watches, and has Pause leave them open for the time keep. If the caches have yet
// to catch up on a pause, it waits for that with synced, and returns its result.
func (s *Switch) Resume(ctx context.Context, keep time.Duration, synced func(context.Context) bool) bool {
	s.mu.Lock()
	if until := time.Now().Add(keep); until.After(s.keepUntil) {
		s.keepUntil = until
	}
	if s.paused.Swap(false) && s.start != nil {
		s.start()
	}
	stale := s.stale
	s.mu.Unlock()
	if !stale {
		return true
	}
	if !synced(ctx) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale = s.paused.Load()
	return !s.stale
}
