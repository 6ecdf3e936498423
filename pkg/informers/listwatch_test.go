package informers

import (
	"context"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

func TestPagesGrowOnlyForObjectsThatAreKeptWhole(t *testing.T) {
	const count = 10_000
	for partial, want := range map[bool]int{true: count / pageSize, false: 19} {
		var pages int
		source := &cache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			pages++
			from, _ := strconv.Atoi(options.Continue)
			size, rest := min(int(options.Limit), count-from), metav1.ListMeta{}
			if from+size < count {
				rest.Continue = strconv.Itoa(from + size)
			}
			if partial {
				return &metav1.PartialObjectMetadataList{ListMeta: rest, Items: make([]metav1.PartialObjectMetadata, size)}, nil
			}
			return &corev1.SecretList{ListMeta: rest, Items: make([]corev1.Secret, size)}, nil
		}}
		if all, err := listInPages(t.Context(), source, metav1.ListOptions{}); err != nil || meta.LenList(all) != count || pages != want {
			t.Errorf("partial %t: %d objects in %d pages, want %d pages: %v", partial, meta.LenList(all), pages, want, err)
		}
	}
}
