package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/component-base/config"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/retry"
)

// ErrDeposed means that this replica led, and could not renew its Lease.
var ErrDeposed = errors.New("lost the Lease; exiting so that this replica starts again as a standby")

var errNotLeading = errors.New("this replica does not hold the Lease, and did not send this write")

// Election is this replica's part in the election.
type Election struct {
	// OnStandby, if set, is called each time that another replica is seen to hold the Lease, never while mayLead or work runs.
	OnStandby func()
	// OnRollback, if set, is called when etcd turns out to have been restored from a snapshot.
	OnRollback func(context.Context)

	config      config.LeaderElectionConfiguration
	lock        *timedLock
	leases      typedcoordinationv1.LeaseInterface
	rollback    *rollbackDetector
	controllers string
	watchdog    *leaderelection.HealthzAdaptor
}

// NewElection prepares an election. The controllers are published with this replica's
// identity, so that a standby can tell if the leader runs different controllers.
func NewElection(c config.LeaderElectionConfiguration, server *rest.Config, controllers []string) (*Election, error) {
	if !c.LeaderElect {
		return &Election{config: c, watchdog: leaderelection.NewLeaderHealthzAdaptor(0)}, nil
	}

	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	e := &Election{
		config:      c,
		controllers: strings.Join(controllers, ","),
		watchdog:    leaderelection.NewLeaderHealthzAdaptor(c.LeaseDuration.Duration),
	}
	watcher, err := typedcoordinationv1.NewForConfig(server)
	if err != nil {
		return nil, err
	}
	e.leases = watcher.Leases(c.ResourceNamespace)

	// The lock has a separate client, so that a renewal never waits behind another request.
	server = rest.CopyConfig(server)
	server.Timeout = e.requestTimeout()
	client, err := typedcoordinationv1.NewForConfig(server)
	if err != nil {
		return nil, err
	}
	e.rollback = &rollbackDetector{LeaseInterface: client.Leases(c.ResourceNamespace), onRollback: e.rolledBack}
	identity := holderIdentity(host, server.UserAgent, e.controllers)
	e.lock = &timedLock{Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: c.ResourceNamespace, Name: c.ResourceName},
		Client:     e.rollback,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}

	// This elector is made only so that bad flags are refused at start-up.
	if _, err := e.newElector(nil); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Election) rolledBack(ctx context.Context) {
	if e.OnRollback != nil {
		e.OnRollback(ctx)
	}
}

func (e *Election) requestTimeout() time.Duration {
	return max(e.config.RenewDeadline.Duration/2, time.Second)
}

// newElector returns what renews the Lease for one term. Making it resets the health check and the leader's metric.
func (e *Election) newElector(elected chan<- context.Context) (*leaderelection.LeaderElector, error) {
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:          e.config.ResourceName,
		Lock:          e.lock,
		LeaseDuration: e.config.LeaseDuration.Duration,
		RenewDeadline: e.config.RenewDeadline.Duration,
		RetryPeriod:   e.config.RetryPeriod.Duration,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { elected <- ctx },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return nil, fmt.Errorf("--leader-elect flags: %w", err)
	}
	e.watchdog.SetLeaderElection(elector)
	return elector, nil
}

// Run calls work once this replica leads, and returns when ctx ends or the
// Lease is lost. The Lease is taken only while mayLead returns nil, and released
// only after work has returned.
func (e *Election) Run(ctx context.Context, mayLead func() error, work func(context.Context) error) error {
	if !e.config.LeaderElect {
		return work(ctx)
	}

	e.lock.mayLead = mayLead
	elected := make(chan context.Context, 1)
	elector, err := e.newElector(elected)
	if err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Waiting for the Lease", "lease", e.lock.Describe())
	standby := candidate{Election: e}
	if !standby.acquire(ctx) {
		return nil
	}

	// Renewal outlives ctx, to cover the time that work needs to stop.
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(renewing)
	}()
	defer func() {
		stopRenewing()
		<-stopped
		e.release(context.WithoutCancel(ctx))
	}()

	select {
	case <-ctx.Done():
		return nil
	case leading := <-elected:
		working, stopWorking := context.WithCancel(leading)
		defer stopWorking()
		context.AfterFunc(ctx, stopWorking)
		err := work(working)
		if leading.Err() != nil {
			return ErrDeposed
		}
		return err
	}
}

// MayWrite fails unless the Lease was renewed so lately that no other replica
// can hold it. client-go alone lets a process that was frozen write on.
func (e *Election) MayWrite() error {
	if !e.config.LeaderElect {
		return nil
	}
	renewed := e.lock.renewed.Load()
	if renewed == nil {
		return errNotLeading
	}

	// The wall clock counts too, since the monotonic clock stands still while a machine is suspended.
	age := max(time.Since(*renewed), time.Since(renewed.Round(0)))
	if age >= e.config.RenewDeadline.Duration {
		return errNotLeading
	}
	return nil
}

// Healthy fails if this replica believes that it leads long after its Lease ran out.
func (e *Election) Healthy() error { return e.watchdog.Check(nil) }

// The release of the Lease is tried again if it meets a conflict.
const releaseTries = 5

var releaseBackoff = retry.Backoff{First: 10 * time.Millisecond, Longest: 10 * time.Millisecond}

func (e *Election) release(ctx context.Context) {
	if lastRenewal := e.lock.renewed.Swap(nil); lastRenewal == nil {
		return
	}

	// A renewal that was cut short may still reach the API server, and cause a conflict.
	err := releaseBackoff.Do(ctx, releaseTries, apierrors.IsConflict, func() error {
		record, _, err := e.lock.Get(ctx)
		if err != nil || record.HolderIdentity != e.lock.Identity() {
			return err
		}
		record.HolderIdentity = ""
		record.LeaseDurationSeconds = 1
		return e.lock.Interface.Update(ctx, *record)
	})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not release the Lease; a standby takes over when it runs out")
	}
}
