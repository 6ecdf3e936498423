package controlplane

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/programs"
)

func (cp *ControlPlane) newControllerManager() (*component, error) {
	// system:masters is exempt from the API server's priority and fairness.
	config, err := cp.User("system:kube-controller-manager", mastersGroup)
	if err != nil {
		return nil, err
	}
	kubeconfig := cp.path("kube-controller-manager.kubeconfig")
	if err := cp.WriteKubeconfig(config, "", kubeconfig); err != nil {
		return nil, err
	}
	controllers := "clusterrole-aggregation,garbagecollector,serviceaccount,root-ca-cert-publisher,csrsigning"
	if cp.podFacing != nil {
		controllers = "*"
	}
	return &component{
		program: programs.KubeControllerManager,
		dir:     cp.Dir,
		args: []string{
			"--kubeconfig=" + kubeconfig,
			"--controllers=" + controllers,
			"--leader-elect=false",
			"--secure-port=0",
			"--root-ca-file=" + cp.path("ca.crt"),
			"--cluster-signing-cert-file=" + cp.path("ca.crt"),
			"--cluster-signing-key-file=" + cp.path("ca.key"),
			// At the default of 20, collecting thousands of objects takes minutes.
			"--kube-api-qps=10000",
			"--kube-api-burst=10000",
		},
		ready: cp.adminRoleFilled,
	}, nil
}

// adminRoleFilled checks every part, because the role fills in steps: view is
// aggregated into edit, and edit into admin.
func (cp *ControlPlane) adminRoleFilled(ctx context.Context) error {
	roles := cp.Client.RbacV1().ClusterRoles()
	admin, err := roles.Get(ctx, "admin", metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, name := range []string{"system:aggregate-to-view", "system:aggregate-to-edit", "system:aggregate-to-admin"} {
		part, err := roles.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, want := range part.Rules {
			if !slices.ContainsFunc(admin.Rules, func(got rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(got, want) }) {
				return fmt.Errorf("ClusterRole admin lacks the rules of %s", name)
			}
		}
	}
	return nil
}
