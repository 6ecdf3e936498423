package soak

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/certlet/certlet/test/rig"
)

// follow gives saw each version of each object, and gone the last. Unlike an informer it does
// not back off, so that after an outage it is there before certlet is.
func follow[T metav1.Object](ctx context.Context, namespace, resource string, saw, gone func(T)) {
	source := cache.NewListWatchFromClient(rig.Cluster.Client.CoreV1().RESTClient(), resource, namespace, fields.Everything())
	known := map[string]T{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		list, err := source.ListWithContext(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		before := known
		known = map[string]T{}
		for _, item := range rig.Must(meta.ExtractList(list)) {
			obj := item.(T)
			if old, ok := before[obj.GetName()]; !ok || old.GetResourceVersion() != obj.GetResourceVersion() {
				saw(obj)
			}
			known[obj.GetName()] = obj
			delete(before, obj.GetName())
		}
		for _, obj := range before {
			gone(obj)
		}
		changes, err := source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: rig.Must(meta.ListAccessor(list)).GetResourceVersion()})
		if err != nil {
			return
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			switch obj, ok := change.Object.(T); {
			case !ok:
				return
			case change.Type == watch.Deleted:
				delete(known, obj.GetName())
				gone(obj)
			default:
				known[obj.GetName()] = obj
				saw(obj)
			}
		}
	}, 100*time.Millisecond)
}
