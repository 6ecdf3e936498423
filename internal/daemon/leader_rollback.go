package daemon

import (
	"context"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/certlet/certlet/internal/daemon/watches"
)

// rollbackDetector is a client of the Lease that notices when its resource version goes back, as it does when etcd is
// restored from a snapshot. An open watch says nothing of that: it waits for versions that are now far in the future.
// The Lease serves for this because it is the one object that is written all the time.
type rollbackDetector struct {
	typedcoordinationv1.LeaseInterface
	onRollback func(context.Context)

	mu     sync.Mutex
	newest string
}

// Leases implements LeasesGetter. The detector serves one namespace.
func (d *rollbackDetector) Leases(string) typedcoordinationv1.LeaseInterface { return d }

func (d *rollbackDetector) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	return d.check(ctx, func() (*coordinationv1.Lease, error) { return d.LeaseInterface.Get(ctx, name, options) })
}

func (d *rollbackDetector) Create(
	ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions,
) (*coordinationv1.Lease, error) {
	return d.check(ctx, func() (*coordinationv1.Lease, error) { return d.LeaseInterface.Create(ctx, lease, options) })
}

func (d *rollbackDetector) Update(
	ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions,
) (*coordinationv1.Lease, error) {
	return d.check(ctx, func() (*coordinationv1.Lease, error) { return d.LeaseInterface.Update(ctx, lease, options) })
}

// check sends a request that etcd itself answers. Such requests for the Lease are made one after another.
func (d *rollbackDetector) check(ctx context.Context, send func() (*coordinationv1.Lease, error)) (*coordinationv1.Lease, error) {
	lease, err := send()
	if err != nil {
		return lease, err
	}

	d.mu.Lock()
	wentBack := watches.IsOlder(lease.ResourceVersion, d.newest)
	d.newest = lease.ResourceVersion
	d.mu.Unlock()
	if wentBack {
		d.onRollback(ctx)
	}
	return lease, nil
}

// watched notes a version from a watch. A watch can be behind, so an old version from one proves nothing.
func (d *rollbackDetector) watched(lease *coordinationv1.Lease) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !watches.IsOlder(lease.ResourceVersion, d.newest) {
		d.newest = lease.ResourceVersion
	}
}
