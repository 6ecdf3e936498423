package informers

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/watches"
	"github.com/certlet/certlet/internal/multimap"
)

// Cache holds the namespace's objects of one resource. They are shared: copy
// one before changing it.
type Cache[T metav1.Object] struct {
	resource string
	watch    *watches.Watch
	readers  observe.Readers
	repeated repeated

	// delivering keeps a new handler from missing a change.
	delivering sync.Mutex
	handlers   []func(T)
	indexes    map[string]*index[T]

	mu sync.Mutex
	// Whoever changes objects holds delivering too, so either lock serves to read them.
	objects map[string]T
	// version is the last resource version that the watch has delivered.
	version string
	// written and deleted hold this process's writes, until the watch has delivered them.
	written map[string]write[T]
	deleted map[string]types.UID
}

// index holds the names of the objects that yield each value.
type index[T metav1.Object] struct {
	values func(T) []string
	names  multimap.Map[string, string]
}

func (i *index[T]) add(obj T) {
	for _, value := range i.values(obj) {
		i.names.Add(value, obj.GetName())
	}
}

func (i *index[T]) remove(obj T) {
	for _, value := range i.values(obj) {
		i.names.Remove(value, obj.GetName())
	}
}

type write[T metav1.Object] struct {
	object T
	at     time.Time
	// exact means that object is the API server's own answer.
	exact bool
}

// Get returns the named object, or nil.
func (c *Cache[T]) Get(ctx context.Context, name string) T {
	obj, _ := c.lookup(ctx, name)
	return obj
}

func (c *Cache[T]) lookup(ctx context.Context, name string) (T, bool) {
	observer := c.readers.Subscribe(ctx, observe.Query{Value: name})
	c.mu.Lock()
	defer c.mu.Unlock()
	written, ok := c.written[name]
	obj := written.object
	if !ok {
		obj, ok = c.objects[name]
	}
	uid, gone := c.deleted[name]
	if ok && gone && uid == obj.GetUID() {
		var none T
		return none, false
	}
	observer.Saw(ok)
	return obj, ok
}

// Deleted tells the cache that obj was deleted, so that Get no longer returns it.
// It comes back if the watch shows that a finalizer holds it.
func (c *Cache[T]) Deleted(obj T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stored, ok := c.objects[obj.GetName()]
	seemsAlive := ok && stored.GetDeletionTimestamp() == nil
	yetToArrive := watches.IsOlder(c.version, obj.GetResourceVersion())
	if seemsAlive || yetToArrive {
		c.deleted[obj.GetName()] = obj.GetUID()
	}
}

// Wrote tells the cache the result of a write, so that Get returns nothing
// older. Without it, a sync that closely follows would repeat the write.
func (c *Cache[T]) Wrote(obj T) { c.wrote(write[T]{object: obj, at: time.Now()}) }

func (c *Cache[T]) wrote(w write[T]) {
	obj := w.object
	c.mu.Lock()
	defer c.mu.Unlock()
	newest := c.version
	// The answers to two writes can arrive in either order.
	if known, ok := c.written[obj.GetName()]; ok {
		newest = known.object.GetResourceVersion()
	}
	if watches.IsOlder(newest, obj.GetResourceVersion()) {
		c.written[obj.GetName()] = w
		c.watch.Expect()
	}
}

// answerTo returns the API server's answer to the write that made this version of an object, if the cache has it.
func (c *Cache[T]) answerTo(obj metav1.Object) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	written, ok := c.written[obj.GetName()]
	isAnswer := ok && written.exact && written.object.GetResourceVersion() == obj.GetResourceVersion()
	return written.object, isAnswer
}

// Index returns a look-up of the objects for which values yields a given value, in no particular order.
// Call it before the factory runs. Callers that give the same name share an index,
// so choose a name that no one else uses. The names of certlet's indexes begin with "certlet.io/".
func (c *Cache[T]) Index(name string, values func(T) []string) func(ctx context.Context, value string) []T {
	c.delivering.Lock()
	defer c.delivering.Unlock()
	if c.indexes[name] == nil {
		c.indexes[name] = &index[T]{values: values}
		for _, obj := range c.objects {
			c.indexes[name].add(obj)
		}
	}

	indexed := &c.indexes[name].names
	return func(ctx context.Context, value string) []T {
		observer := c.readers.Subscribe(ctx, observe.Query{Index: name, Value: value})
		c.mu.Lock()
		defer c.mu.Unlock()
		names := indexed.Values(value)
		observer.Saw(len(names) > 0)
		objects := make([]T, len(names))
		for i, name := range names {
			objects[i] = c.objects[name]
		}
		return objects
	}
}

// A Source calls add with keys to sync: for each existing object, and then on each change.
type Source func(add func(key string)) error

// Once is a Source that yields one key, when the loop starts.
func Once(key string) Source {
	return func(add func(string)) error {
		add(key)
		return nil
	}
}

// Keys is a Source of the keys that keysOf yields, before and after a change.
func (c *Cache[T]) Keys(keysOf func(T) []string) Source {
	return func(add func(string)) error {
		c.OnChange(func(obj T) {
			for _, key := range keysOf(obj) {
				add(key)
			}
		})
		return nil
	}
}

// OnChange calls handler with each existing object, and then with each object as it was before a change and as it is
// after. The handler must not block.
func (c *Cache[T]) OnChange(handler func(T)) {
	c.delivering.Lock()
	defer c.delivering.Unlock()
	c.handlers = append(c.handlers, handler)
	for _, obj := range c.objects {
		handler(obj)
	}
}

// Names is a Source of the objects' names.
func (c *Cache[T]) Names() Source {
	return c.Keys(func(obj T) []string { return []string{obj.GetName()} })
}
