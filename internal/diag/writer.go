package diag

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
)

// LastWriter returns the field manager that last changed obj, if that is known and is not certlet.
func LastWriter(obj metav1.Object) (manager string) {
	var latest *metav1.Time
	for _, entry := range obj.GetManagedFields() {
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
