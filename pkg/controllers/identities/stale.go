package identities

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/pkg/controllers"
)

// staleIdentity is the reason of the Warning on a pod that serves an earlier identity.
const staleIdentity = "StaleIdentity"

const howToReload = "set " + names.ReloadAnnotation + " on the pod template to a signal such as SIGHUP or to a URL on localhost, " +
	"and run certlet inject again"

// handleStale warns of a pod whose sidecar has seen it serve an earlier identity, and evicts it if that is the pod's way to reload.
// A report can affect only the pod that sends it.
func (c *controller) handleStale(ctx context.Context, call listener.Call[signing.StaleReport]) (none signing.StaleAnswer, _ error) {
	// Only one replica decides, so that two pods which report at the same moment are not evicted together.
	if c.env.MayWrite() != nil {
		return none, listener.Refusef(http.StatusServiceUnavailable, signing.NotLeader, "this replica of certlet does not lead; try again")
	}
	pod, err := c.podOf(ctx, call.Caller)
	if err != nil {
		return none, err
	}
	if pod.DeletionTimestamp != nil {
		return signing.StaleAnswer{Message: "the pod is being deleted already"}, nil
	}

	report := call.Body
	obstacle := whyNeverEvicted(pod, report)
	if obstacle == "" {
		if obstacle, err = c.evictor.evictInTurn(ctx, pod, report); err != nil {
			return none, err
		}
	}

	message := fmt.Sprintf("port %d still serves an earlier identity, which ends at %s", report.Port, dates.Format(report.NotAfter))
	if obstacle == "" {
		message += ", so certlet evicts this pod, one replica at a time. To avoid that, " + howToReload
		c.stuck.remove(pod.Name)
	} else {
		message += ", and " + obstacle
		c.stuck.put(pod.Name, stuckPod{notAfter: report.NotAfter, message: message})
	}
	// Outcome only returns the Problem that it is given.
	_ = c.env.Events.Outcome(ctx, controllers.Ref("v1", "Pod", pod), controllers.Problemf(staleIdentity, "%s", message))
	return signing.StaleAnswer{Message: message}, nil
}

// whyNeverEvicted returns the cause and the remedy if a pod must not be evicted, and otherwise "".
func whyNeverEvicted(pod *corev1.Pod, report signing.StaleReport) string {
	// certlet inject has refused any value that cannot be parsed.
	reload, _ := sidecar.ParseReload(pod.Annotations[names.ReloadAnnotation])
	switch {
	case report.Reloads:
		return "the reload has had no effect; check " + names.ReloadAnnotation + ", and see why with: kubectl logs " + pod.Name +
			" -c " + sidecar.Container
	case reload.None:
		return "the program has not reloaded by itself; restart the pod, or " + howToReload
	case metav1.GetControllerOf(pod) == nil:
		return "certlet evicts no pod that nothing would replace; restart it, or " + howToReload
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure:
		return "certlet evicts no pod that runs to completion, such as a Job's; give it a longer " + names.IdentityDurationAnnotation +
			", or " + howToReload
	}
	return ""
}
