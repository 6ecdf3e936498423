// Package quota limits each caller on its own, so that none can starve another.
package quota

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// remembered is more callers than a namespace has pods, or a cluster namespaces that ask at once.
const remembered = 1 << 13

// Rates gives each key a burst, and then one turn in each interval.
type Rates struct {
	interval time.Duration
	burst    int
	mu       sync.Mutex
	limiters *lru.Cache
}

// NewRates returns a Rates.
func NewRates(interval time.Duration, burst int) *Rates {
	return &Rates{interval: interval, burst: burst, limiters: lru.New(remembered)}
}

// Take uses a turn, and reports whether there was one.
func (r *Rates) Take(key string) bool { return r.limiter(key).Allow() }

// HasTurn is for a caller that takes the turn only if its work succeeds.
func (r *Rates) HasTurn(key string) bool { return r.limiter(key).Tokens() >= 1 }

func (r *Rates) limiter(key string) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, _ := r.limiters.Get(key)
	limiter, ok := known.(*rate.Limiter)
	if !ok {
		limiter = rate.NewLimiter(rate.Every(r.interval), r.burst)
		r.limiters.Add(key, limiter)
	}
	return limiter
}

// Slots bounds what each key has under way. A key that has nothing costs nothing.
type Slots struct {
	limit int64
	mu    sync.Mutex
	keys  map[string]*slotsOfKey
}

type slotsOfKey struct {
	*semaphore.Weighted
	users int
}

// NewSlots returns a Slots.
func NewSlots(limit int) *Slots { return &Slots{limit: int64(limit), keys: map[string]*slotsOfKey{}} }

// Take returns what frees a slot, or nil if none is free.
func (s *Slots) Take(key string) (release func()) {
	return s.acquire(key, func(slots *semaphore.Weighted) bool { return slots.TryAcquire(1) })
}

// Await is Take, but waits until ctx ends.
func (s *Slots) Await(ctx context.Context, key string) (release func()) {
	return s.acquire(key, func(slots *semaphore.Weighted) bool { return slots.Acquire(ctx, 1) == nil })
}

func (s *Slots) acquire(key string, take func(*semaphore.Weighted) bool) (release func()) {
	slots := s.use(key, 1)
	if !take(slots) {
		s.use(key, -1)
		return nil
	}
	return func() {
		slots.Release(1)
		s.use(key, -1)
	}
}

func (s *Slots) use(key string, change int) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys[key] == nil {
		s.keys[key] = &slotsOfKey{Weighted: semaphore.NewWeighted(s.limit)}
	}
	slots := s.keys[key]
	if slots.users += change; slots.users == 0 {
		delete(s.keys, key)
	}
	return slots.Weighted
}
