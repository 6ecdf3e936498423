package manifests

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxCronJobName is the API server's limit, which leaves room for the suffix of a Job.
const maxCronJobName = 52

// toStart is how long a run's pod may take to be scheduled, and its image to be pulled.
const toStart = 10 * time.Minute

// JobObjects is Objects for --once. A Job replaces the Deployment, or a CronJob does if there is a schedule.
func (w Workload) JobObjects(schedule string, timeout time.Duration) ([]runtime.Object, error) {
	if schedule != "" && len(w.Name) > maxCronJobName {
		return nil, fmt.Errorf("--name: that of a CronJob holds at most %d characters", maxCronJobName)
	}

	objects, err := w.Objects()
	if err != nil {
		return nil, err
	}
	for i, obj := range objects {
		if deployment, ok := obj.(*appsv1.Deployment); ok {
			objects[i] = job(deployment, schedule, timeout)
		}
	}
	return slices.DeleteFunc(objects, isDisruptionBudget), nil
}

func isDisruptionBudget(obj runtime.Object) bool {
	_, is := obj.(*policyv1.PodDisruptionBudget)
	return is
}

func job(deployment *appsv1.Deployment, schedule string, timeout time.Duration) runtime.Object {
	pod := deployment.Spec.Template
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.TopologySpreadConstraints = nil
	// An HTTP-01 challenge cannot reach the pod until it is ready, so it is probed often.
	pod.Spec.Containers[0].ReadinessProbe.PeriodSeconds = 2
	// A sidecar that never exits would keep the Job from ending.
	pod.Labels = labels.Merge(pod.Labels, labels.Set{"sidecar.istio.io/inject": "false"})
	// A sidecar of certlet's own becomes an init container that keeps running. The kubelet stops that once certlet has exited.
	for _, sidecar := range pod.Spec.Containers[1:] {
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)
	}
	pod.Spec.Containers = pod.Spec.Containers[:1]

	spec := batchv1.JobSpec{Template: pod, BackoffLimit: new(int32(3)), PodFailurePolicy: &batchv1.PodFailurePolicy{
		// Exit status 2 means that certlet has done what it could, so another pod would do no better.
		Rules: []batchv1.PodFailurePolicyRule{{
			Action: batchv1.PodFailurePolicyActionFailJob,
			OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
				ContainerName: new(containerName), Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{2},
			},
		}},
	}}
	if schedule == "" {
		return &batchv1.Job{ObjectMeta: deployment.ObjectMeta, Spec: spec}
	}

	// Without a deadline, a pod that never starts would block every later run, and no Job would ever fail.
	spec.ActiveDeadlineSeconds = new(int64((timeout + toStart).Seconds()))
	return &batchv1.CronJob{ObjectMeta: deployment.ObjectMeta, Spec: batchv1.CronJobSpec{
		Schedule: schedule, TimeZone: new("Etc/UTC"), ConcurrencyPolicy: batchv1.ForbidConcurrent,
		JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: deployment.Labels}, Spec: spec},
	}}
}
