package pods

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is what keeps a pod running, such as a Deployment, a StatefulSet or a DaemonSet.
type Workload struct{ Kind, Name string }

// WorkloadOf returns the zero value for a pod that has no controller.
func WorkloadOf(pod *corev1.Pod) Workload {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return Workload{}
	}
	// A Deployment names each ReplicaSet after itself and the hash of its template.
	deployment, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if owner.Kind == "ReplicaSet" && hashed {
		return Workload{Kind: "Deployment", Name: deployment}
	}
	return Workload{Kind: owner.Kind, Name: owner.Name}
}
