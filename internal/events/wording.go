package events

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/pkg/controllers"
)

// RequestFailed is the reason for an error that is not a Problem.
const RequestFailed = "RequestFailed"

// Explain returns err as users are told of it.
func Explain(err error) *controllers.Problem {
	if problem := controllers.AsProblem(err); problem != nil {
		return problem
	}
	return &controllers.Problem{Reason: RequestFailed, Message: err.Error() + "; certlet will try again"}
}

// AboutInstance stands in for a cluster-scoped object, whose Events would land in the namespace "default".
func AboutInstance(instance controllers.Instance) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "ServiceAccount", Namespace: instance.Namespace, Name: instance.Name}
}
