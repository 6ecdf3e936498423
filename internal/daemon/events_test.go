package daemon

import (
	"errors"
	"slices"
	"testing"

	"github.com/certlet/certlet/pkg/controllers"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

func TestOutcomeWarnsOncePerCause(t *testing.T) {
	r, ctx := NewRecorder(nil, "certlet"), klog.NewContext(t.Context(), klog.Logger{})
	a, b, stale := controllers.Problemf("A", "a"), controllers.Problemf(
		"B", "b"), apierrors.NewConflict(corev1.Resource("secrets"), "x", errors.New("changed"))
	for _, err := range []error{a, a, stale, a, b, nil, b, errors.New("port 1"), errors.New("port 2")} {
		if got := r.Outcome(ctx, corev1.ObjectReference{Name: "web"}, err); !errors.Is(got, err) {
			t.Errorf("%v came back as %v", err, got)
		}
	}
	var got []string
	for len(r.backlog) > 0 {
		got = append(got, (<-r.backlog).reason)
	}
	if want := []string{"A", "B", "B", "RequestFailed"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
