package diag

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
)

// fields is the tree in a managedFields entry.
type fields map[string]fields

// SetByCertlet reports whether the API server has certlet on record for the field at this path.
// A last step of "." asks who created the map, and an empty path whether certlet wrote anything.
func SetByCertlet(obj metav1.Object, path ...string) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		var tree fields
		if entry.Manager != names.FieldManager || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &tree) != nil {
			return false
		}
		for _, step := range path {
			if step != "." {
				step = "f:" + step
			}
			tree = tree[step]
		}
		return tree != nil
	})
}
