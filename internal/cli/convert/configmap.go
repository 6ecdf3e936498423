package convert

import (
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/validate"
)

// toConfigMap returns the ConfigMap with this spec that takes the place of obj, and the object that it carries.
func toConfigMap(obj documents.Node, id objects.ID, namespace string, spec documents.Node) (Result, *objects.Object, error) {
	if !spec.IsMapping() {
		return Result{}, nil, errors.New("spec is missing, or has no fields")
	}
	text, notes, err := repair(id, spec)
	if err != nil {
		return Result{}, nil, err
	}
	metadata := documents.Mapping()
	metadata.Set("name", documents.Text(names.Join("", id.ConfigMapName())))
	if namespace != "" {
		metadata.Set("namespace", documents.Text(namespace))
	}
	labels, annotations := carried(obj, "labels"), carried(obj, "annotations")
	labels[names.KindLabel], annotations[names.ObjectName] = string(id.Kind), id.Name
	setStrings(metadata, "labels", labels)
	setStrings(metadata, "annotations", annotations)

	result, data := Result{Object: documents.Mapping(), Notes: notes}, documents.Mapping()
	data.Set(names.SpecKey, documents.Text(text))
	result.Object.Set("apiVersion", documents.Text("v1"))
	result.Object.Set("kind", documents.Text("ConfigMap"))
	result.Object.Set("metadata", metadata)
	result.Object.Set("data", data)
	parsed, err := validate.ConfigMap(result.Object)
	if err != nil {
		return Result{}, nil, err
	}

	result.Notes = slices.Concat(result.Notes, validate.VariableNotes(result.Object), validate.Warnings(result.Object))
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if strings.Contains(key, certmanager.Group+"/") {
			result.notef("the annotation %s has no effect", key)
		}
	}
	if maker := owner(obj); maker != "" {
		result.notef("its %s will make it again; see whether --cert-manager-compat suits you better", maker)
	}
	return result, parsed, nil
}

// trackers are the labels and annotations by which a live object's tool would prune the ConfigMap.
var trackers = []string{
	"applyset.kubernetes.io/", "argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name",
}

// carried returns the labels or annotations that go on to the ConfigMap.
func carried(obj documents.Node, field string) map[string]string {
	values, live := obj.Get("metadata", field).Strings(), obj.Get("metadata", "uid").Node != nil
	maps.DeleteFunc(values, func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation ||
			live && slices.ContainsFunc(trackers, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return values
}

func setStrings(metadata documents.Node, field string, values map[string]string) {
	if len(values) == 0 {
		metadata.Delete(field)
		return
	}
	mapping := documents.Mapping()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		mapping.Content = append(mapping.Content, documents.Text(key).Node, documents.Text(values[key]).Node)
	}
	metadata.Set(field, mapping)
}
