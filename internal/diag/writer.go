package diag

import (
	"hash/maphash"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
)

// LastWriter returns the field manager that last changed obj, if that is known and is not certlet.
func LastWriter(obj metav1.Object) (manager string) {
	var latest *metav1.Time
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource != "" {
			// A controller that reports on the object undoes nothing.
			continue
		}
		// Times are in seconds, and within one it is the other writer that is of interest.
		if latest == nil || latest.Before(entry.Time) || latest.Equal(entry.Time) && entry.Manager != names.FieldManager {
			manager, latest = entry.Manager, entry.Time
		}
	}
	if manager == names.FieldManager {
		return ""
	}
	return manager
}

var seed = maphash.MakeSeed()

// Trace is a digest of what obj records of other writers than certlet. A change that leaves it the same was made by none of them.
func Trace(obj metav1.Object) uint64 {
	var trace maphash.Hash
	trace.SetSeed(seed)
	for _, entry := range obj.GetManagedFields() {
		if entry.Manager != names.FieldManager && entry.Subresource == "" {
			// Neither can fail.
			encoded, _ := entry.Marshal()
			_, _ = trace.Write(encoded)
		}
	}
	return trace.Sum64()
}
