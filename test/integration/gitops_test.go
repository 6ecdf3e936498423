package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"github.com/google/go-cmp/cmp"
	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/test/manual"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// section returns the code of the blocks under a heading of the manual.
func section(team *rig.Team, name, heading string) (blocks []string) {
	team.Helper()
	for _, block := range rig.Must(manual.Read("docs/" + name)).Blocks {
		if block.Section == heading {
			blocks = append(blocks, block.Code())
		}
	}
	if len(blocks) == 0 {
		team.Fatalf("%s has no code under %q", name, heading)
	}
	return blocks
}

// shellWith is Shell with one more program on the PATH.
func shellWith(team *rig.Team, p programs.Program, script string) string {
	team.Helper()
	return team.Shell(fmt.Sprintf("PATH=%q:$PATH\n%s", filepath.Dir(rig.Program(team.TB, p)), script))
}

// withChart gives the team the chart ./shop, the plug-in's folder, and a Helm of its own.
func withChart(team *rig.Team) {
	team.Check(os.CopyFS(filepath.Join(team.Dir, "shop"), os.DirFS("testdata/chart")))
	team.Check(os.CopyFS(filepath.Join(team.Dir, "manifests/helm-plugin"), os.DirFS(inCheckout("manifests/helm-plugin"))))
	team.Env = append(team.Env, "HELM_PLUGINS="+filepath.Join(team.Dir, "plugins"), "HELM_DATA_HOME="+team.Dir, "HELM_CACHE_HOME="+team.Dir)
}

// withOverlay gives the team a kubebuilder project's folder config, whose webhook is at url.
func withOverlay(team *rig.Team, url string) {
	team.Check(os.CopyFS(filepath.Join(team.Dir, "config"), os.DirFS("testdata/kubebuilder")))
	here := strings.NewReplacer(": team", ": "+team.Namespace, "https://127.0.0.1:1", url)
	for _, file := range []string{"config/default/kustomization.yaml", "config/webhook/webhook.yaml"} {
		team.File(file, []byte(here.Replace(string(team.Read(file)))))
	}
}

// The recipe's test shows that what the pipe yields works.
func TestTheKRMFunctionEqualsThePipe(t *testing.T) {
	team := rig.Parallel(t)
	withOverlay(team, "https://127.0.0.1:1")
	piped := shellWith(team, programs.Kustomize, "kustomize build config/default | certlet convert -")
	team.Contains(piped, "name: widget-selfsigned-issuer\n", "- widget-webhook-service."+team.Namespace+".svc\n",
		"certlet.io/inject-ca-from: "+team.Namespace+"/widget-serving-cert")

	const kustomization = "config/default/kustomization.yaml"
	blocks := section(team, "gitops.md", "kustomize")
	team.File(kustomization, append(team.Read(kustomization), blocks[0]...))
	// decodeAll takes the line break before a separator, which a spec may end in.
	spaced := strings.NewReplacer("\n---", "\n\n---").Replace
	if diff := cmp.Diff(decodeAll(team, spaced(piped)), decodeAll(team, shellWith(team, programs.Kustomize, blocks[1]))); diff != "" {
		t.Error(diff)
	}

	const issuer = "config/certmanager/certificate.yaml"
	team.File(issuer, []byte(strings.Replace(string(team.Read(issuer)), "selfSigned: {}", "venafi: {zone: a}", 1)))
	team.Contains(shellWith(team, programs.Kustomize, "! "+strings.TrimSpace(blocks[1])+" 2>&1"), "Issuer/widget-selfsigned-issuer: ")
}

func TestConvertedObjectsAreReadyUnderAPrefixAndASuffix(t *testing.T) {
	team := rig.Parallel(t)
	withChart(team)
	team.Run()
	team.File("kustomization.yaml", []byte("{namePrefix: dev-, nameSuffix: -v2, resources: [shop.yaml]}"))
	shellWith(team, programs.Helm, "helm template shop ./shop | certlet convert - > shop.yaml; kubectl apply -k .")
	team.Ready("dev-shop-api.certificate-v2", "shop-tls.certificate")
	team.Certlet("status", "--wait")
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case map[string]any:
		for key, field := range value {
			table.RawSetString(key, toLua(state, field))
		}
	}
	return table
}

// argoHealth runs a health check as Argo CD does: with the object in obj, and without the standard libraries.
func argoHealth(team *rig.Team, script string, obj map[string]any) (status, message string) {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	state.SetGlobal("obj", toLua(state, obj))
	team.Check(state.DoString(script))
	result := state.CheckTable(-1)
	return lua.LVAsString(result.RawGetString("status")), lua.LVAsString(result.RawGetString("message"))
}

// fluxCurrent evaluates an expression as Flux does: unchecked, with the object's fields as its variables.
func fluxCurrent(team *rig.Team, expression string, obj map[string]any) bool {
	env := rig.Must(cel.NewEnv())
	parsed, issues := env.Parse(expression)
	team.Check(issues.Err())
	result, _, err := rig.Must(env.Program(parsed)).Eval(obj)
	team.Check(err)
	return result.Value().(bool)
}

func TestTheHealthChecksOfArgoCDAndFlux(t *testing.T) {
	team := rig.Parallel(t)
	blocks := section(team, "gitops.md", "Health in Argo CD and Flux")
	var argo map[string]string
	var flux struct{ HealthCheckExprs []struct{ Current string } }
	team.Check(yaml.Unmarshal([]byte(blocks[0]), &argo))
	team.Check(yaml.Unmarshal([]byte(blocks[1]), &flux))

	// No controller serves Kubeconfigs, so that one gets no status.
	team.Run()
	team.Put("unserved.kubeconfig", "secretName: unserved")
	team.Put("ready.certificate", leaf("ready"))
	team.Put("waiting.certificate", leaf("waiting", "issuerRef: {name: missing}"))
	team.Put("invalid.certificate", "dnsName: a")
	team.Kubectl("create", "configmap", "plain")
	team.Ready("ready.certificate")
	team.NotReady("waiting.certificate")
	team.NotReady("invalid.certificate")

	for name, want := range map[string]struct{ status, message string }{
		"plain":               {"Healthy", ""},
		"certlet-ca-bundle":   {"Healthy", ""},
		"ready.certificate":   {"Healthy", ""},
		"unserved.kubeconfig": {"Progressing", ""},
		"waiting.certificate": {"Progressing", "there is no Issuer missing"},
		"invalid.certificate": {"Progressing", "did you mean dnsNames?"},
	} {
		obj := rig.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(team.ConfigMap(name)))
		status, message := argoHealth(team, argo["resource.customizations.health.ConfigMap"], obj)
		if status != want.status || !strings.Contains(message, want.message) {
			t.Errorf("in Argo CD, %s is %s: %s", name, status, message)
		}
		if current := fluxCurrent(team, flux.HealthCheckExprs[0].Current, obj); current != (want.status == "Healthy") {
			t.Errorf("in Flux, current is %t for %s", current, name)
		}
	}
}
