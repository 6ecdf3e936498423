// Package inspect reads certlet's objects for the command line, which runs with
// its user's rights and keeps no cache.
package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/objects"
	"github.com/certlet/certlet/internal/spec"
)

// Namespace is a user's access to one.
type Namespace struct {
	Name     string
	Client   kubernetes.Interface
	metadata metadata.Interface
}

// Connect returns a Namespace. It makes no request.
func Connect(config *rest.Config, name string) (n *Namespace, err error) {
	n = &Namespace{Name: name}
	if n.Client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	n.metadata, err = metadata.NewForConfig(config)
	return n, err
}

// Objects is those of a namespace at one moment.
type Objects map[objects.ID]*objects.Object

// Objects reads them. Of two spellings of a name, the suffixed one counts.
func (n *Namespace) Objects(ctx context.Context) (Objects, error) {
	list, err := n.Client.CoreV1().ConfigMaps(n.Name).List(ctx, metav1.ListOptions{LabelSelector: names.KindLabel})
	if err != nil {
		return nil, err
	}
	all := Objects{}
	for i := range list.Items {
		if obj := objects.FromConfigMap(&list.Items[i]); all[obj.ID] == nil || obj.Name == obj.ID.ConfigMapName() {
			all[obj.ID] = obj
		}
	}
	return all, nil
}

// Find returns an object, or an error that names the nearest.
func (all Objects) Find(id objects.ID) (*objects.Object, error) {
	if obj := all[id]; obj != nil {
		return obj, nil
	}
	var known []string
	for other := range maps.Keys(all) {
		if other.Kind == id.Kind {
			known = append(known, other.Name)
		}
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("there is no %s, nor any other %s; check --namespace", id, id.Kind)
	}
	slices.Sort(known)
	return nil, fmt.Errorf("there is no %s; did you mean %s?", id, spec.Nearest(id.Name, known))
}

// Valid reads one object, whose spec must be valid.
func (n *Namespace) Valid(ctx context.Context, id objects.ID) (*objects.Object, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}
	obj, err := all.Find(id)
	if err == nil && obj.Invalid != nil {
		return nil, fmt.Errorf("%s is not valid: %w", id, obj.Invalid)
	}
	return obj, err
}

// Records returns the metadata of the Secrets that certlet has written.
func (n *Namespace) Records(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	list, err := n.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(n.Name).List(ctx, metav1.ListOptions{LabelSelector: names.ManagedLabel})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
