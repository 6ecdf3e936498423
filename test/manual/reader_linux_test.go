package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/vault"
)

// reader is someone who follows one page: a shell in a folder of its own, and the admin role in the page's namespaces.
type reader struct {
	// Team is that of the first namespace, which is also the kubeconfig's.
	*rig.Team
	nodes   []*node
	network *network
	shell   *shell
	// vault is set by the step vaultServer.
	vault *vault.Vault
	// realNames maps the page's names for its namespaces to those in the cluster, and pageNames maps them back.
	realNames, pageNames words
}

var readers atomic.Int64

// unique returns a name that no other page uses, since pages share a cluster and many show the same namespace.
// It is as long as the page's name, so that columns line up when the page's name is put back.
func unique(name string, reader int64) string {
	return fmt.Sprintf("%s%02d", name[:len(name)-2], reader)
}

// words replaces whole words.
type words map[string]string

var word = regexp.MustCompile(`\w+`)

func (w words) in(text string) string {
	return word.ReplaceAllStringFunc(text, func(found string) string {
		if other, ok := w[found]; ok {
			return other
		}
		return found
	})
}

func newReader(t *testing.T, s setUp) *reader {
	r := &reader{realNames: words{}, pageNames: words{}, network: newNetwork(t)}
	number := readers.Add(1)
	for _, name := range s.namespaces {
		team := rig.Named(t, unique(name, number))
		team.Binary = rig.Testbed
		team.Env = append(team.Env, r.network.environment()...)
		r.realNames[name], r.pageNames[team.Namespace] = team.Namespace, name
		r.nodes = append(r.nodes, &node{team: team, network: r.network})
	}
	r.Team = r.nodes[0].team
	for _, other := range r.nodes[1:] {
		other.team.Kubectl("create", "rolebinding", "reader", "--clusterrole=admin", "--user="+r.Namespace+"-admin")
	}

	config := r.Config
	if s.clusterAdmin {
		config = rig.Cluster.Admin
	}
	home := t.TempDir()
	r.shell = startShell(t, home, append(r.network.environment(),
		"PATH="+r.installPrograms(s.programs)+":"+os.Getenv("PATH"), "HOME="+home, "TMPDIR="+home, "LC_ALL=C", "TZ=UTC",
		"KUBECONFIG="+r.Kubeconfig("reader", config), "KUBECACHEDIR="+filepath.Join(rig.Cluster.Dir, "cache")))
	r.copy("examples", "examples")
	r.Check(os.CopyFS(filepath.Join(home, "manifests"), os.DirFS(inCheckout("manifests"))))
	for _, step := range s.steps {
		step(r)
	}
	return r
}

// installPrograms returns a folder with certlet, kubectl, openssl and more.
func (r *reader) installPrograms(more []programs.Program) string {
	folder := r.TempDir()
	r.Check(os.Symlink(rig.Must(r.Binary()), filepath.Join(folder, "certlet")))
	for _, program := range append([]programs.Program{programs.Kubectl, programs.OpenSSL}, more...) {
		r.Check(os.Symlink(rig.Program(r.TB, program), filepath.Join(folder, string(program))))
	}
	return folder
}

// copy gives the reader a folder of the repository.
func (r *reader) copy(from, to string) {
	source := os.DirFS(inCheckout(from))
	r.Check(fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			r.write(filepath.Join(r.shell.home, r.realNames.in(filepath.Join(to, path))), string(rig.Must(fs.ReadFile(source, path))))
		}
		return err
	}))
}

// save puts a file into the shell's present folder.
func (r *reader) save(name, content string) {
	folder := strings.TrimSpace(r.shell.run("pwd").Stdout)
	r.write(filepath.Join(folder, r.realNames.in(name)), content)
}

func (r *reader) write(path, content string) {
	r.Check(os.MkdirAll(filepath.Dir(path), 0o700))
	r.Check(os.WriteFile(path, []byte(r.realNames.in(content)), 0o600))
}

// run runs a command as the page spells it, and then starts or stops any certlet that the command has installed or removed.
func (r *reader) run(command string) Result {
	result := r.shell.run(r.realNames.in(command))
	for _, n := range r.nodes {
		n.sync()
	}
	result.Stdout, result.Stderr = r.pageNames.in(result.Stdout), r.pageNames.in(result.Stderr)
	return result
}

// must runs a command that has to succeed.
func (r *reader) must(command string) {
	r.Helper()
	if result := r.run(command); result.Status != 0 {
		r.Fatalf("$ %s\nexited with %d:\n%s%s", command, result.Status, result.Stdout, result.Stderr)
	}
}

// awaitReady fails the test unless each namespace has objects, and all become Ready.
func (r *reader) awaitReady() {
	r.Helper()
	for _, n := range r.nodes {
		n.team.Certlet("status", "--wait", "--timeout=1m")
	}
}
