package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/rig"
)

func TestIdentitiesAcrossARotationAnUpgradeAndACrash(t *testing.T) {
	team := newTenant(t)
	certlet := team.installChart(oneMinuteIdentities)
	talk := converse(team, team)
	first := talk.awaitFirst()
	team.Contains(team.logs("server"),
		fmt.Sprintf("user 1001 has [%s] [%s]", team.spiffeID("server"), team.pods("server")[0].Status.PodIP), team.host("server"))

	team.Certlet("rotate-ca")
	// New servers get their first certificates from the new CA, while certlet's own pods are replaced too.
	team.Kubectl("rollout", "restart", "deployment/certlet", "deployment/server")
	team.awaitRollout("certlet", "server")
	talk.await("of the new CA", func(l leaf) bool { return l.ca != first.server.ca })

	team.loseLeader()
	talk.outlast(first)
	team.checkPaths(certlet)
}

// loseLeader kills the leading replica, and lets none take its place.
func (t tenant) loseLeader() {
	t.Helper()
	var leader corev1.Pod
	t.Eventually(func() error {
		lease, err := t.Client.CoordinationV1().Leases(t.Namespace).Get(t.Context(), "certlet", metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, leader = range t.pods("certlet") {
			if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, leader.Name) {
				return nil
			}
		}
		return fmt.Errorf("no pod holds the Lease: %v", lease.Spec)
	})
	// With no room for a new pod, the one that is left must sign alone.
	t.Kubectl("create", "quota", "full", "--hard=pods=0", t.AsClusterAdmin())
	t.Check(cluster.Kill(t.Context(), leader.Status.ContainerStatuses[0]))
	t.Kubectl("delete", "pod", leader.Name, "--force", "--grace-period=0")
}

// checkPaths adds to the rig's check of resources: of the API server's other paths, certlet may read only its public keys.
func (t tenant) checkPaths(certlet *rig.Instance) {
	t.Helper()
	var paths []string
	for _, r := range certlet.Requests() {
		if r.Resource == "" {
			path, _, _ := strings.Cut(r.URI, "?")
			paths = append(paths, r.Verb+" "+path)
		}
	}
	slices.Sort(paths)
	if !slices.Equal(slices.Compact(slices.Clone(paths)), []string{"get /openid/v1/jwks"}) {
		t.Errorf("beside resources, certlet asked for %q", paths)
	}
}
