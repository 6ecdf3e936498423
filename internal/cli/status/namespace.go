// Package status reads certlet's objects for the command line, which runs with
// its user's permissions and keeps no cache.
package status

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/trust"
)

// Namespace holds the clients through which a command reads one namespace, with the user's permissions.
type Namespace struct {
	Name     string
	Client   kubernetes.Interface
	metadata metadata.Interface
	dynamic  dynamic.Interface
	// skew is how far the API server's clock is ahead of this machine's.
	skew atomic.Int64
}

// Connect returns a Namespace. It makes no request.
func Connect(config *rest.Config, name string) (*Namespace, error) {
	n := &Namespace{Name: name}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return skewMeter{next, &n.skew} })

	var err error
	n.Client, err = kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	n.dynamic, err = dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	n.metadata, err = metadata.NewForConfig(config)
	return n, err
}

// Objects holds certlet's objects in a namespace, as they were at one moment.
type Objects map[objects.ID]*objects.Object

// Objects reads the namespace's objects. If several have the same name, it keeps the one that the daemon reconciles.
// cert-manager's resources are included once a certlet has served any of them.
func (n *Namespace) Objects(ctx context.Context) (Objects, error) {
	all, err := n.configMapObjects(ctx)
	if err != nil {
		return nil, err
	}
	resources, err := n.certManagerObjects(ctx)
	if err != nil {
		return nil, err
	}

	anyServed := slices.ContainsFunc(resources, func(obj *objects.Object) bool { return obj.Served })
	if !anyServed {
		return all, nil
	}
	for _, obj := range resources {
		if all[obj.ID] == nil {
			all[obj.ID] = obj
		}
	}
	return all, nil
}

func (n *Namespace) configMapObjects(ctx context.Context) (Objects, error) {
	list, err := n.Client.CoreV1().ConfigMaps(n.Name).List(ctx, metav1.ListOptions{LabelSelector: names.KindLabel})
	if err != nil {
		return nil, err
	}

	byID := map[objects.ID][]*objects.Object{}
	for i := range list.Items {
		obj := objects.FromConfigMap(&list.Items[i])
		byID[obj.ID] = append(byID[obj.ID], obj)
	}

	all := Objects{}
	for id, same := range byID {
		objects.SortByPrecedence(same)
		all[id] = same[0]
	}
	return all, nil
}

// certManagerObjects leaves out the kinds that the cluster lacks, or that the user may not list.
func (n *Namespace) certManagerObjects(ctx context.Context) ([]*objects.Object, error) {
	var all []*objects.Object
	for _, kind := range objects.CertManagerKinds {
		list, err := n.dynamic.Resource(kind.Resource()).Namespace(n.Name).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			all = append(all, objects.FromCertManager(&list.Items[i]))
		}
	}
	return all, nil
}

// Sorted returns the objects, ordered by kind and name.
func (all Objects) Sorted() []*objects.Object {
	return slices.SortedFunc(maps.Values(all), func(a, b *objects.Object) int { return strings.Compare(a.ID.String(), b.ID.String()) })
}

// Records returns the metadata of the Secrets that certlet has written.
func (n *Namespace) Records(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	secrets := n.Metadata(corev1.SchemeGroupVersion.WithResource("secrets"))
	list, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: names.ManagedLabel})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Now is the time by the API server's clock. Until the first response arrives, it is this machine's time.
func (n *Namespace) Now() time.Time { return time.Now().Add(time.Duration(n.skew.Load())) }

// Metadata is a client for any resource of the namespace.
func (n *Namespace) Metadata(resource schema.GroupVersionResource) metadata.ResourceInterface {
	return n.metadata.Resource(resource).Namespace(n.Name)
}

// CertManagerResource returns the cert-manager resource that obj was read from.
func (n *Namespace) CertManagerResource(ctx context.Context, obj *objects.Object) (*unstructured.Unstructured, error) {
	return n.dynamic.Resource(obj.ID.Kind.Resource()).Namespace(n.Name).Get(ctx, obj.Name, metav1.GetOptions{})
}

// Book reads what certlet has recorded in the namespace.
func (n *Namespace) Book(ctx context.Context) (*trust.Book, error) {
	book := trust.NewOfflineBook(clock.RealClock{})
	err := n.EachSecret(ctx, names.ManagedLabel, func(secret *corev1.Secret) { book.Read(secret) })
	return book, err
}

// skewMeter reads the API server's clock from each response. A Lease lasts only seconds, and the user's clock may be off by more.
type skewMeter struct {
	next http.RoundTripper
	skew *atomic.Int64
}

func (m skewMeter) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := m.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		m.skew.Store(int64(time.Until(date)))
	}
	return response, nil
}
