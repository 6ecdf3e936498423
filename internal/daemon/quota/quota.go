// Package quota limits each caller on its own, so that none can starve another.
package quota

import (
	"sync"
	"time"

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

// Take uses a turn and returns zero, or else returns how long it is until the next.
func (r *Rates) Take(key string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, _ := r.limiters.Get(key)
	limiter, ok := known.(*rate.Limiter)
	if !ok {
		limiter = rate.NewLimiter(rate.Every(r.interval), r.burst)
		r.limiters.Add(key, limiter)
	}
	turn := limiter.Reserve()
	wait := turn.Delay()
	if wait > 0 {
		turn.Cancel()
	}
	return wait
}

// Slots bounds what each key has under way.
type Slots struct {
	limit int
	mu    sync.Mutex
	used  map[string]int
}

// NewSlots returns a Slots.
func NewSlots(limit int) *Slots { return &Slots{limit: limit, used: map[string]int{}} }

// Take reports whether a slot was free. If so, the caller must Release it.
func (s *Slots) Take(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used[key] == s.limit {
		return false
	}
	s.used[key]++
	return true
}

// Release frees a slot.
func (s *Slots) Release(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used[key]--; s.used[key] == 0 {
		delete(s.used, key)
	}
}
