package daemon

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

// holderIdentity returns what a replica writes into the Lease as its holder: "HOST_UUID_certlet/VERSION CONTROLLERS".
// The controllers are separated by commas.
func holderIdentity(host, userAgent, controllers string) string {
	// The product in the user agent, such as certlet/v1.0.0, tells certlet version which release leads.
	product, _, _ := strings.Cut(userAgent, " ")
	return fmt.Sprintf("%s_%s_%s %s", host, uuid.NewUUID(), product, controllers)
}

// Leader is the replica that holds a Lease.
type Leader struct {
	Lease string
	// Host is the name of its pod, or of its machine.
	Host string
	// Version is "" for a release that does not publish it.
	Version     string
	Controllers []string
}

// LeaderOf returns the holder of a Lease. It returns false if the Lease has run out or is not certlet's.
func LeaderOf(lease *coordinationv1.Lease, now time.Time) (Leader, bool) {
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	replica, controllers, ours := strings.Cut(record.HolderIdentity, " ")
	expires := record.RenewTime.Add(time.Duration(record.LeaseDurationSeconds) * time.Second)
	if !ours || now.After(expires) {
		return Leader{}, false
	}
	host, _, _ := strings.Cut(replica, "_")
	_, version, _ := strings.Cut(replica, "/")
	return Leader{Lease: lease.Name, Host: host, Version: version, Controllers: strings.Split(controllers, ",")}, true
}

// compareControllers logs a hint if the holder with this identity runs other controllers than this replica would.
func (e *Election) compareControllers(ctx context.Context, identity string) {
	if leader, controllers, ok := strings.Cut(identity, " "); ok && controllers != e.controllers {
		klog.FromContext(ctx).Info(
			"The leader runs other controllers than this replica would. Give replicas the same --controllers, or each set a --name of its own",
			"leader", leader, "leaderRuns", controllers, "thisReplicaWouldRun", e.controllers)
	}
}
