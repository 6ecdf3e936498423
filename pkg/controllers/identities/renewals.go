package identities

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/pkg/controllers"
)

// sweepPeriod is how often the renewals that are overdue are looked at. The alert on them waits longer than this.
const sweepPeriod = 2 * time.Minute

// renewals notes when each pod that this replica has signed for should come back. A pod that cannot reach certlet sends nothing,
// so its absence is all that an alert can go by. The pod may also have gone to another replica, so the alert takes the latest time of all.
type renewals struct {
	env controllers.Env
	// added wakes forgetEnded, which sleeps while there are no pods.
	added observe.Signal

	mu    sync.Mutex
	byPod map[string]renewal
}

type renewal struct {
	pod types.UID
	due time.Time
	// lookAt is when to see whether the pod still exists.
	lookAt time.Time
}

func newRenewals(env controllers.Env) *renewals {
	return &renewals{env: env, byPod: map[string]renewal{}}
}

// note records that a pod has an identity which ends by notAfter.
func (r *renewals) note(pod *corev1.Pod, notAfter time.Time) {
	now := r.env.Clock.Now()
	// The sidecar renews before half of the time has passed.
	due := now.Add(notAfter.Sub(now) / 2)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.byPod[pod.Name] = renewal{pod: pod.UID, due: due, lookAt: due}
	r.added.Notify()
}

func (r *renewals) series() []metrics.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []metrics.Time
	for name, noted := range r.byPod {
		all = append(all, metrics.Time{Labels: []string{name}, At: noted.due})
	}
	return all
}

// followRenewals expects each pod that runs already to renew in its time. Without that, the alert would be silent if no pod could reach
// the new replicas after a rollout. It returns nil when ctx ends.
func (c *controller) followRenewals(ctx context.Context) error {
	err := eachPod(ctx, c.env.Env, func(pod *corev1.Pod) {
		asked, err := pods.ParseIdentityDuration(pod.Annotations[names.IdentityDurationAnnotation])
		if err == nil && pods.HasSidecar(pod) && pod.Status.Phase == corev1.PodRunning {
			c.renewals.note(pod, c.env.Clock.Now().Add(c.options.lifetime(asked)))
		}
	})
	// The daemon has warned at its start if it may not list pods.
	if err != nil && !apierrors.IsForbidden(err) && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not list the pods, so no alert will fire for one that never reaches this replica")
	}
	return c.renewals.forgetEnded(ctx)
}

// forgetEnded drops the pods that have not come back because they have ended. It returns nil when ctx ends.
func (r *renewals) forgetEnded(ctx context.Context) error {
	for r.added.Await(ctx, r.hasPods) && retry.Sleep(ctx, sweepPeriod) {
		r.sweep(ctx)
	}
	return nil
}

func (r *renewals) hasPods() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.byPod) > 0
}

func (r *renewals) sweep(ctx context.Context) {
	now := r.env.Clock.Now()
	for name, noted := range r.toLookAt(now) {
		pod, err := r.env.Client.CoreV1().Pods(r.env.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			// The next sweep tries again.
			return
		}
		r.settle(name, noted, err != nil || pod.UID != noted.pod || ended(pod, now), now)
	}
}

func (r *renewals) toLookAt(now time.Time) map[string]renewal {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := map[string]renewal{}
	for name, noted := range r.byPod {
		if !now.Before(noted.lookAt) {
			due[name] = noted
		}
	}
	return due
}

// settle records what a look has found, unless the pod has renewed meanwhile.
func (r *renewals) settle(name string, noted renewal, gone bool, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.byPod[name] != noted:
	case gone:
		delete(r.byPod, name)
	default:
		// Most such pods have renewed at another replica, so the looks get rarer.
		noted.lookAt = retry.NextPoll(noted.due, now, sweepPeriod, 30*time.Minute)
		r.byPod[name] = noted
	}
}
