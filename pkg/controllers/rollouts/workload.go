package rollouts

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pods"
)

// workload is what certlet caches of a Deployment, StatefulSet or DaemonSet.
type workload struct {
	metav1.ObjectMeta
	// restart is what the annotation restart-on-renewal asks for, and invalid is the error in that annotation, if any.
	restart pods.Restart
	invalid error
	uses    []use
	// running is the content that its pods were started with.
	running digests
	// held, if set, is why a change to its template restarts no pod.
	held string

	// template is a hash of its pod template, if it asks for restarts. replacing lists the hashes that the template had
	// before each restart that has not finished.
	template, replacing string
	// rolledOut means that every pod was made from the present template.
	rolledOut bool
}

// use is a pods.Use, with the methods that find it in digests.
type use pods.Use

const (
	heldByPause    = "it is paused; resume it"
	heldByOnDelete = "its update strategy is OnDelete; delete its pods"
)

func fromDeployment(d *appsv1.Deployment) *workload {
	w := newWorkload(d.ObjectMeta, d.Spec.Template)
	w.rolledOut = d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedReplicas == d.Status.Replicas
	if d.Spec.Paused {
		w.held = heldByPause
	}
	return w
}

func fromStatefulSet(s *appsv1.StatefulSet) *workload {
	w := newWorkload(s.ObjectMeta, s.Spec.Template)
	w.rolledOut = s.Status.ObservedGeneration >= s.Generation && s.Status.UpdatedReplicas == s.Status.Replicas
	if s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		w.held = heldByOnDelete
	}
	return w
}

func fromDaemonSet(d *appsv1.DaemonSet) *workload {
	w := newWorkload(d.ObjectMeta, d.Spec.Template)
	w.rolledOut = d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedNumberScheduled == d.Status.CurrentNumberScheduled
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		w.held = heldByOnDelete
	}
	return w
}

func newWorkload(meta metav1.ObjectMeta, template corev1.PodTemplateSpec) *workload {
	w := &workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion},
		replacing:  meta.Annotations[names.ReplacingAnnotation],
	}
	// If the record is missing or damaged, the workload is treated as one that certlet sees for the first time.
	_ = json.Unmarshal([]byte(meta.Annotations[names.RunningAnnotation]), &w.running)

	w.restart, w.invalid = pods.ParseRestart(meta.Annotations, template.Annotations)
	if w.restart == pods.RestartNever {
		return w
	}
	// A template that the API server has sent can be marshalled.
	text, _ := json.Marshal(template)
	w.template = names.Hash(text)
	for _, u := range pods.Uses(&template.Spec) {
		w.uses = append(w.uses, use(u))
	}
	return w
}
