package app

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/certlet/certlet/pkg/rbac"
)

const (
	leases      = "leases.coordination.k8s.io"
	pollingNote = "The Role does not let certlet watch its Lease, so a standby polls it, and takes over later. " +
		"Apply what certlet rbac prints, and restart certlet"
)

// leaseWatch is the one permission that the daemon can do without, since the first release's Role lacks it.
func (o *options) leaseWatch() rbacv1.PolicyRule {
	return rbac.Named(rbac.Rule(leases, "watch"), o.election.ResourceName)
}

func (o *options) lacksOnlyLeaseWatch(missing *rbac.Grant) bool {
	if missing == nil || len(missing.ClusterRules) > 0 {
		return false
	}
	only, _ := validation.Covers([]rbacv1.PolicyRule{o.leaseWatch()}, missing.Rules)
	return only
}

// installedLease returns the flags for a long Lease, whose renewals are most of what an idle instance asks of the API server.
// There are none if the user has timed the election, since the three must fit each other. The chart has the same in _lease.tpl.
func (o *options) installedLease() []string {
	for _, flag := range []string{"lease-duration", "renew-deadline", "retry-period"} {
		if !o.election.LeaderElect || o.flags.Changed("leader-elect-"+flag) || o.flags.Changed("leader-election-"+flag) {
			return nil
		}
	}
	return []string{"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=40s", "--leader-elect-retry-period=10s"}
}
