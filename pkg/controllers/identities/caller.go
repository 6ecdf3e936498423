package identities

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/pods"
)

// podOf reads the pod from the API server: a token outlives its pod, and a cache could be behind.
func (c *controller) podOf(ctx context.Context, caller listener.Caller) (*corev1.Pod, error) {
	switch {
	case caller.Namespace != c.env.Namespace:
		return nil, listener.Refusef(http.StatusForbidden, "WrongNamespace",
			"identities are for the pods of namespace %s; run a certlet in %s", c.env.Namespace, caller.Namespace)
	case caller.Pod.Name == "":
		return nil, listener.Refusef(http.StatusForbidden, "TokenNotBoundToPod", "the token is not bound to a pod; use a projected one")
	}

	pod, err := c.env.Client.CoreV1().Pods(c.env.Namespace).Get(ctx, caller.Pod.Name, metav1.GetOptions{})
	deleted := apierrors.IsNotFound(err)
	if err != nil && !deleted {
		return nil, err
	}

	switch {
	case deleted || pod.UID != caller.Pod.UID || ended(pod, time.Now()):
		return nil, listener.Refusef(http.StatusForbidden, "PodGone", "the token's pod, %s, has ended or was deleted", caller.Pod.Name)
	case pod.Spec.ServiceAccountName != caller.ServiceAccount.Name:
		return nil, listener.Refusef(http.StatusForbidden, "TokenNotBoundToPod", "the token is not of the ServiceAccount of pod %s", pod.Name)
	case pod.Status.PodIP == "":
		return nil, &signing.Refusal{Status: http.StatusServiceUnavailable, Reason: "PodHasNoAddress", RetryAfter: time.Second,
			Message: "the kubelet has yet to report the address of pod " + pod.Name}
	}
	return pod, nil
}

// ended reports whether a pod has stopped running. A pod that drains may still renew, but not one that only a finalizer holds.
func ended(pod *corev1.Pod, now time.Time) bool {
	pastGracePeriod := pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Time)
	return pods.Finished(pod) || pastGracePeriod
}
