package informers

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/watches"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
)

// newCache feeds a Cache from a reflector, not from an informer. An informer queues
// what it receives, and tells how far its store has come only behind a feature gate.
func newCache[In Object, Out metav1.Object](set *watches.Set, id cacheID, lw *cache.ListWatch, convert func(In) Out) *Cache[Out] {
	c := &Cache[Out]{
		resource: id.resource,
		objects:  map[string]Out{},
		indexes:  map[string]*index[Out]{},
		written:  map[string]write[Out]{},
		deleted:  map[string]types.UID{},
	}
	c.watch = set.Add(watches.Feed{
		Resource: id.resource,
		Need:     id.need(),
		List: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return listInPages(ctx, lw, options)
		},
		Watch:       lw.WatchWithContext,
		Example:     reflect.New(reflect.TypeFor[In]().Elem()).Interface().(In),
		Store:       reflectorStore[In, Out]{cache: c, convert: convert, traces: map[string]uint64{}},
		OldestWrite: c.oldestWrite,
	})
	return c
}

// reflectorStore is the cache.ReflectorStore of a Cache.
type reflectorStore[In Object, Out metav1.Object] struct {
	cache   *Cache[Out]
	convert func(In) Out
	// traces holds the diag.Trace of each object that another writer has changed since the last list.
	traces map[string]uint64
}

func (s reflectorStore[In, Out]) Add(item any) error { return s.Update(item) }
func (s reflectorStore[In, Out]) Resync() error      { return nil }

func (s reflectorStore[In, Out]) Update(item any) error {
	obj := item.(In)
	writer := s.writerOf(obj)
	trim(obj)

	// If this process made the change, the cache keeps the API server's answer. The sync may still hold that copy, and a
	// second copy would double the memory.
	kept, ok := s.cache.answerTo(obj)
	if !ok {
		kept = s.compact(obj)
	}
	s.cache.apply(obj.GetResourceVersion(), writer, []Out{kept}, nil)
	return nil
}

// writerOf returns the field manager that made this version of an object, or "" if that is certlet or is unknown.
func (s reflectorStore[In, Out]) writerOf(obj In) string {
	writer := diag.LastWriter(obj)
	lastTrace, known := s.traces[obj.GetName()]
	if !known && writer == "" {
		return ""
	}

	trace := diag.Trace(obj)
	s.traces[obj.GetName()] = trace
	if trace == lastTrace {
		// The managed fields do not record a writer that only removes a field, so an earlier writer seems to be the last.
		return ""
	}
	return writer
}

// compact returns what the cache keeps of obj.
func (s reflectorStore[In, Out]) compact(obj In) Out {
	converted := s.convert(obj)
	s.cache.repeated.share(converted)
	return converted
}

func (s reflectorStore[In, Out]) Delete(item any) error {
	obj := item.(In)
	delete(s.traces, obj.GetName())
	s.cache.apply(obj.GetResourceVersion(), "", nil, []string{obj.GetName()})
	return nil
}

func (s reflectorStore[In, Out]) Replace(items []any, version string) error {
	clear(s.traces)
	var changed []Out
	versions := s.cache.versions()
	for _, item := range items {
		obj := item.(In)
		if known, ok := versions[obj.GetName()]; !ok || known != obj.GetResourceVersion() {
			changed = append(changed, s.compact(obj))
		}
		delete(versions, obj.GetName())
	}
	gone := slices.Collect(maps.Keys(versions))
	s.cache.apply(version, "", changed, gone)
	return nil
}

// versions returns the resource version of each object, by name.
func (c *Cache[T]) versions() map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	versions := make(map[string]string, len(c.objects))
	for name, obj := range c.objects {
		versions[name] = obj.GetResourceVersion()
	}
	return versions
}

// apply brings the cache to a version, and then notifies readers and handlers of each object as it was and as it is.
func (c *Cache[T]) apply(version, writer string, changed []T, gone []string) {
	c.delivering.Lock()
	defer c.delivering.Unlock()
	var notified string
	for _, obj := range c.replace(version, changed, gone) {
		if obj.GetName() != notified {
			notified = obj.GetName()
			c.readers.Notify(observe.Query{Value: notified}, writer)
		}
		for name, index := range c.indexes {
			for _, value := range index.values(obj) {
				c.readers.Notify(observe.Query{Index: name, Value: value}, "")
			}
		}
		for _, handler := range c.handlers {
			handler(obj)
		}
	}
}

// replace changes the stored objects. It returns each affected object as it was, followed by the object as it is.
func (c *Cache[T]) replace(version string, changed []T, gone []string) (affected []T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if watches.IsOlder(version, c.version) {
		affected = c.forgetWrites()
	}
	c.version = version

	remove := func(name string) {
		if before, ok := c.objects[name]; ok {
			affected = append(affected, before)
			for _, index := range c.indexes {
				index.remove(before)
			}
			delete(c.objects, name)
		}
	}
	for _, name := range gone {
		remove(name)
	}
	for _, obj := range changed {
		remove(obj.GetName())
		affected = append(affected, obj)
		c.objects[obj.GetName()] = obj
		for _, index := range c.indexes {
			index.add(obj)
		}
	}

	affected = append(affected, c.forgetDeliveredWrites()...)
	c.forgetDeliveredDeletions()
	return affected
}

// forgetWrites drops what this process knows of its own writes, which a restore of etcd has undone. It returns the objects
// that they were to. The caller holds c.mu.
func (c *Cache[T]) forgetWrites() (undone []T) {
	for _, written := range c.written {
		undone = append(undone, written.object)
	}
	for name := range c.deleted {
		if obj, exists := c.objects[name]; exists {
			undone = append(undone, obj)
		}
	}
	clear(c.written)
	clear(c.deleted)
	return undone
}

// forgetDeliveredWrites drops the writes that the watch has caught up with. It returns the written objects that have
// vanished, because someone deleted them while the watch was down. The caller holds c.mu.
func (c *Cache[T]) forgetDeliveredWrites() (vanished []T) {
	for name, written := range c.written {
		if watches.IsOlder(c.version, written.object.GetResourceVersion()) {
			continue
		}
		delete(c.written, name)
		if _, exists := c.objects[name]; !exists {
			vanished = append(vanished, written.object)
		}
	}
	return vanished
}

// forgetDeliveredDeletions drops the deletions that the watch has caught up with. The caller holds c.mu.
func (c *Cache[T]) forgetDeliveredDeletions() {
	for name, uid := range c.deleted {
		_, writePending := c.written[name]
		stored, exists := c.objects[name]
		seemsAlive := exists && stored.GetUID() == uid && stored.GetDeletionTimestamp() == nil
		if !writePending && !seemsAlive {
			delete(c.deleted, name)
		}
	}
}

// oldestWrite returns when this process made the oldest write that the watch has yet to deliver, or the zero time.
func (c *Cache[T]) oldestWrite() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	var oldest time.Time
	for _, written := range c.written {
		oldest = dates.Earliest(oldest, written.at)
	}
	return oldest
}
