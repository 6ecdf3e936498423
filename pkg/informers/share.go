package informers

import (
	"bytes"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
)

// repeated holds the latest of what most objects of a cache have in common: their labels, and a Secret's roots.
type repeated struct {
	mu     sync.Mutex
	labels map[string]string
	roots  []byte
}

// share has obj, which no one else holds yet, use the last object's copy of what is equal in the two.
func (r *repeated) share(obj metav1.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if labels := obj.GetLabels(); len(labels) > 0 && maps.Equal(labels, r.labels) {
		obj.SetLabels(r.labels)
	} else if len(labels) > 0 {
		r.labels = labels
	}
	if secret, ok := obj.(*corev1.Secret); ok && len(secret.Data[names.CAKey]) > 0 {
		if !bytes.Equal(secret.Data[names.CAKey], r.roots) {
			r.roots = secret.Data[names.CAKey]
		}
		secret.Data[names.CAKey] = r.roots
	}
}
