package identities_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

// replica returns a ready pod of a workload. It is as old as the identity in staleReport.
func replica(name, kind string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := newPod(name)
	pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-40 * time.Minute))
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "shop", UID: types.UID(kind), Controller: new(true)}}
	pod.Spec.InitContainers = []corev1.Container{{Name: "certlet-agent"}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func notReadyFor(age time.Duration) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-age))
		pod.Status.Conditions = nil
	}
}

// ofTemplate makes a pod one of the Deployment shop.
func ofTemplate(hash string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"pod-template-hash": hash}
		pod.OwnerReferences[0].Name = "shop-" + hash
	}
}

func staleReport() signing.StaleReport {
	return signing.StaleReport{Port: 8443, NotBefore: time.Now().Add(-41 * time.Minute), NotAfter: time.Now().Add(20 * time.Minute)}
}

// evictions answers each eviction as a real API server would, with the refusal if there is one. test/integration has the real server.
type evictions struct {
	refusal error
	of      []string
}

func (e *evictions) serve(s *controllertest.Scene) {
	s.API.SetHook(func(_ context.Context, request memoryapi.Request, _ func() int) error {
		if request.Subresource != "eviction" {
			return nil
		}
		if e.refusal != nil {
			return e.refusal
		}
		e.of = append(e.of, request.Name)
		return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}}
	})
}

func report(s *controllertest.Scene, pod string, stale signing.StaleReport) string {
	answer, err := signing.Call[signing.StaleAnswer](s.Context(), callerOf(s, pod), signing.StalePath, stale)
	s.Must(err)
	return answer.Message
}

func TestAStaleReport(t *testing.T) {
	budget := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	budget.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
	annotated := func(reload string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Annotations = map[string]string{names.ReloadAnnotation: reload} }
	}
	const evicts = "certlet evicts this pod, one replica at a time. To avoid that, set certlet.io/reload"

	for _, c := range []struct {
		name        string
		edit, other func(*corev1.Pod)
		reloads     bool
		refusal     error
		says        string
		evicted     bool
		// stuck means that the alert fires, and that certlet status is not green.
		stuck bool
	}{
		{name: "a Deployment's pod is evicted", says: evicts, evicted: true},
		{name: "so is one whose annotation came after inject", edit: annotated("SIGHUP"), says: evicts, evicted: true},
		{name: "a replica that has long been broken does not hold it up", other: notReadyFor(40 * time.Minute), says: evicts, evicted: true},
		{name: "it waits for a replacement", other: notReadyFor(time.Second), says: evicts},
		{name: "it waits for a replica that drains", says: evicts, other: func(pod *corev1.Pod) {
			pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute)))
		}},
		{name: "a slow replacement is named", other: notReadyFor(5 * time.Minute), says: "fellow replica other is ready or gone", stuck: true},
		{name: "a pod on a lost node does not hold it up", says: evicts, evicted: true, other: func(pod *corev1.Pod) {
			pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-time.Hour)))
		}},
		{name: "it waits for a replacement in another ReplicaSet", says: evicts, edit: ofTemplate("a"), other: func(pod *corev1.Pod) {
			ofTemplate("b")(pod)
			notReadyFor(time.Second)(pod)
		}},
		{name: "a pod that runs to completion stays", says: "no pod that runs to completion", stuck: true, edit: func(pod *corev1.Pod) {
			pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		}},
		{name: "a pod with no controller stays", edit: func(pod *corev1.Pod) { pod.OwnerReferences = nil }, says: "would replace", stuck: true},
		{name: "a pod that says none stays", edit: annotated(" None"), says: "has not reloaded by itself", stuck: true},
		{name: "a pod that is reloaded stays", reloads: true, says: "the reload has had no effect", stuck: true},
		{name: "a budget refuses", refusal: budget, says: "a PodDisruptionBudget keeps certlet", stuck: true},
		{name: "the server refuses", refusal: apierrors.NewInternalError(errors.New("two budgets")), says: "two budgets", stuck: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			controllertest.RunStory(t, func(s *controllertest.Story) {
				server := &evictions{refusal: c.refusal}
				server.serve(s.Scene)
				for name, edit := range map[string]func(*corev1.Pod){"shop": c.edit, "other": c.other} {
					pod := replica(name, "ReplicaSet")
					if edit != nil {
						edit(pod)
					}
					s.Put(pod)
				}
				// A pod of another workload is never waited for.
				s.Put(replica("unrelated", "StatefulSet", notReadyFor(time.Second)))
				s.Pass(time.Second)

				stale := staleReport()
				stale.Reloads = c.reloads
				s.ExpectText(report(s.Scene, "shop", stale), c.says)
				s.Pass(time.Second)
				s.ExpectEvent("Warning StaleIdentity", "port 8443 still serves an earlier identity", c.says)
				if evicted := len(server.of) > 0; evicted != c.evicted {
					t.Errorf("it evicted %q", server.of)
				}

				if c.stuck {
					s.ExpectText(s.Exits(2, "status"), "StaleIdentity", "in pod shop")
					s.Pass(2 * time.Minute)
				}
				s.Succeeds("status")
			}, "--controllers=*,identities")
		})
	}
}

