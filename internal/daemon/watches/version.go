package watches

import "k8s.io/apimachinery/pkg/util/resourceversion"

// IsOlder reports whether one resource version comes before another. It is false if either is empty or malformed.
func IsOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
