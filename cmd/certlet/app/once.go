package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/workloop"
)

const (
	checkSettledEvery = 250 * time.Millisecond
	// quietSpell is how long no sync may have run, for a deletion to come back through its watch.
	quietSpell = time.Second
	// shortWait is the longest timer that a run waits for. Those of periodic checks are longer.
	shortWait = 20 * time.Second
)

// longerWaits replace shortWait for some loops.
var longerWaits = map[string]time.Duration{
	// A CA, or DNS, can take minutes.
	"orders": workloop.LongestWait, "challenges": workloop.LongestWait,
	// The turn of a fallback Issuer comes after this long, which only the running process counts.
	"certificates": 30 * time.Second,
}

var errInterrupted = errors.New("stopped before all was settled; the next run goes on from here")

// onceOptions are the flags for a certlet that exits when its work is done.
type onceOptions struct {
	flags        *pflag.FlagSet
	enabled      bool
	timeout      time.Duration
	scheduleText string
	// schedule is nil unless one was given.
	schedule *objects.Schedule
}

func (o *onceOptions) newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("once", pflag.ContinueOnError)
	flags.BoolVar(&o.enabled, "once", false,
		"Work until all is settled, print a summary, and exit: with 0 if every object is Ready, and else with 2.")
	flags.DurationVar(&o.timeout, "once-timeout", 10*time.Minute, "The longest that --once works, or waits for the Lease.")
	flags.StringVar(&o.scheduleText, "schedule", "",
		"When a CronJob runs certlet --once, in UTC. A status then says if a certificate would expire between runs.")
	o.flags = flags
	return flags
}

func (o *onceOptions) check() (err error) {
	if o.flags.Changed("schedule") {
		if o.schedule, err = objects.ParseSchedule(o.scheduleText); err != nil {
			return fmt.Errorf("--schedule: %w", err)
		}
	}
	switch {
	case o.timeout <= 0:
		return errors.New("--once-timeout must be more than 0")
	case !o.enabled && (o.schedule != nil || o.flags.Changed("once-timeout")):
		return errors.New("--schedule and --once-timeout are for --once; add that")
	}
	return nil
}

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
	if err := errors.Join(<-stopped, unready); err != nil {
		return err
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
		if progress := loop.Progress(); !progress.Idle || time.Since(progress.LastSync) < quietSpell {
			return "the queue " + progress.Loop
		} else if i := slices.IndexFunc(progress.Unfinished, func(u workloop.Unfinished) bool { return underWay(progress.Loop, u) }); i >= 0 {
			return fmt.Sprintf("%s, in the queue %s", progress.Unfinished[i].Key, progress.Loop)
		}
	}
	if o.lags.Any() || o.events.Backlog() > 0 {
		return "the API server"
	}
	return ""
}

// underWay reports whether a key is worth waiting for. If not, it takes a user, or the next run.
func underWay(loop string, u workloop.Unfinished) bool {
	return objects.IsBusy(u.Err) || u.Wait > 0 && u.Wait <= cmp.Or(longerWaits[loop], shortWait)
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

// entries are the objects, and each Service, Ingress or the like that could not be given its Certificates.
func (o *once) entries() (entries []status.Entry) {
	if o.ready() != nil {
		return nil
	}
	for _, obj := range o.all() {
		entries = append(entries, status.FromStatus(obj, o.clock.Now()))
	}
	for _, loop := range o.loops {
		for _, u := range loop.Progress().Unfinished {
			if u.Err == nil || !slices.Contains([]string{"Service", "Ingress", "Gateway", "Route"}, u.Subject.Kind) {
				continue
			}
			if problem := workloop.Explain(u.Err); problem.Reason != "IdleAnnotation" {
				entries = append(entries, status.Entry{Kind: u.Subject.Kind, Name: u.Subject.Name, Reason: problem.Reason, Message: problem.Message})
			}
		}
	}
	slices.SortFunc(entries, func(a, b status.Entry) int { return strings.Compare(a.Kind+"/"+a.Name, b.Kind+"/"+b.Name) })
	return entries
}

func (o *once) summarize(out io.Writer, entries []status.Entry, unsettled string) error {
	var text strings.Builder
	if err := status.WriteTable(&text, entries, o.clock.Now()); err != nil {
		return err
	}
	var ready int
	for _, e := range entries {
		if e.Ready {
			ready++
		}
		if e.Reason != objects.Ready {
			fmt.Fprintln(&text, e.Summary())
		}
	}
	if unsettled != "" {
		fmt.Fprintf(&text, "stopped after --once-timeout=%s, still waiting for %s; the next run goes on from here\n", o.timeout, unsettled)
	}
	fmt.Fprintf(&text, "Ready: %d of %d\n", ready, len(entries))
	if _, err := io.WriteString(out, text.String()); err != nil || ready == len(entries) {
		return err
	}
	return checkFailed(firstNotReady(entries))
}
