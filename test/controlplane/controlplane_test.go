package controlplane_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/certlet/certlet/test/controlplane"
)

func TestTeamIsConfinedAndAudited(t *testing.T) {
	ctx := t.Context()
	cp, err := controlplane.Start(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cp.Stop)
	config, err := cp.Team(ctx, "blue")
	if err != nil {
		t.Fatal(err)
	}
	blue := kubernetes.NewForConfigOrDie(config).CoreV1()

	note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "note"}}
	if _, err := blue.ConfigMaps("blue").Create(ctx, note, metav1.CreateOptions{}); err != nil {
		t.Fatalf("writing in its own namespace: %v", err)
	}
	if _, err := blue.ConfigMaps("default").Create(ctx, note, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("writing in another namespace: got %v, want Forbidden", err)
	}

	var writes []controlplane.Request
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
		all, err := cp.Audit()
		writes = slices.DeleteFunc(all, func(r controlplane.Request) bool { return r.User != "blue-admin" || !r.IsWrite() })
		return len(writes) == 2, err
	})
	if err != nil {
		t.Fatalf("audited %v, want two writes: %v", writes, err)
	}
	slices.SortFunc(writes, func(a, b controlplane.Request) int { return a.Time.Compare(b.Time) })
	if r := writes[0]; r.Code != http.StatusCreated || r.Leaves("blue") {
		t.Errorf("got %v, want a write in blue that succeeded", r)
	}
	if r := writes[1]; r.Code != http.StatusForbidden || !r.Leaves("blue") {
		t.Errorf("got %v, want a write outside blue that was refused", r)
	}
}
