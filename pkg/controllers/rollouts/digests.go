package rollouts

import (
	"maps"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/storage"
)

// digests maps "kind/name/key" to a hash of the value.
type digests map[string]string

// unwritten is the digest of a use that pods can run with, and of which certlet has written nothing yet.
const unwritten = ""

// compare returns what a pod that started now would get from certlet, and the
// keys in which that differs from what the running pods got.
func (w *workload) compare(written func(use) (data storage.Data, exists bool)) (content digests, changed []string) {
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
			found[key] = names.Hash(value)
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
