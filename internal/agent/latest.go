package agent

import "sync"

// latest holds the identity in use, and tells readers when it is replaced.
type latest struct {
	mu       sync.Mutex
	identity *identity
	replaced chan struct{}
}

func newLatest() *latest { return &latest{replaced: make(chan struct{})} }

// get returns nil until there is an identity. The channel closes at the next set.
func (l *latest) get() (*identity, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.identity, l.replaced
}

func (l *latest) set(i *identity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.replaced)
	l.identity = i
	l.replaced = make(chan struct{})
}

// follower tells one goroutine of each renewal.
type follower struct {
	latest *latest
	// current is the identity that the follower last saw. It is nil until there is one.
	current *identity
	// replaced closes when there is a newer one.
	replaced <-chan struct{}
}

func (l *latest) follow() *follower {
	f := &follower{latest: l}
	f.advance()
	return f
}

// advance moves on to the newest identity, and returns the one from before, or nil.
func (f *follower) advance() *identity {
	previous := f.current
	f.current, f.replaced = f.latest.get()
	return previous
}
