package identities

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// refusedPodPeriod is how often a pod that is refused is looked for again, since the pods are not watched.
const refusedPodPeriod = time.Minute

// healthLoop keeps the condition SignsForPods, so that trouble shows when an Issuer or a policy changes, and not only at the next renewal.
func (c *controller) healthLoop() controllers.Loop {
	return controllers.Loop{Name: "identities", Sources: []informers.Source{informers.Once("pods")}, Sync: c.syncHealth, Workers: 1}
}

func (c *controller) syncHealth(ctx context.Context, _ string) error {
	stuck := c.stuck.all(ctx)
	c.refusals.Subscribe(ctx, observe.Query{}).Saw(true)
	err := c.checkSigning(ctx)
	c.allAllowed.Store(err == nil)
	problem := controllers.AsProblem(err)
	if err != nil && problem == nil {
		return err
	}

	remark := objects.Remark{Type: objects.SignsForPods, Status: metav1.ConditionFalse}
	switch {
	case problem != nil:
		remark.Reason = problem.Reason
		remark.Message = problem.Message
	case len(stuck) > 0:
		first := slices.Min(slices.Collect(maps.Keys(stuck)))
		remark.Reason = staleIdentity
		remark.Message = fmt.Sprintf("in pod %s, %s%s", first, stuck[first].message, andOtherPods(len(stuck)-1))
	default:
		remark.Status = metav1.ConditionTrue
		remark.Reason = objects.Ready
		remark.Message = fmt.Sprintf("Issuer %s signs for pods, in the trust domain %s", c.identities.Issuer, c.identities.TrustDomain)
	}
	c.env.Objects.SetRemark(listener.CertificateID(c.env.Instance), remark)
	return nil
}

// noteRefusal has the running pods checked again if a policy has refused one. The pods are not watched, so this is how the health
// loop hears of a pod that is new or has other labels.
func (c *controller) noteRefusal(err error) {
	problem := controllers.AsProblem(err)
	if problem != nil && problem.Reason == policy.Denied && c.allAllowed.Swap(false) {
		c.refusals.Notify(observe.Query{}, "")
	}
}

// checkSigning returns a Problem if no pod could get an identity now, or if a running pod could not renew its own.
func (c *controller) checkSigning(ctx context.Context) error {
	from, err := c.issuer(ctx)
	if err != nil {
		return noIdentities(err)
	}
	policies, err := c.env.Gate.Policies().Of(ctx, from.Spec)
	if err != nil {
		return noIdentities(err)
	}

	if !slices.ContainsFunc(policies, (*policy.Policy).Restricts) {
		// Without a policy, the gate treats all pods alike.
		anyPod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.env.Namespace}, Spec: corev1.PodSpec{ServiceAccountName: "default"}}
		return noIdentities(c.preview(ctx, from, anyPod))
	}
	for _, p := range policies {
		if !p.AllowsTrustDomain(c.identities.TrustDomain) {
			return noIdentities(controllers.Problemf(policy.Denied, `the policy on %s allows no SPIFFE ID of theirs; add a rule such as `+
				`{uris: ["spiffe://%s/**"], commonNames: ["*"], dnsNames: ["**.{namespace}.svc"]}`, p.Source, c.identities.TrustDomain))
		}
	}
	return c.checkRunningPods(ctx, from)
}

func (c *controller) checkRunningPods(ctx context.Context, from *issuer.Named) error {
	refused := map[string]error{}
	err := eachPod(ctx, c.env.Env, func(pod *corev1.Pod) {
		if !pods.HasSidecar(pod) || pod.DeletionTimestamp != nil {
			return
		}
		if err := c.preview(ctx, from, pod); err != nil {
			refused[pod.Name] = err
		}
	})
	if apierrors.IsForbidden(err) {
		// The daemon has warned of that at its start. A pod that is refused still says so in its sidecar's log.
		return nil
	}
	if err != nil || len(refused) == 0 {
		return err
	}

	controllers.WakeAt(ctx, c.env.Clock.Now().Add(refusedPodPeriod))
	first := slices.Min(slices.Collect(maps.Keys(refused)))
	problem := controllers.AsProblem(refused[first])
	if problem == nil {
		return refused[first]
	}
	return controllers.Problemf(problem.Reason, "pod %s cannot get or renew its identity: %s%s", first, problem.Message,
		andOtherPods(len(refused)-1))
}

func (c *controller) preview(ctx context.Context, from *issuer.Named, pod *corev1.Pod) error {
	request, err := c.requestFor(ctx, pod, from)
	if err != nil {
		return err
	}
	_, err = c.env.Gate.Preview(ctx, from, request.Requester, request.Template)
	return err
}

// noIdentities says what a Problem means for the pods. It returns any other error, or nil, as it is.
func noIdentities(err error) error {
	problem := controllers.AsProblem(err)
	if problem == nil {
		return err
	}
	return controllers.Problemf(problem.Reason, "no pod can get an identity: %s", problem.Message)
}

func andOtherPods(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(". Other pods in the same state: %d", count)
}
