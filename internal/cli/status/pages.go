package status

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/certlet/certlet/pkg/informers"
)

// pageSize bounds the memory that a list takes, since each item can hold 1 MiB.
const pageSize = 50

// EachSecret visits the Secrets that a label selector matches, as they were at one moment.
func (n *Namespace) EachSecret(ctx context.Context, selector string, visit func(*corev1.Secret)) error {
	return each(ctx, n.Client.CoreV1().Secrets(n.Name).List, selector, visit)
}

// EachConfigMap is EachSecret, for ConfigMaps.
func (n *Namespace) EachConfigMap(ctx context.Context, selector string, visit func(*corev1.ConfigMap)) error {
	return each(ctx, n.Client.CoreV1().ConfigMaps(n.Name).List, selector, visit)
}

func each[List, Item runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), selector string, visit func(Item),
) error {
	return informers.Each(ctx, list, metav1.ListOptions{LabelSelector: selector, Limit: pageSize}, visit)
}
