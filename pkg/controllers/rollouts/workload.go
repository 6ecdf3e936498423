package rollouts

import (
	"encoding/json"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
)

// workload is the little that is cached of a Deployment, StatefulSet or DaemonSet.
type workload struct {
	metav1.ObjectMeta
	// enabled is the text of the user's annotation.
	enabled string
	uses    []use
	// running is the content that its pods were started with.
	running digests
	// held, if set, is why a change to its template restarts no pod.
	held string
}

// use is one key of a Secret or ConfigMap, or with no key, all of them.
type use struct {
	kind, name, key string
	// optional means that pods start without it.
	optional bool
}

const (
	secret    = "secret"
	configMap = "configmap"
)

func fromDeployment(d *appsv1.Deployment) *workload {
	return newWorkload(d.ObjectMeta, d.Spec.Template.Spec, d.Spec.Paused, "it is paused; resume it")
}

const onDelete = "its update strategy is OnDelete; delete its pods"

func fromStatefulSet(s *appsv1.StatefulSet) *workload {
	return newWorkload(s.ObjectMeta, s.Spec.Template.Spec, s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType, onDelete)
}

func fromDaemonSet(d *appsv1.DaemonSet) *workload {
	return newWorkload(d.ObjectMeta, d.Spec.Template.Spec, d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType, onDelete)
}

func newWorkload(meta metav1.ObjectMeta, pod corev1.PodSpec, isHeld bool, why string) *workload {
	w := &workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion},
		enabled:    strings.ToLower(strings.TrimSpace(meta.Annotations[names.RestartAnnotation])),
	}
	// A damaged record is a first sight.
	_ = json.Unmarshal([]byte(meta.Annotations[names.RunningAnnotation]), &w.running)
	if wanted, _ := strconv.ParseBool(w.enabled); wanted {
		w.findUses(pod)
	}
	if isHeld {
		w.held = why
	}
	return w
}

func (w *workload) findUses(pod corev1.PodSpec) {
	for _, volume := range pod.Volumes {
		switch {
		case volume.Secret != nil:
			w.mounts(secret, volume.Secret.SecretName, volume.Secret.Optional, volume.Secret.Items...)
		case volume.ConfigMap != nil:
			w.mounts(configMap, volume.ConfigMap.Name, volume.ConfigMap.Optional, volume.ConfigMap.Items...)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					w.mounts(secret, source.Secret.Name, source.Secret.Optional, source.Secret.Items...)
				}
				if source.ConfigMap != nil {
					w.mounts(configMap, source.ConfigMap.Name, source.ConfigMap.Optional, source.ConfigMap.Items...)
				}
			}
		}
	}
	for _, container := range append(pod.InitContainers, pod.Containers...) {
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				w.mounts(secret, from.SecretRef.Name, from.SecretRef.Optional)
			}
			if from.ConfigMapRef != nil {
				w.mounts(configMap, from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
			}
		}
		for _, env := range container.Env {
			if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil {
				w.mounts(secret, from.SecretKeyRef.Name, from.SecretKeyRef.Optional, corev1.KeyToPath{Key: from.SecretKeyRef.Key})
			} else if from != nil && from.ConfigMapKeyRef != nil {
				w.mounts(configMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional, corev1.KeyToPath{Key: from.ConfigMapKeyRef.Key})
			}
		}
	}
}

func (w *workload) mounts(kind, name string, optional *bool, items ...corev1.KeyToPath) {
	if len(items) == 0 {
		items = []corev1.KeyToPath{{}}
	}
	for _, item := range items {
		w.uses = append(w.uses, use{kind, name, item.Key, optional != nil && *optional})
	}
}
