package status

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
)

// Leaders returns the replicas that hold a Lease now. There is one for each instance of certlet in the namespace.
func (s *Survey) Leaders(ctx context.Context) ([]daemon.Leader, error) {
	leases, err := s.leases(ctx)
	if err != nil {
		return nil, err
	}
	var leaders []daemon.Leader
	for i := range leases {
		if leader, leads := daemon.LeaderOf(&leases[i], s.now); leads {
			leaders = append(leaders, leader)
		}
	}
	return leaders, nil
}

func (s *Survey) readLeases(ctx context.Context) error {
	leases, err := s.leases(ctx)
	if apierrors.IsForbidden(err) {
		s.unchecked.Insert("you may not read the Lease, so whether certlet is running was not checked")
		return nil
	}

	s.leading = sets.New[string]()
	s.noLeases = len(leases) == 0
	for i := range leases {
		if leader, held := daemon.LeaderOf(&leases[i], s.now); held {
			s.leading.Insert(leader.Controllers...)
		}
		if renewed := leases[i].Spec.RenewTime; renewed != nil && diag.SetByCertlet(&leases[i]) {
			s.lastRun = dates.Latest(s.lastRun, renewed.Time)
		}
	}
	return err
}

func (s *Survey) leases(ctx context.Context) ([]coordinationv1.Lease, error) {
	client := s.Client.CoordinationV1().Leases(s.Name)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err == nil {
		return list.Items, nil
	}
	if !apierrors.IsForbidden(err) {
		return nil, err
	}

	// certlet's ServiceAccount may not list Leases, but it may get its Lease by name.
	var leases []coordinationv1.Lease
	for name := range s.instances() {
		lease, err := client.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		leases = append(leases, *lease)
	}
	return leases, nil
}

// instances returns the --name of each certlet that has written a status, or the default name if none has.
func (s *Survey) instances() sets.Set[string] {
	instances := sets.New[string]()
	for _, obj := range s.all {
		if instance := obj.Status().Instance; instance != "" {
			instances.Insert(instance)
		}
	}
	if len(instances) == 0 {
		instances.Insert(names.DefaultInstance)
	}
	return instances
}

// checkLeader returns a message if no certlet reconciles obj. It returns "" if one does, or if that cannot be checked.
func (s *Survey) checkLeader(obj *objects.Object) (absent string) {
	controller := obj.ID.Kind.Controller()
	noElection := obj.Status().NoLease || (obj.CertManagers && obj.Served && s.noLeases)

	switch {
	case s.leading == nil || s.leading.Has(controller):
		return ""
	case noElection:
		s.unchecked.Insert("certlet has no leader election, so whether it is running was not checked")
		return ""
	case obj.Status().Schedule != "":
		return s.checkSchedule(obj.Status().Schedule)
	case len(s.leading) > 0:
		return fmt.Sprintf("no certlet leads that runs the %s controller; add it to --controllers", controller)
	}
	return fmt.Sprintf("no certlet leads in namespace %s; see why with: kubectl get -n %[1]s pods -l %s", s.Name, names.Installed)
}

// lateRun is how long a CronJob's pod may take to start.
const lateRun = 15 * time.Minute

// checkSchedule is checkLeader for a certlet that runs as a CronJob.
func (s *Survey) checkSchedule(text string) (absent string) {
	schedule, err := objects.ParseSchedule(text)
	if err == nil && s.now.Before(schedule.Next(s.lastRun).Add(lateRun)) {
		return ""
	}
	return fmt.Sprintf("certlet has missed a run on its schedule %.60q; see why with: "+
		"kubectl get -n %s cronjobs,jobs -l %s", text, s.Name, names.Installed)
}
