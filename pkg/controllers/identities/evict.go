package identities

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/pkg/controllers"
)

// evictor evicts the pods of each workload one at a time.
type evictor struct {
	env controllers.Env
	// turn has one slot, which also guards queues.
	turn   *quota.Slots
	queues map[pods.Workload]*queue
}

func newEvictor(env controllers.Env) *evictor {
	return &evictor{env: env, turn: quota.NewSlots(1), queues: map[pods.Workload]*queue{}}
}

// evictInTurn evicts a pod that has a controller, unless another replica goes first. It returns the cause and the remedy of
// what keeps the pod from being evicted. That is "" if the pod was evicted, or if its turn will come soon.
func (e *evictor) evictInTurn(ctx context.Context, pod *corev1.Pod, report signing.StaleReport) (obstacle string, _ error) {
	release := e.turn.Await(ctx, "")
	if release == nil {
		return "", ctx.Err()
	}
	defer release()

	now := e.env.Clock.Now()
	maps.DeleteFunc(e.queues, func(_ pods.Workload, q *queue) bool { return q.forgetOld(now) })
	workload := pods.WorkloadOf(pod)
	if e.queues[workload] == nil {
		e.queues[workload] = newQueue()
	}
	q := e.queues[workload]

	q.join(pod.Name, report, now)
	if !q.isNext(pod.Name) {
		return q.whyLate(report, now), nil
	}
	replicas, err := e.replicasOf(ctx, workload)
	if err != nil {
		q.leave(pod.Name)
		return explainRefusal(err)
	}
	if !q.mayEvict(replicas, report, now) {
		return q.whyLate(report, now), nil
	}

	// A refusal may be for this pod alone, so the pod makes way for the next whether or not it is evicted.
	q.leave(pod.Name)
	if err := e.evict(ctx, pod); err != nil {
		return explainRefusal(err)
	}
	q.noteEviction(pod.Name, len(replicas), report, now)
	e.env.Events.Normal(ctx, controllers.Ref("v1", "Pod", pod), "Evicted", "evicted the pod, so that a new one serves a current identity")
	return "", nil
}

// replicasOf overlooks a pod that should long have ended, as one on a lost node has. Waiting for it would let the others expire.
func (e *evictor) replicasOf(ctx context.Context, workload pods.Workload) ([]replica, error) {
	longAgo := e.env.Clock.Now().Add(-slowReplacement)
	var found []replica
	err := eachPod(ctx, e.env, func(pod *corev1.Pod) {
		if pods.WorkloadOf(pod) == workload && !ended(pod, longAgo) {
			found = append(found, replica{
				name: pod.Name, created: pod.CreationTimestamp.Time, deleted: pod.DeletionTimestamp, ready: pods.Ready(pod),
			})
		}
	})
	return found, err
}

func (e *evictor) evict(ctx context.Context, pod *corev1.Pod) error {
	request := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// A StatefulSet's next pod has the same name.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	// The typed client would wait and try again when a disruption budget refuses. The sidecar's next report does that here.
	return e.env.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(request).Do(ctx).Error()
}

// explainRefusal turns the API server's refusal into an obstacle. It returns an error that is no refusal as it is.
func explainRefusal(err error) (obstacle string, _ error) {
	switch {
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return "a PodDisruptionBudget keeps certlet from evicting the pod; add a replica, loosen the budget, or " + howToReload, nil
	case apierrors.IsForbidden(err):
		return "certlet may not evict the pod; apply the Role that certlet rbac prints, which has list on pods and create on pods/eviction, or " +
			howToReload, nil
	case apierrors.ReasonForError(err) != metav1.StatusReasonUnknown || apierrors.IsInternalError(err):
		return fmt.Sprintf("the API server refused to evict the pod (%v); delete it yourself, or %s", err, howToReload), nil
	}
	return "", err
}
