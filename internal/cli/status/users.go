package status

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/pods"
)

// users maps the Target of an Entry to the resources that use it.
type users map[string]sets.Set[string]

// AddUsers fills in UsedBy for an object or, if the entry is that of a Service or another parent, for its Certificates.
func (s *Survey) AddUsers(ctx context.Context, e *Entry) error {
	if e.Target == "" && !IsParentKind(e.Kind) {
		return nil
	}
	found, err := s.users(ctx)
	e.UsedBy = sets.List(found[e.Target])
	if IsParentKind(e.Kind) {
		for i := range e.DependsOn {
			e.DependsOn[i].UsedBy = sets.List(found[e.DependsOn[i].Target])
		}
	}
	return err
}

func (s *Survey) users(ctx context.Context) (users, error) {
	found := users{}
	var failures []error
	listed := func(resource string, err error) {
		if apierrors.IsForbidden(err) {
			s.unchecked.Insert(fmt.Sprintf("you may not list %s, so they are left out of those that use it", resource))
		} else {
			failures = append(failures, err)
		}
	}

	apps, batch := s.Client.AppsV1(), s.Client.BatchV1()
	listed("Deployments", each(ctx, apps.Deployments(s.Name).List, "", func(d *appsv1.Deployment) {
		found.addPods("Deployment/"+d.Name, d.Spec.Template.Spec)
	}))
	listed("StatefulSets", each(ctx, apps.StatefulSets(s.Name).List, "", func(set *appsv1.StatefulSet) {
		found.addPods("StatefulSet/"+set.Name, set.Spec.Template.Spec)
	}))
	listed("DaemonSets", each(ctx, apps.DaemonSets(s.Name).List, "", func(set *appsv1.DaemonSet) {
		found.addPods("DaemonSet/"+set.Name, set.Spec.Template.Spec)
	}))
	listed("CronJobs", each(ctx, batch.CronJobs(s.Name).List, "", func(job *batchv1.CronJob) {
		found.addPods("CronJob/"+job.Name, job.Spec.JobTemplate.Spec.Template.Spec)
	}))
	listed("Pods", each(ctx, s.Client.CoreV1().Pods(s.Name).List, "", found.addPod))
	listed("Ingresses", each(ctx, s.Client.NetworkingV1().Ingresses(s.Name).List, "", func(ingress *networkingv1.Ingress) {
		for _, entry := range ingress.Spec.TLS {
			found.add("Secret/"+entry.SecretName, "Ingress/"+ingress.Name)
		}
	}))
	return found, errors.Join(failures...)
}

func (u users) add(target, user string) {
	if u[target] == nil {
		u[target] = sets.New[string]()
	}
	u[target].Insert(user)
}

// addPod finds the workloads of other kinds, such as a Job or an operator's resource, by their running pods.
func (u users) addPod(pod *corev1.Pod) {
	workload := pods.WorkloadOf(pod)
	switch {
	case pods.Finished(pod):
		// A pod that has ended reads nothing.
	case workload == pods.Workload{}:
		u.addPods("Pod/"+pod.Name, pod.Spec)
	case workload.Kind == "Deployment":
		// Deployments are listed by their templates.
	default:
		u.addPods(workload.Kind+"/"+workload.Name, pod.Spec)
	}
}

// addPods notes each Secret and ConfigMap that a workload's pods mount, or take into their environment.
func (u users) addPods(user string, pod corev1.PodSpec) {
	for _, use := range pods.Uses(&pod) {
		u.add(use.Kind.APIKind()+"/"+use.Name, user)
	}
}
