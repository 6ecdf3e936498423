package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Use is a key of a Secret or ConfigMap that a pod reads. If Key is empty, it reads every key.
type Use struct {
	Kind      Kind
	Name, Key string
	// Optional means that the pod starts even if the object is missing.
	Optional bool
}

// Kind is Secret or ConfigMap. The values are stored in workloads' annotations.
type Kind string

// These are the kinds of object that a pod can use.
const (
	Secret    Kind = "secret"
	ConfigMap Kind = "configmap"
)

// APIKind returns the kind as Kubernetes spells it.
func (k Kind) APIKind() string {
	if k == ConfigMap {
		return "ConfigMap"
	}
	return "Secret"
}

// Uses returns what a pod reads through its volumes and its environment.
func Uses(spec *corev1.PodSpec) []Use {
	var found uses
	for _, volume := range spec.Volumes {
		found.addVolume(volume)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		found.addEnvironment(container)
	}
	return found
}

type uses []Use

func (u *uses) addVolume(volume corev1.Volume) {
	switch {
	case volume.Secret != nil:
		u.add(Secret, volume.Secret.SecretName, volume.Secret.Optional, volume.Secret.Items...)
	case volume.ConfigMap != nil:
		u.add(ConfigMap, volume.ConfigMap.Name, volume.ConfigMap.Optional, volume.ConfigMap.Items...)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				u.add(Secret, source.Secret.Name, source.Secret.Optional, source.Secret.Items...)
			}
			if source.ConfigMap != nil {
				u.add(ConfigMap, source.ConfigMap.Name, source.ConfigMap.Optional, source.ConfigMap.Items...)
			}
		}
	}
}

func (u *uses) addEnvironment(container corev1.Container) {
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			u.add(Secret, from.SecretRef.Name, from.SecretRef.Optional)
		}
		if from.ConfigMapRef != nil {
			u.add(ConfigMap, from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		}
	}

	for _, variable := range container.Env {
		from := variable.ValueFrom
		if from == nil {
			continue
		}
		switch {
		case from.SecretKeyRef != nil:
			u.add(Secret, from.SecretKeyRef.Name, from.SecretKeyRef.Optional, corev1.KeyToPath{Key: from.SecretKeyRef.Key})
		case from.ConfigMapKeyRef != nil:
			u.add(ConfigMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional, corev1.KeyToPath{Key: from.ConfigMapKeyRef.Key})
		}
	}
}

// add adds a use for each item, or one for the whole object if there are no items.
func (u *uses) add(kind Kind, name string, optional *bool, items ...corev1.KeyToPath) {
	use := Use{Kind: kind, Name: name, Optional: optional != nil && *optional}
	if len(items) == 0 {
		*u = append(*u, use)
		return
	}
	for _, item := range items {
		use.Key = item.Key
		*u = append(*u, use)
	}
}