func TestTheNextReplicaWaitsUntilTheLastHasItsReplacement(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		server := new(evictions)
		server.serve(s.Scene)
		s.Put(replica("shop", "StatefulSet"), replica("other", "StatefulSet"))
		s.Pass(time.Second)
		expectAfterReport := func(pod, want string) {
			t.Helper()
			report(s.Scene, pod, staleReport())
			if got := strings.Join(server.of, " "); got != want {
				t.Fatalf("it has evicted %q, want %q", got, want)
			}
		}

		expectAfterReport("shop", "shop")
		deletePod(s.Scene)
		expectAfterReport("other", "shop")
		s.Put(replica("shop", "StatefulSet", notReadyFor(0)))
		expectAfterReport("other", "shop")
		s.Put(replica("shop", "StatefulSet"))
		expectAfterReport("other", "shop other")
	}, "--controllers=*,identities")
}

// workload is three stale replicas, whose identities end in the order of their names.
type workload struct {
	*controllertest.Story
	server  *evictions
	reports map[string]signing.StaleReport
}

// tellOfWorkload evicts the replica a. The identities last an hour, and were issued so long ago.
func tellOfWorkload(t *testing.T, age time.Duration, tale func(workload)) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		w := workload{Story: s, server: new(evictions), reports: map[string]signing.StaleReport{}}
		w.server.serve(s.Scene)
		for i, name := range []string{"a", "b", "c"} {
			s.Put(replica(name, "ReplicaSet"))
			issued := time.Now().Add(time.Duration(i)*time.Second - age)
			w.reports[name] = signing.StaleReport{Port: 8443, NotBefore: issued.Add(-time.Minute), NotAfter: issued.Add(time.Hour)}
		}
		s.Pass(time.Second)
		w.expectAfter(time.Second, "a", "a")
		s.Must(s.Client.CoreV1().Pods(controllertest.Namespace).Delete(s.Context(), "a", *metav1.NewDeleteOptions(0)))
		tale(w)
	}, "--controllers=*,identities")
}

// expectAfter lets some pods report for a time, and checks which have been evicted. It returns the last answer.
func (w workload) expectAfter(period time.Duration, evicted string, reporting ...string) (answer string) {
	w.T.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); w.Pass(min(period, signing.StaleReportInterval)) {
		for _, pod := range reporting {
			answer = report(w.Scene, pod, w.reports[pod])
		}
	}
	if got := strings.Join(w.server.of, " "); got != evicted {
		w.T.Fatalf("it has evicted %q, want %q", got, evicted)
	}
	return answer
}

func TestAReplacementIsWaitedForSoonAfterAnIdentityWasIssued(t *testing.T) {
	tellOfWorkload(t, 2*time.Minute, func(w workload) {
		w.Put(replica("new", "ReplicaSet", notReadyFor(0)))
		w.ExpectText(w.expectAfter(5*time.Minute, "a", "b", "c"), "fellow replica new is ready or gone")
	})
}

func TestAMissingReplacementStopsEvictionsUntilNearTheEnd(t *testing.T) {
	tellOfWorkload(t, 40*time.Minute, func(w workload) {
		w.ExpectText(w.expectAfter(14*time.Minute-time.Second, "a", "b", "c"), "no pod has replaced its fellow replica a")
		w.Exits(2, "status")
		w.expectAfter(time.Second, "a b", "b")
	})
}

func TestTheReplicaThatExpiresFirstGoesNext(t *testing.T) {
	tellOfWorkload(t, 50*time.Minute, func(w workload) {
		w.ExpectText(w.expectAfter(time.Second, "a", "b", "c"), "may not reach this pod in time")
		w.Put(replica("new", "ReplicaSet"))
		w.expectAfter(time.Second, "a b", "c", "b")
	})
}

func TestOnlyTheLeaderTakesAReport(t *testing.T) {
	run(t, []controllertest.Case{{
		Name: "a standby refuses",
		Prepare: func(s *controllertest.Scene) {
			running(s)
			s.Fence = func() error { return errors.New("it does not lead") }
		},
		Act: func(ctx context.Context, s *controllertest.Scene) error {
			_, err := signing.Call[signing.StaleAnswer](ctx, callerOf(s, "shop"), signing.StalePath, staleReport())
			return err
		},
		Want: refused(signing.NotLeader),
	}})
}
