package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/observe"
)

const (
	checkSettledEvery = 250 * time.Millisecond
	// quietSpell is how long no sync may have run, for a deletion to come back through its watch.
	quietSpell = time.Second
)

var errInterrupted = errors.New("stopped before all was settled; the next run goes on from here")

// once is a replica that stops when all is settled.
type once struct {
	*replica
	onceOptions
	// all returns the objects.
	all  func() []*objects.Object
	lags observe.Lags

	leases    typedcoordinationv1.LeaseInterface
	leaseName string
	// lastRenewal is that of another holder of the Lease. otherLeads means that it has been seen to change.
	lastRenewal *metav1.MicroTime
	otherLeads  bool
}

// newOnce must come before the caches run.
func newOnce(r *replica, o *options) *once {
	run := &once{replica: r, onceOptions: o.once, all: func() []*objects.Object { return nil },
		leases: r.env.Client.CoordinationV1().Leases(r.instance.Namespace), leaseName: o.election.ResourceName}
	// An instance that serves no kind may not be allowed to list them.
	if slices.ContainsFunc(objects.Kinds, func(kind objects.Kind) bool { return slices.Contains(r.instance.Controllers, kind.Controller()) }) {
		index := objects.NewStore(r.env).Index("all", func(*objects.Object) []string { return []string{""} })
		run.all = func() []*objects.Object { return index(context.Background(), "") }
	}
	return run
}

func (o *once) run(ctx context.Context, listener net.Listener, out io.Writer) error {
	working, stop := context.WithCancel(o.lags.Track(ctx))
	defer stop()
	if o.schedule != nil {
		working = o.schedule.Apply(working)
	}
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- o.replica.run(working, listener)
	}()

	unsettled := o.await(working)
	if working.Err() != nil {
		return errors.Join(<-stopped, errInterrupted)
	}
	// Before the stop, which fails the syncs that it cuts short.
	entries, unready := o.entries(), o.ready()
	stop()
	if err := <-stopped; err != nil {
		return err
	} else if unready != nil {
		return fmt.Errorf("%s: %w", o.timedOut("the caches"), unready)
	}
	return o.summarize(out, entries, unsettled)
}

// await returns "" once all is settled, or what is not when the time is up.
func (o *once) await(ctx context.Context) (unsettled string) {
	deadline := time.After(o.timeout)
	// Twice in a row, since a key that has just left its queue is not yet counted as being synced.
	for settled := 0; settled < 2; {
		if settled++; o.ready() != nil {
			unsettled = "the caches"
		} else if o.election.MayWrite() == nil {
			unsettled = o.workLeft()
		} else {
			unsettled = o.workLeftForOther(ctx)
		}
		if unsettled != "" {
			settled = 0
		}
		select {
		case <-time.After(checkSettledEvery):
		case <-deadline:
			return unsettled
		case <-ctx.Done():
			return unsettled
		}
	}
	return ""
}

// workLeft names something that this replica, as the leader, is still at.
func (o *once) workLeft() string {
	for _, loop := range o.loops {
		progress := loop.Progress()
		if !progress.Idle || time.Since(progress.LastSync) < quietSpell {
			return "certlet's work on " + progress.Loop
		}
		for _, u := range progress.Unfinished {
			if u.UnderWay || objects.IsBusy(u.Err) {
				return fmt.Sprintf("certlet's work on %s, such as %s", progress.Loop, u.Key)
			}
		}
	}
	if o.lags.Any() || o.events.Backlog() > 0 {
		return "the API server"
	}
	return ""
}

// workLeftForOther is workLeft for a standby. It has nothing to wait for if a leader is alive, and has left nothing to do.
func (o *once) workLeftForOther(ctx context.Context) string {
	const waiting = "the Lease, which another certlet holds"
	if !o.otherLeads {
		// The election logs a Lease that cannot be read.
		lease, err := o.leases.Get(ctx, o.leaseName, metav1.GetOptions{})
		// This replica may have taken it just now.
		if err != nil || o.election.MayWrite() == nil {
			return waiting
		}
		o.otherLeads, o.lastRenewal = o.lastRenewal != nil && !o.lastRenewal.Equal(lease.Spec.RenewTime), lease.Spec.RenewTime
		if o.otherLeads {
			klog.InfoS("Another certlet leads; waiting until it has done the work, or has left the Lease")
		}
		return waiting
	}
	if slices.ContainsFunc(o.all(), func(obj *objects.Object) bool {
		state := obj.Status()
		return !obj.IsReady() || state.Condition(objects.Issuing) != nil || !state.RenewalTime.IsZero() && state.RenewalTime.Before(o.clock.Now())
	}) {
		return waiting
	}
	return ""
}
