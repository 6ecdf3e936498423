// Package pods reads from a Pod what several controllers and subcommands need: its identity's settings (this file), the Services
// that lead to it (services.go), the Secrets and ConfigMaps that it uses (uses.go), its workload (workload.go), and when that workload
// wants a restart (restart.go).
package pods

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/api/spec"
)

// MinIdentityDuration is the shortest life of a pod's identity.
const MinIdentityDuration = time.Minute

// ParseIdentity reads the annotation certlet.io/identity, and reports whether it asks for an identity.
func ParseIdentity(text string) (bool, error) {
	asked, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return false, fmt.Errorf(`%s is %.40q; write "true" or "false"`, names.IdentityAnnotation, text)
	}
	return asked, nil
}

// ParseIdentityDuration reads the annotation certlet.io/identity-duration. It returns zero for an empty value.
func ParseIdentityDuration(text string) (time.Duration, error) {
	if strings.TrimSpace(text) == "" {
		return 0, nil
	}
	var duration spec.Duration
	if err := duration.UnmarshalText([]byte(text)); err != nil {
		return 0, fmt.Errorf("%s: %w", names.IdentityDurationAnnotation, err)
	}
	if time.Duration(duration) < MinIdentityDuration {
		return 0, fmt.Errorf("%s: %s is too short; write 1m or more", names.IdentityDurationAnnotation, time.Duration(duration))
	}
	return time.Duration(duration), nil
}

// HasSidecar reports whether certlet inject has added its sidecar to a pod.
func HasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == sidecar.Container })
}

// Finished reports whether all of a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Ready reports whether a pod gets traffic from its Services.
func Ready(pod *corev1.Pod) bool {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	return pod.DeletionTimestamp == nil && !Finished(pod) && slices.ContainsFunc(pod.Status.Conditions, isReady)
}
