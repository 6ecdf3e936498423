package manual

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/rig"
)

var ofCertlet = metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=certlet"}

// node stands in for a kubelet in one namespace. It runs certlet's Deployment as one process, and certlet's Jobs, with the
// pod's arguments and ServiceAccount. No other pod runs.
type node struct {
	team    *rig.Team
	network *network

	daemon *rig.Replica
	// revision tells which Deployment the daemon was started from, and which spec of it.
	revision string
}

func (n *node) sync() {
	n.syncDeployment()
	jobs := n.team.Client.BatchV1().Jobs(n.team.Namespace)
	for _, job := range rig.Must(jobs.List(n.team.Context(), metav1.ListOptions{})).Items {
		if job.Spec.Template.Labels["app.kubernetes.io/name"] == "certlet" && job.Status.StartTime == nil {
			n.runJob(&job)
		}
	}
}

func (n *node) syncDeployment() {
	found := rig.Must(n.team.Client.AppsV1().Deployments(n.team.Namespace).List(n.team.Context(), ofCertlet)).Items
	if len(found) > 1 {
		n.team.Fatal("a page can install only one certlet in a namespace")
	}
	var revision string
	if len(found) == 1 {
		revision = fmt.Sprint(found[0].UID, "/", found[0].Generation)
	}
	if revision == n.revision {
		return
	}

	n.revision = revision
	if n.daemon != nil {
		// The command may have taken away the old daemon's permissions.
		n.team.Refusals = true
		n.daemon.Stop()
		n.daemon = nil
	}
	if len(found) == 1 {
		n.deploy(&found[0])
	}
}

func (n *node) deploy(deployment *appsv1.Deployment) {
	count := *deployment.Spec.Replicas
	if count > 0 {
		n.daemon = n.instance(deployment.Spec.Template.Spec).Start(n.network.flags...)
		if !slices.Contains(n.daemon.Args, "--leader-elect=false") {
			n.daemon.AwaitLog(`"Leading"`)
		}
		n.network.routeTo(n.team.Namespace, n.daemon)
	}

	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation, Replicas: count, UpdatedReplicas: count, ReadyReplicas: count, AvailableReplicas: count,
	}
	_, err := rig.Cluster.Client.AppsV1().Deployments(n.team.Namespace).UpdateStatus(n.team.Context(), deployment, metav1.UpdateOptions{})
	n.team.Check(err)
}

func (n *node) runJob(job *batchv1.Job) {
	job.Status.StartTime = new(metav1.Now())
	run := n.instance(job.Spec.Template.Spec).Launch(n.network.flags...)
	if err := run.Wait(); err != nil {
		n.team.Fatalf("the Job %s failed: %v", job.Name, err)
	}

	job.Status.CompletionTime, job.Status.Succeeded = new(metav1.Now()), 1
	for _, condition := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
	}
	_, err := rig.Cluster.Client.BatchV1().Jobs(n.team.Namespace).UpdateStatus(n.team.Context(), job, metav1.UpdateOptions{})
	n.team.Check(err)
}

func (n *node) instance(pod corev1.PodSpec) *rig.Instance {
	instance := n.team.Installed(pod.ServiceAccountName)
	for _, arg := range pod.Containers[0].Args {
		instance.Args = append(instance.Args, strings.ReplaceAll(arg, "$$", "$"))
	}
	// The rig judges by this whether the daemon may ask for cluster-scoped objects.
	instance.RBAC = n.team.Certlet(append([]string{"rbac"}, instance.Args...)...)
	return instance
}
