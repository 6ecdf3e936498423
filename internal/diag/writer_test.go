package diag

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLastWriter(t *testing.T) {
	at := func(manager string, second int64) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.Unix(second, 0))}
	}
	for _, c := range []struct {
		entries []metav1.ManagedFieldsEntry
		want    string
	}{
		{nil, ""},
		{[]metav1.ManagedFieldsEntry{at("helm", 1), at("certlet", 2)}, ""},
		{[]metav1.ManagedFieldsEntry{at("argocd", 2), at("certlet", 2), at("helm", 1)}, "argocd"},
		{[]metav1.ManagedFieldsEntry{at("certlet", 2), at("argocd", 2)}, "argocd"},
	} {
		if got := LastWriter(&metav1.ObjectMeta{ManagedFields: c.entries}); got != c.want {
			t.Errorf("%v: got %q, want %q", c.entries, got, c.want)
		}
	}
}
