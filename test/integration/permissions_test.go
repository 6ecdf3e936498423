package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/rig"
)

// A duty is a controller, and a scenario that takes each of its permissions.
type duty struct {
	controller string
	// beside are those that the scenario also needs. They run under another --name.
	beside string
	// clusterAdmin means that the team cannot grant the permissions.
	clusterAdmin bool
	// alone means that its scenario cannot share a namespace with the others.
	alone bool
	// unaudited are permissions that the API server demands but does not log. Another
	// test shows what breaks without each.
	unaudited []string
	// prepare runs before certlet is installed. It returns flags, and the scenario.
	prepare func(*rig.Team) (flags []string, scenario func())
}

func duties() []duty {
	return []duty{
		{controller: "issuers", prepare: plain(useIssuers)},
		{controller: "certificates", prepare: plain(useCertificates)},
		{controller: "services", prepare: plain(useServices)},
		{controller: "ingresses", prepare: plain(useIngresses)},
		{controller: "orders", beside: "issuers,certificates,challenges", prepare: useACME},
		{controller: "challenges", beside: "issuers,certificates,orders", prepare: useACME},
		{controller: "challenges", beside: "issuers,certificates,orders", prepare: useHTTPRoutes, clusterAdmin: true},
		{controller: "challenges", beside: "issuers,certificates,orders", prepare: useWebhookSolver, clusterAdmin: true},
		{controller: "bundles", prepare: plain(useBundles)},
		// Before rollouts, which moves the clock beyond where the API server accepts a new client certificate.
		{controller: "kubeconfigs", prepare: useKubeconfigs},
		{controller: "rollouts", beside: "issuers,certificates", prepare: useRollouts},
		{controller: "signer", beside: "issuers,certificates,orders,challenges", prepare: useSigner, alone: true},
		{controller: "identities", beside: "issuers,certificates", prepare: useIdentities, alone: true},
		// Its own permissions are all for watches, which it opens at its start. Every Role may create Events, and those about what probes
		// finds come from certificates, which must run in the same daemon.
		{controller: "probes", prepare: plain(func(*rig.Team) {}), unaudited: []string{"create events"}},
		{controller: "expiries", prepare: plain(useExpiries)},
		{controller: "gateways", prepare: useGateways, clusterAdmin: true},
		{controller: "listenersets", prepare: useListenerSets, clusterAdmin: true},
		{controller: "routes", beside: "issuers,certificates", prepare: useRoutes,
			unaudited: []string{"create routes/custom-host", "get secrets"}},
		{controller: "cainjector", beside: "issuers,certificates", prepare: useInjector, clusterAdmin: true},
		{controller: "csrapprover", prepare: useApprover, clusterAdmin: true, unaudited: []string{"approve signers"}},
	}
}

func plain(scenario func(*rig.Team)) func(*rig.Team) ([]string, func()) {
	return func(team *rig.Team) ([]string, func()) { return nil, func() { scenario(team) } }
}

func TestEachRoleIsSufficientAndMinimal(t *testing.T) {
	t.Parallel()
	for _, d := range duties() {
		t.Run(d.controller, func(t *testing.T) {
			team := rig.Parallel(t)
			flags, scenario := d.prepare(team)
			install := team.Install
			if d.clusterAdmin {
				install = team.InstallAsClusterAdmin
			}
			if d.beside != "" {
				team.Run(append(slices.Clone(flags), "--name=beside", "--controllers="+d.beside)...)
			}
			certlet := install(append(flags, "--controllers="+d.controller)...).Start()
			scenario()
			team.Eventually(func() error { return unusedPermissions(certlet.Instance, d.unaudited) })
			certlet.Quiet(func() { certlet.Restart() })
		})
	}
}

func TestAllRolesTogether(t *testing.T) {
	team := rig.Parallel(t)
	var names, flags, unaudited []string
	var scenarios []func()
	for _, d := range slices.DeleteFunc(duties(), func(d duty) bool { return d.clusterAdmin || d.alone }) {
		names, unaudited = append(names, d.controller), append(unaudited, d.unaudited...)
		// It shares the scenario of orders.
		if d.controller != "challenges" {
			more, scenario := d.prepare(team)
			flags, scenarios = append(flags, more...), append(scenarios, scenario)
		}
	}
	certlet := team.Run(append(flags, "--controllers="+strings.Join(names, ","))...)
	if strings.Contains(certlet.RBAC, "\nkind: Cluster") || strings.Contains(certlet.RBAC, "'*'") {
		t.Errorf("the permissions hold a wildcard or something cluster-scoped:\n%s", certlet.RBAC)
	}
	for _, scenario := range scenarios {
		scenario()
	}
	team.Eventually(func() error { return unusedPermissions(certlet.Instance, unaudited) })
	certlet.Quiet(func() { certlet.Restart() })
}

func TestEveryControllerHasADuty(t *testing.T) {
	team := rig.Parallel(t)
	_, known, _ := strings.Cut(team.Fails("rbac", "--controllers=nonesuch"), "choose from ")
	for name := range strings.SplitSeq(strings.TrimSpace(known), ", ") {
		if !slices.ContainsFunc(duties(), func(d duty) bool { return d.controller == name }) {
			t.Errorf("no duty tests the permissions of %q", name)
		}
	}
}

// unusedPermissions lists each verb on each resource that was granted, and that no request used.
func unusedPermissions(certlet *rig.Instance, unaudited []string) error {
	requests := certlet.Requests()
	var unused []string
	for document := range strings.SplitSeq(certlet.RBAC, "---\n") {
		var role rbacv1.Role
		if err := yaml.Unmarshal([]byte(document), &role); err != nil {
			return err
		}
		for _, rule := range role.Rules {
			for _, right := range validation.BreakdownRule(rule) {
				name := right.Verbs[0] + " " + right.Resources[0]
				if !slices.Contains(unaudited, name) && !slices.ContainsFunc(requests, func(r controlplane.Request) bool { return uses(r, right) }) {
					unused = append(unused, name)
				}
			}
		}
	}
	if len(unused) > 0 {
		return fmt.Errorf("granted and never used: %s", strings.Join(unused, ", "))
	}
	return nil
}

func uses(r controlplane.Request, right rbacv1.PolicyRule) bool {
	return r.Verb == right.Verbs[0] && r.Group == right.APIGroups[0] &&
		slices.Contains([]string{"*", strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")}, right.Resources[0]) &&
		(len(right.ResourceNames) == 0 || right.ResourceNames[0] == r.Name)
}

func TestMissingPermissionsEndTheDaemonWithTheRemedy(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Install("--controllers=certificates")
	certlet.Args = []string{"--controllers=*,-issuers"}
	failed := certlet.Launch()
	if failed.Wait() == nil {
		t.Fatal("certlet ran without its permissions")
	}
	team.Contains(failed.Log(), "services: list, watch", "admin role")

	_, remedy, _ := strings.Cut(failed.Log(), " with:\n")
	team.Shell(remedy)
	certlet.Start()
}
