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

// unwritten is the digest of a use that pods can run with, and of which certlet has written nothing yet.
const unwritten = ""

// compare returns what a pod that started now would get from certlet, and the
// keys in which that differs from what the running pods got.
func (w *workload) compare(ctx context.Context, now time.Time, written func(use) (storage.Data, bool)) (content digests, changed []string) {
	content = digests{}
	for _, u := range w.uses {
		prefix := u.kind + "/" + u.name + "/"
		covers := func(key string) bool { return key == prefix+u.key || u.key == "" && strings.HasPrefix(key, prefix) }

		// What is absent just now keeps its digest, so that its return can count as a change.
		found := digests{}
		for key, was := range w.running {
			if covers(key) {
				found[key] = was
			}
		}
		// A use with no record is new, so its pods are too, or they still wait for the object.
		inUse := len(found) > 0
		data, exists := written(u)
		for key, value := range data {
			if key = prefix + key; !covers(key) {
				continue
			}
			found[key] = digest(value)
			// A CRL that was only signed anew is no change, while the pods' copy lasts.
			if due := restartAt(w.running[key], found[key]); now.Before(due) {
				found[key] = w.running[key]
				controllers.WakeAt(ctx, due)
			}
			if inUse && found[key] != w.running[key] {
				changed = append(changed, key)
			}
			delete(found, prefix)
		}
		if len(found) == 0 && (exists || u.optional) {
			found[prefix+u.key] = unwritten
		}
		maps.Copy(content, found)
	}
	slices.Sort(changed)
	return content, slices.Compact(changed)
}
