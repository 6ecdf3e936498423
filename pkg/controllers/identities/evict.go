package identities

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/pkg/controllers"
)

// slowReplacement is how long a replica may take to be replaced before the pods that wait for it say so.
const slowReplacement = 2 * time.Minute

// evictor evicts the pods of each workload one at a time.
type evictor struct {
	env controllers.Env
	// turn has one slot, which also guards last.
	turn *quota.Slots
	// last has each workload's recent eviction, by the UID of the pods' controller.
	last map[types.UID]eviction
}

// eviction bridges the moment in which an evicted pod has gone and its replacement does not exist yet.
type eviction struct {
	at time.Time
	// replicas is how many the workload had before.
	replicas int
}

func newEvictor(env controllers.Env) *evictor {
	return &evictor{env: env, turn: quota.NewSlots(1), last: map[types.UID]eviction{}}
}

// evictInTurn evicts a pod that has a controller, unless another replica is being replaced. It returns the cause and the remedy of
// what keeps the pod from being evicted. That is "" if the pod was evicted, or if its turn will come soon.
func (e *evictor) evictInTurn(ctx context.Context, pod *corev1.Pod, report signing.StaleReport) (obstacle string, _ error) {
	release := e.turn.Await(ctx, "")
	if release == nil {
		return "", ctx.Err()
	}
	defer release()

	now := e.env.Clock.Now()
	maps.DeleteFunc(e.last, func(_ types.UID, old eviction) bool { return now.Sub(old.at) > slowReplacement })

	workload := metav1.GetControllerOf(pod).UID
	replicas, err := e.replicasOf(ctx, workload, suspectFrom(report))
	switch {
	case err != nil:
		return explainRefusal(err)
	case replicas.changing != "" && (now.Sub(replicas.since) > slowReplacement || now.After(report.NotAfter)):
		return fmt.Sprintf("certlet evicts this pod only once its fellow replica %s is ready or gone; see why it is not with: "+
			"kubectl describe pod %[1]s", replicas.changing), nil
	case replicas.changing != "" || replicas.count < e.last[workload].replicas:
		return "", nil
	}

	if err := e.evict(ctx, pod); err != nil {
		return explainRefusal(err)
	}
	e.last[workload] = eviction{at: now, replicas: replicas.count}
	e.env.Events.Normal(ctx, controllers.Ref("v1", "Pod", pod), "Evicted", "evicted the pod, so that a new one serves a current identity")
	return "", nil
}

// replicas is the state of a workload's pods.
type replicas struct {
	count int
	// changing names a pod that is being deleted, or a replacement that is not ready yet. since is when that began.
	changing string
	since    time.Time
}

// replicasOf overlooks a pod that is not ready if it was created before newFrom. Waiting for a replica that has long been broken
// would only let the others expire too.
func (e *evictor) replicasOf(ctx context.Context, workload types.UID, newFrom time.Time) (replicas, error) {
	var found replicas
	err := eachPod(ctx, e.env, func(pod *corev1.Pod) {
		if owner := metav1.GetControllerOf(pod); owner == nil || owner.UID != workload {
			return
		}
		found.count++
		switch {
		case pod.DeletionTimestamp != nil:
			found.changing = pod.Name
			found.since = pod.DeletionTimestamp.Time
		case !pods.Ready(pod) && pod.CreationTimestamp.After(newFrom):
			found.changing = pod.Name
			found.since = pod.CreationTimestamp.Time
		}
	})
	return found, err
}

// suspectFrom returns from when on a new replica may be the replacement of one that had the same trouble as the reporting pod.
// The replicas that started along with that pod are older.
func suspectFrom(report signing.StaleReport) time.Time {
	issued := report.NotBefore.Add(pki.Backdate)
	return issued.Add(report.NotAfter.Sub(issued) / 10)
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
