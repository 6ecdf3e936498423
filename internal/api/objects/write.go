package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/diag"
)

// Parent is the Service, Ingress or the like for which certlet has made an object.
type Parent struct {
	Ref corev1.ObjectReference
	// Labels are its labels, as JSON.
	Labels string
	// Solver is its spec.SolverOverride as JSON, or empty.
	Solver string
}

// Create makes an object. If owner is given, the object is derived from it, and is deleted with it.
func (s *Store) Create(ctx context.Context, id ID, spec []byte, owner *Parent) error {
	cm := newConfigMap(spec, owner)
	cm.Name = id.ConfigMapName()
	cm.Labels = map[string]string{names.KindLabel: string(id.Kind)}

	write := throttle.Write{Kind: "ConfigMap", Name: cm.Name, Content: spec}
	err := s.throttle.Do(ctx, write, func() error {
		stored, err := s.client.Create(ctx, cm, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return s.wrote(cm, stored)
	})
	if apierrors.IsAlreadyExists(err) {
		// The cache holds only labelled ConfigMaps, so it may never show this one. Or the reply to an earlier try was lost.
		return fmt.Errorf("the ConfigMap %s exists, and is not yet known as %s; "+
			"if it lacks the label %s, or has another name in %s, rename it", cm.Name, id, names.KindLabel, names.ObjectName)
	}
	return err
}

// Rewrite replaces the spec of an object that Create made.
func (s *Store) Rewrite(ctx context.Context, obj *Object, spec []byte, owner *Parent) error {
	change := newConfigMap(spec, owner)
	if obj.ParentSolver != "" && change.Annotations[names.ParentSolverAnnotation] == "" {
		// A merge patch would leave the old value.
		metav1.SetMetaDataAnnotation(&change.ObjectMeta, names.ParentSolverAnnotation, "")
	}
	content := slices.Concat(spec, []byte(change.Annotations[names.ParentLabelsAnnotation]+change.Annotations[names.ParentSolverAnnotation]))
	write := throttle.Write{Kind: "ConfigMap", Name: obj.Name, Content: content}
	return s.throttle.Do(ctx, write, func() error {
		stored, err := s.patch(ctx, obj, change)
		if err != nil {
			return err
		}
		return s.wrote(change, stored)
	})
}

// Delete deletes this version of an object.
func (s *Store) Delete(ctx context.Context, obj *Object) error {
	if err := diag.HeldByFinalizers("configmaps", obj); err != nil {
		return err
	}
	err := s.client.Delete(ctx, obj.Name, *metav1.NewRVDeletionPrecondition(obj.ResourceVersion))
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	s.cache.Deleted(obj)
	return nil
}

func newConfigMap(spec []byte, owner *Parent) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{Data: map[string]string{names.SpecKey: string(spec)}}
	if owner != nil {
		cm.Annotations = map[string]string{
			names.DerivedFromAnnotation:  owner.Ref.Kind + "/" + owner.Ref.Name,
			names.ParentLabelsAnnotation: owner.Labels,
		}
		if owner.Solver != "" {
			cm.Annotations[names.ParentSolverAnnotation] = owner.Solver
		}
		cm.OwnerReferences = []metav1.OwnerReference{OwnerReference(owner.Ref)}
	}
	return cm
}

// patch merges change into the version of obj that was read, and no other.
func (s *Store) patch(ctx context.Context, obj *Object, change *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	change.ResourceVersion = obj.ResourceVersion
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	return s.client.Patch(ctx, obj.Name, types.MergePatchType, body, metav1.PatchOptions{})
}

func (s *Store) wrote(sent, stored *corev1.ConfigMap) error {
	stored.ManagedFields = nil
	s.cache.Wrote(FromConfigMap(stored))
	return CheckStored("ConfigMap", sent, stored, names.SpecKey)
}
