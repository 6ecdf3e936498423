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

// A duty is a controller, and a scenario that takes each of its rights.
type duty struct {
	controller string
	// beside are those that the scenario also needs. They run under another --name.
	beside string
	// prepare, if set, runs before certlet is installed, and returns its flags.
	prepare func(*rig.Team) []string
	// clusterAdmin means that the team cannot grant the rights.
	clusterAdmin bool
	// unaudited are rights that the API server demands but does not log. The
	// scenario of another test shows what breaks without each.
	unaudited []string
	scenario  func(*rig.Team)
}

func duties() []duty {
	return []duty{
		{controller: "issuers", scenario: useIssuers},
		{controller: "certificates", scenario: useCertificates},
		{controller: "services", scenario: useServices},
		{controller: "bundles", scenario: useBundles},
		{controller: "rollouts", beside: "issuers,certificates", prepare: onTestbed, scenario: useRollouts},
	}
}

func (d duty) flags(team *rig.Team) []string {
	if d.prepare == nil {
		return nil
	}
	return d.prepare(team)
}

func TestEachRoleIsSufficientAndMinimal(t *testing.T) {
	t.Parallel()
	for _, d := range duties() {
		t.Run(d.controller, func(t *testing.T) {
			team := rig.Parallel(t)
			install, flags := team.Install, d.flags(team)
			if d.clusterAdmin {
				install = team.InstallAsClusterAdmin
			}
			if d.beside != "" {
				team.Run(append(slices.Clone(flags), "--name=beside", "--controllers="+d.beside)...)
			}
			certlet := install(append(flags, "--controllers="+d.controller)...).Start()
			d.scenario(team)
			team.Eventually(func() error { return unusedRights(certlet.Instance, d.unaudited) })
			certlet.Quiet(func() { certlet.Restart() })
		})
	}
}

func TestAllRolesTogether(t *testing.T) {
	team := rig.Parallel(t)
	var names, flags, unaudited []string
	all := slices.DeleteFunc(duties(), func(d duty) bool { return d.clusterAdmin })
	for _, d := range all {
		names, flags, unaudited = append(names, d.controller), append(flags, d.flags(team)...), append(unaudited, d.unaudited...)
	}
	certlet := team.Run(append(flags, "--controllers="+strings.Join(names, ","))...)
	if strings.Contains(certlet.RBAC, "\nkind: Cluster") || strings.Contains(certlet.RBAC, "'*'") {
		t.Errorf("the rights hold a wildcard or something cluster-scoped:\n%s", certlet.RBAC)
	}
	for _, d := range all {
		d.scenario(team)
	}
	team.Eventually(func() error { return unusedRights(certlet.Instance, unaudited) })
	certlet.Quiet(func() { certlet.Restart() })
}

func TestEveryControllerHasADuty(t *testing.T) {
	team := rig.Parallel(t)
	_, known, _ := strings.Cut(team.Fails("rbac", "--controllers=nonesuch"), "choose from ")
	for name := range strings.SplitSeq(strings.TrimSpace(known), ", ") {
		if !slices.ContainsFunc(duties(), func(d duty) bool { return d.controller == name }) {
			t.Errorf("no duty tests the rights of %q", name)
		}
	}
}

// unusedRights lists each verb on each resource that was granted, and that no request used.
func unusedRights(certlet *rig.Instance, unaudited []string) error {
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
		strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/") == right.Resources[0] &&
		(len(right.ResourceNames) == 0 || right.ResourceNames[0] == r.Name)
}

func TestMissingRightsEndTheDaemonWithTheRemedy(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Install("--controllers=certificates")
	certlet.Args = []string{"--controllers=*,-issuers"}
	failed := certlet.Launch()
	if failed.Wait() == nil {
		t.Fatal("certlet ran without its rights")
	}
	team.Contains(failed.Log(), "services: list, watch", "admin role")

	_, remedy, _ := strings.Cut(failed.Log(), " with:\n")
	team.Shell(remedy)
	certlet.Start()
}

func TestOwnerReferencesNeedDelete(t *testing.T) {
	team := rig.Parallel(t)
	flags := []string{"--controllers=certificates", "--enable-certificate-owner-ref"}
	team.Put("self.issuer", "selfSigned: {}")
	team.PutSecret("web", nil)
	certlet := team.Run(flags...)

	team.Refusals = true
	team.Install(flags[0])
	team.Eventually(func() error {
		if out, _ := team.Try("", rig.Program(t, "kubectl"), "auth", "can-i", "delete", "secrets", "--as=system:serviceaccount:"+team.Namespace+":certlet"); out != "no\n" {
			return fmt.Errorf("the right is still held: %q", out)
		}
		return nil
	})
	team.Put("web.certificate", leaf("web", "issuerRef: {name: self}"))
	team.NotReady("web.certificate", "forbidden")

	team.Install(flags...)
	certlet.Restart()
	team.Ready("web.certificate")
	team.Delete("web.certificate")
	team.NoSecret("web")
}
