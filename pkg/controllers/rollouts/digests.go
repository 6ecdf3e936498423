package rollouts

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// digests maps "kind/name/key" to a hash of the value.
type digests map[string]string

// unwritten is the digest of a use for which certlet has written nothing yet, though pods can run: the object was made by
// hand, or is optional. certlet's first write is then a change.
const unwritten = ""

// writtenFunc returns the keys that certlet has written in the Secret or ConfigMap of a use, and whether the object exists.
type writtenFunc func(use) (data storage.Data, exists bool)

// compare returns the digests of what a pod that started now would get from certlet, and the keys in which the running
// pods have something else.
func (w *workload) compare(ctx context.Context, now time.Time, written writtenFunc) (content digests, changed []string) {
	content = digests{}
	for _, u := range w.uses {
		found, changedInUse := w.compareUse(ctx, now, u, written)
		maps.Copy(content, found)
		changed = append(changed, changedInUse...)
	}
	slices.Sort(changed)
	return content, slices.Compact(changed)
}

// compareUse is compare for one use.
func (w *workload) compareUse(ctx context.Context, now time.Time, u use, written writtenFunc) (found digests, changed []string) {
	// A key that is absent just now keeps its digest, so that it counts as changed if it comes back with another value.
	found = digests{}
	for path, running := range w.running {
		if u.covers(path) {
			found[path] = running
		}
	}
	// If nothing is recorded for this use, then its pods are new or still wait for the object. They need no restart.
	inUse := len(found) > 0

	data, exists := written(u)
	for key, value := range data {
		path := u.prefix() + key
		if !u.covers(path) {
			continue
		}

		current := digest(value)
		// A CRL that was only signed again is no change, until the pods' copy is about to expire.
		if due := restartAt(w.running[path], current); now.Before(due) {
			current = w.running[path]
			controllers.WakeAt(ctx, due)
		}
		found[path] = current
		if inUse && current != w.running[path] {
			changed = append(changed, path)
		}

		// The object has been written, so the record that it is unwritten goes.
		delete(found, u.prefix())
	}

	if len(found) == 0 && (exists || u.Optional) {
		found[u.prefix()+u.Key] = unwritten
	}
	return found, changed
}

// prefix is what the keys of the Secret or ConfigMap begin with in digests.
func (u use) prefix() string { return string(u.Kind) + "/" + u.Name + "/" }

// covers reports whether the use includes a key of digests.
func (u use) covers(path string) bool {
	if u.Key == "" {
		return strings.HasPrefix(path, u.prefix())
	}
	return path == u.prefix()+u.Key
}
