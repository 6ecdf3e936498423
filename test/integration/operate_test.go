package integration

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

func exitStatus(team *rig.Team, args ...string) int {
	_, err := team.Try("", rig.Must(team.Binary()), args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	team.Check(err)
	return 0
}

func TestStatusFollowsTheChainToTheCause(t *testing.T) {
	team := rig.Parallel(t)
	internet, certlet := withACME(team)
	issue(team, "good")
	team.Ready("certlet-ca.issuer")
	team.Contains(strings.Join(strings.Fields(team.Certlet("status")), " "), "Certificate good true 89d 5",
		"certlet-ca Ready Issuer certlet-ca true")

	team.DeleteSecret("tsig")
	team.Put("web.certificate", leaf("web", internet.Issuer("public", internet.RFC2136)))
	team.NotReady("web.certificate", "no Secret tsig")
	team.Contains(team.Fails("status", "certificate/web"), "Certificate/web is not ready", "\n  Issuer/public is ready",
		"\n  Order/", "\n    Challenge/web.example.test is not ready (CredentialNotFound)")
	var entry struct {
		Ready     bool
		DependsOn []struct{ Kind string }
	}
	if team.Check(json.Unmarshal([]byte(team.Certlet("status", "good", "-o", "json")), &entry)); !entry.Ready ||
		entry.DependsOn[0].Kind != "Issuer" {
		t.Errorf("got %+v", entry)
	}
	for want, args := range [][]string{{"status", "good"}, {"status", "--context=none"}, {"status"}} {
		if got := exitStatus(team, args...); got != want {
			t.Errorf("%v: exit status %d, want %d", args, got, want)
		}
	}

	certlet.Stop()
	team.Put("good.certificate", leaf("good", "commonName: changed"))
	team.Contains(team.Fails("status", "good", "--wait", "--timeout=8s"), "no certlet has reported on this spec")
	certlet.Start()
	team.Certlet("status", "good", "--wait")
	team.Contains(team.Pair("good").Leaf.Subject.CommonName, "changed")
}

func TestItBehavesLikeKubectl(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	issue(team, "web")
	team.Check(os.Symlink(rig.Must(team.Binary()), filepath.Join(team.Dir, "kubectl-certlet")))
	team.Contains(team.Shell("PATH=$PWD:$PATH\nkubectl certlet status -n "+team.Namespace+" --context=local\nkubectl certlet"),
		"web", "kubectl certlet COMMAND")
	team.Contains(team.Certlet("__complete", "status", ""), "web\n", "issuer/certlet-ca\n")
	team.Contains(team.Fails("status", "-n", "default"), "forbidden")
}

func TestCheckComparesRights(t *testing.T) {
	team := rig.Parallel(t)
	team.Run("--controllers=services")
	team.Contains(team.Certlet("check", "--controllers=services"), "and no more")
	team.Contains(team.Fails("check", "--controllers=orders"), "surplus:", "services: list, watch",
		"missing", "secrets: create", "| kubectl apply")
}

func TestGitOpsReplacePruneAndRename(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	team.File("app/web.yaml", []byte(leaf("web")))
	sync := func(name, how string) {
		team.File("app/kustomization.yaml",
			[]byte("configMapGenerator: [{name: "+name+", files: [spec=web.yaml], options: {labels: {certlet.io/kind: Certificate, app: web}}}]"))
		team.Shell("kubectl kustomize app | certlet validate -\nkubectl " + how + " -k app\ncertlet status --wait")
	}
	const prune = "apply --prune -l app=web --prune-allowlist=core/v1/ConfigMap"
	sync("web.certificate", prune)
	pair := team.Pair("web")
	team.Shell("kubectl diff -k app")
	sync("renamed", prune)
	team.Kept(pair)

	// A change to the spec changes the hash in the name.
	team.File("app/web.yaml", []byte(leaf("web", "commonName: web")))
	sync("renamed", prune)
	pair = team.Pair("web")
	team.Contains(pair.Leaf.Subject.CommonName, "web")
	sync("renamed", "replace")
	team.Kept(pair)
}

func TestARestoreReissuesNothing(t *testing.T) {
	lost := rig.Parallel(t)
	certlet := lost.Run()
	issue(lost, "web")
	issue(lost, "own", ownRoot(lost, ""))
	lost.Kubectl("create", "ingress", "site", "--rule=site.test/=web:80,tls=site", "--annotation=certlet.io/issuer=certlet-ca")
	lost.Put("trust.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: trust}}")
	lost.Ready("site.certificate")
	lost.Certlet("rotate-ca")
	certlet.Settle()
	certlet.Stop()

	backup := lost.Backup("secrets,configmaps,ingresses")
	rand.New(rand.NewPCG(5, 6)).Shuffle(len(backup), func(i, j int) { backup[i], backup[j] = backup[j], backup[i] })
	team := rig.New(t)
	team.Apply(rig.Manifests(backup))

	restored := team.Run()
	team.Ready("web.certificate", "own.certificate", "site.certificate", "trust.bundle")
	restored.Settle()
	restored.Stop()
	// Nor does uninstalling take anything along, or leave anything in the way.
	team.Shell("certlet manifests | kubectl delete --ignore-not-found -f -")
	for _, name := range []string{"certlet-ca", "root", "web", "own", "site"} {
		team.Kept(lost.Pair(name))
	}
	team.Contains(string(team.Roots()), string(lost.Roots()))
	if finalizers := team.Kubectl("get", "secrets,configmaps,ingresses,leases", "-o", "jsonpath={..finalizers}"); finalizers != "" {
		t.Errorf("there are finalizers: %s", finalizers)
	}
}
