package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// useOpenTofu gives the team a home folder with its kubeconfig, and a mirror that is the only source of providers.
func useOpenTofu(team *rig.Team) {
	mirror, platform := filepath.Join(team.Dir, "mirror"), runtime.GOOS+"_"+runtime.GOARCH
	folder := filepath.Join(mirror, "registry.opentofu.org/hashicorp/kubernetes", programs.KubernetesProviderVersion, platform)
	team.Check(os.MkdirAll(folder, 0o700))
	team.Check(os.Symlink(rig.Program(team.TB, programs.KubernetesProvider), filepath.Join(folder, string(programs.KubernetesProvider))))
	config := team.File("tofurc", fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror))
	team.File(".kube/config", team.Read("team.kubeconfig"))
	team.Env = append(team.Env, "HOME="+team.Dir, "TF_CLI_CONFIG_FILE="+config, "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
		"KUBE_CONFIG_PATH=", "KUBE_CONFIG_PATHS=", "PATH="+filepath.Dir(rig.Must(team.Binary()))+":"+os.Getenv("PATH"))
}

func TestTheManualsTerraformExampleWorksForATenant(t *testing.T) {
	team := rig.Parallel(t)
	team.Run("--controllers=kubeconfigs", "--grantable-roles=view,edit")
	useOpenTofu(team)
	team.Env = append(team.Env, "TF_VAR_namespace="+team.Namespace, "TF_VAR_server="+team.Config.Host)
	_, example, _ := strings.Cut(string(rig.Must(os.ReadFile(page("kubeconfigs.md")))), "```hcl\n")
	example, _, _ = strings.Cut(example, "```")
	team.File("main.tf", []byte(example))

	team.Exec(programs.OpenTofu, "init")
	team.Exec(programs.OpenTofu, "apply", "-auto-approve")
	team.ConfigMap("hello")
	holder := "system:serviceaccount:" + team.Namespace + ":certlet-kubeconfig.ci"
	if !slices.ContainsFunc(rig.Must(rig.Cluster.Audit()), func(r controlplane.Request) bool {
		return r.User == holder && r.Verb == "create" && r.Name == "hello"
	}) {
		t.Errorf("the ConfigMap hello was not made by %s", holder)
	}
	// This fails if the plan would change anything, such as certlet's status.
	team.Exec(programs.OpenTofu, "plan", "-detailed-exitcode")

	team.File("main.tf", []byte(strings.Replace(example, `roles = ["edit"]`, `roles = ["edit", "view"]`, 1)))
	team.Contains(team.Exec(programs.OpenTofu, "apply", "-auto-approve"), "0 added, 1 changed, 0 destroyed")

	team.Exec(programs.OpenTofu, "destroy", "-auto-approve")
	team.NoConfigMap("hello")
	team.NoConfigMap("ci.kubeconfig")
}
