package metrics

import "sync"

// tracked holds the functions that a collector calls at each scrape. So whatever a controller has forgotten leaves no series behind.
type tracked[List any] struct {
	mu    sync.Mutex
	lists []List
}

func (t *tracked[List]) add(list List) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lists = append(t.lists, list)
}

// all returns the functions, so that the caller can run them without holding the lock.
func (t *tracked[List]) all() []List {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lists
}
