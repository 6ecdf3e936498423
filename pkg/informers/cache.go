package informers

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/certlet/certlet/internal/observe"
)

// Cache holds the namespace's objects of one resource. They are shared: copy
// one before changing it.
type Cache[T metav1.Object] struct {
	namespace string
	source    *paged
	informer  cache.SharedIndexInformer
	indexes   map[string]func(T) []string
	readers   observe.Readers

	mu sync.Mutex
	// This process's writes, until the watch has delivered them.
	written map[string]T
	deleted map[string]types.UID
}

func newCache[In Object, Out metav1.Object](namespace, resource string, lw *cache.ListWatch, convert func(In) Out) *Cache[Out] {
	example := reflect.New(reflect.TypeFor[In]().Elem()).Interface().(In)
	source := &paged{ListWatch: lw}
	c := &Cache[Out]{
		source:    source,
		namespace: namespace,
		informer:  cache.NewSharedIndexInformerWithOptions(source, example, cache.SharedIndexInformerOptions{ObjectDescription: resource, Indexers: cache.Indexers{}}),
		indexes:   map[string]func(Out) []string{},
		written:   map[string]Out{},
		deleted:   map[string]types.UID{},
	}
	// These fail only on an informer that has started.
	utilruntime.Must(c.informer.SetWatchErrorHandlerWithContext(logWatchError))
	utilruntime.Must(c.informer.SetTransform(func(obj any) (any, error) {
		in, ok := obj.(In)
		if !ok {
			return obj, nil
		}
		trim(in)
		return convert(in), nil
	}))
	utilruntime.Must(c.onChange(c.changed))
	return c
}

func (c *Cache[T]) run(ctx context.Context) {
	var sweeping sync.WaitGroup
	sweeping.Go(func() { wait.UntilWithContext(ctx, c.sweep, sweepInterval) })
	c.informer.RunWithContext(ctx)
	sweeping.Wait()
}

func (c *Cache[T]) current() bool { return c.informer.HasSynced() && c.source.current() }

const sweepInterval = 5 * time.Second

// sweep finds the writes that no event will confirm, because the object was deleted again while the watch was down.
func (c *Cache[T]) sweep(context.Context) {
	c.mu.Lock()
	overtaken := slices.DeleteFunc(slices.Collect(maps.Values(c.written)), c.lags)
	c.mu.Unlock()
	for _, obj := range overtaken {
		c.changed(obj)
	}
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
	obj, ok := c.written[name]
	if !ok || !c.lags(obj) {
		obj, ok = c.stored(name)
	}
	if uid, gone := c.deleted[name]; ok && gone && uid == obj.GetUID() {
		var none T
		return none, false
	}
	observer.Saw(ok)
	return obj, ok
}

func (c *Cache[T]) stored(name string) (T, bool) {
	item, _, _ := c.informer.GetStore().GetByKey(c.namespace + "/" + name)
	obj, ok := item.(T)
	return obj, ok
}

// Deleted tells the cache that obj was deleted, so that Get no longer returns it.
func (c *Cache[T]) Deleted(obj T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.stored(obj.GetName()); ok || c.lags(obj) {
		c.deleted[obj.GetName()] = obj.GetUID()
	}
}

// Wrote tells the cache the result of a write, so that Get returns nothing
// older. Without it, a sync that closely follows would repeat the write.
func (c *Cache[T]) Wrote(obj T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The answers to two writes can arrive in either order.
	if known, ok := c.written[obj.GetName()]; c.lags(obj) && (!ok || older(known.GetResourceVersion(), obj.GetResourceVersion())) {
		c.written[obj.GetName()] = obj
	}
}

func (c *Cache[T]) lags(obj T) bool {
	return older(c.informer.GetStore().LastStoreSyncResourceVersion(), obj.GetResourceVersion())
}

func older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// Index returns a look-up of the objects for which values yields a given value.
// Call it before the factory runs. Callers that give the same name share an index,
// so choose one that is your own. certlet's begin with "certlet.io/".
func (c *Cache[T]) Index(name string, values func(T) []string) func(ctx context.Context, value string) []T {
	if c.indexes[name] == nil {
		c.indexes[name] = values
		utilruntime.Must(c.informer.AddIndexers(cache.Indexers{
			name: func(obj any) ([]string, error) { return values(obj.(T)), nil },
		}))
	}
	return func(ctx context.Context, value string) []T {
		observer := c.readers.Subscribe(ctx, observe.Query{Index: name, Value: value})
		items, err := c.informer.GetIndexer().ByIndex(name, value)
		utilruntime.Must(err) // The index was added above.
		observer.Saw(len(items) > 0)
		objects := make([]T, len(items))
		for i, item := range items {
			objects[i] = item.(T)
		}
		return objects
	}
}

// A Source calls add with keys to sync: for each existing object, and then on each change.
type Source func(add func(key string)) error

// Keys is a Source of the keys that keysOf yields, before and after a change.
func (c *Cache[T]) Keys(keysOf func(T) []string) Source {
	return func(add func(string)) error {
		return c.onChange(func(obj T) {
			for _, key := range keysOf(obj) {
				add(key)
			}
		})
	}
}

// Names is a Source of the objects' names.
func (c *Cache[T]) Names() Source {
	return c.Keys(func(obj T) []string { return []string{obj.GetName()} })
}

func (c *Cache[T]) onChange(changed func(T)) error {
	notify := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if obj, ok := item.(T); ok {
			changed(obj)
		}
	}
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(before, after any) { notify(before); notify(after) },
		DeleteFunc: notify,
	})
	return err
}

func (c *Cache[T]) changed(obj T) {
	c.mu.Lock()
	if written, ok := c.written[obj.GetName()]; ok && !c.lags(written) {
		delete(c.written, obj.GetName())
	}
	if _, ok := c.stored(obj.GetName()); !ok && c.deleted[obj.GetName()] == obj.GetUID() {
		delete(c.deleted, obj.GetName())
	}
	c.mu.Unlock()

	c.readers.Notify(observe.Query{Value: obj.GetName()})
	for index, values := range c.indexes {
		for _, value := range values(obj) {
			c.readers.Notify(observe.Query{Index: index, Value: value})
		}
	}
}
