package main

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

const testVersion = "v1.2.3-rc.1"

var (
	host  = v1.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH}
	login = authn.Basic{Username: "team", Password: "open sesame"}
)

// release runs the command for this machine alone.
func release(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), append([]string{"-version=" + testVersion, "-platforms=" + host.String(), "-dist=" + t.TempDir()},
		args...), &out)
	return strings.TrimSpace(out.String()), err
}

// shell runs a script in dir, which is also first on its PATH.
func shell(t *testing.T, dir string, stdin io.Reader, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", "PATH=$PWD:$PATH\n"+script)
	cmd.Dir, cmd.Stdin = dir, stdin
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// privateRegistry returns the address of a registry that admits only login, and
// gives Docker's configuration this password for it.
func privateRegistry(t *testing.T, password string) string {
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username != login.Username || password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	address, dir := server.Listener.Addr().String(), t.TempDir()
	config := fmt.Appendf(nil, `{"auths": {%q: {"username": %q, "password": %q}}}`, address, login.Username, password)
	rig.Check(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	return address
}

// published is a release whose image is in a local registry.
type published struct {
	// dist holds its files and cosign.pub, and archive is the name of this machine's archive.
	dist, archive string
	tag           name.Tag
}

// TestRelease builds for one platform, since each further one takes minutes to compile.
func TestRelease(t *testing.T) {
	repository := privateRegistry(t, login.Password) + "/team/certlet"
	keys := t.TempDir()
	t.Setenv("COSIGN_PASSWORD", "throw-away")
	t.Setenv("KUBECONFIG", os.DevNull)
	// As in a source archive, git knows nothing of the checkout.
	t.Setenv("GIT_DIR", t.TempDir())
	install(t, keys, programs.Cosign)
	shell(t, keys, nil, "cosign generate-key-pair")

	r := published{
		dist:    t.TempDir(),
		archive: fmt.Sprintf("certlet_%s_%s_%s.tar.gz", testVersion, host.OS, host.Architecture),
		tag:     rig.Must(name.NewTag(repository + ":" + testVersion)),
	}
	_, err := release(t, "-dist="+r.dist, "-image="+repository, "-push", "-key="+filepath.Join(keys, "cosign.key"), "release")
	rig.Check(t, err)
	rig.Check(t, os.Rename(filepath.Join(keys, "cosign.pub"), filepath.Join(r.dist, "cosign.pub")))

	t.Run("signatures", r.checkSignatures)
	t.Run("image", r.checkImage)
	t.Run("archive", r.checkArchive)
	t.Run("chart", r.checkChart)
	t.Run("krew", r.checkKrew)
	t.Run("SBOMs", r.checkSBOMs)
	t.Run("second build", r.checkSecondBuild)
}

// install links a program into dir, where shell finds it.
func install(t *testing.T, dir string, p programs.Program) {
	rig.Check(t, os.Symlink(rig.Program(t, p), filepath.Join(dir, string(p))))
}

func (r published) read(name string) []byte {
	return rig.Must(os.ReadFile(filepath.Join(r.dist, name)))
}

// unpack returns a folder with the content of an archive.
func (r published) unpack(t *testing.T, archive string) string {
	dir := t.TempDir()
	shell(t, dir, bytes.NewReader(r.read(archive)), "tar -xzf -")
	return dir
}

// verifyCommands returns the commands that the manual gives.
func verifyCommands(t *testing.T) []string {
	manual := rig.Must(os.ReadFile(filepath.Join(rig.Must(programs.Root()), "docs", "releases.md")))
	_, section, _ := strings.Cut(string(manual), "## Verifying a release")
	_, block, _ := strings.Cut(section, "```sh\n")
	block, _, _ = strings.Cut(block, "\n```")
	commands := strings.Split(block, "\n")
	if len(commands) != 3 {
		t.Fatalf("want one command each for the signature, the checksums and the image, got %q", commands)
	}
	return commands
}

func (r published) checkSignatures(t *testing.T) {
	dir := t.TempDir()
	rig.Check(t, os.CopyFS(dir, os.DirFS(r.dist)))
	install(t, dir, programs.Cosign)
	commands := verifyCommands(t)
	signature, checksums, image := commands[0], commands[1], commands[2]

	rig.Check(t, rig.Holds(shell(t, dir, nil, signature), "Verified OK"))
	rig.Check(t, rig.Holds(shell(t, dir, nil, checksums), r.archive+": OK", r.archive+".sbom.json: OK", "kubectl-"+r.archive+": OK",
		"certlet-1.2.3-rc.1.tgz: OK", "image.txt: OK"))
	rig.Check(t, rig.Holds(shell(t, dir, nil, image), "verified against the specified public key"))

	// Each command fails for the change that it is there to find.
	fails := func(command string) string { return "if " + command + "; then exit 1; fi" }
	shell(t, dir, nil, "echo >>"+r.archive+"\n"+fails(checksums))
	shell(t, dir, nil, "sha256sum "+r.archive+" >SHA256SUMS\n"+fails(signature))
	shell(t, dir, nil, "rm cosign.pub; cosign generate-key-pair\n"+fails(image))
}

func (r published) checkImage(t *testing.T) {
	index := rig.Must(remote.Index(r.tag, remote.WithAuth(&login)))
	rig.Check(t, validate.Index(index))
	if got, want := string(r.read("image.txt")), fmt.Sprintf("%s@%s\n", r.tag, rig.Must(index.Digest())); got != want {
		t.Errorf("image.txt holds %s, want %s", got, want)
	}
	image := rig.Must(remote.Image(r.tag, remote.WithAuth(&login), remote.WithPlatform(host)))
	config := rig.Must(image.ConfigFile()).Config
	if config.User != "65532:65532" {
		t.Errorf("the image runs as %q", config.User)
	}

	root := t.TempDir()
	shell(t, root, mutate.Extract(image), "tar -xpf -")
	rig.Check(t, rig.Holds(shell(t, root, nil, "."+config.Entrypoint[0]+" --version"), testVersion))
	if private := shell(t, root, nil, "find ./* ! -perm -o=r; find certlet* ! -perm -o=x"); private != "" {
		t.Errorf("the image's user cannot use:\n%s", private)
	}
	roots := rig.Must(os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")))
	if count := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); count < 50 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("the image holds %d roots, or none that parses", count)
	}
	shell(t, r.unpack(t, r.archive), nil, fmt.Sprintf("cmp certlet '%s/certlet'; cmp certlet-agent '%[1]s/certlet-agent'", root))
}

func (r published) checkArchive(t *testing.T) {
	bin := r.unpack(t, r.archive)
	install(t, bin, programs.Kubectl)
	install(t, bin, programs.Helm)
	t.Setenv("HELM_DATA_HOME", t.TempDir())
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: web, annotations: {certlet.io/identity: "true"}},
spec: {containers: [{name: web, image: web}]}}`
	chart := filepath.Join(rig.Must(programs.Root()), "test/integration/testdata/chart")

	for script, want := range map[string]string{
		"certlet --version":              testVersion,
		"certlet-agent --help":           "-token-file",
		"cat LICENSE":                    "Apache License",
		"kubectl certlet rbac -n team":   "kind: RoleBinding",
		"kubectl __complete certlet man": "manifests",
		"certlet manifests -n team":      "image: " + r.tag.Name() + "\n",

		"echo '" + pod + "' | certlet inject -n team -": r.tag.Name(),

		"helm plugin install ./helm-plugin; helm template shop '" + chart + "' --post-renderer certlet": "certlet.io/kind: Certificate",
	} {
		rig.Check(t, rig.Holds(shell(t, bin, nil, script), want))
	}
	if note := shell(t, bin, nil, "certlet manifests -n team >/dev/null"); note != "" {
		t.Errorf("a released certlet says: %s", note)
	}
}

func (r published) checkChart(t *testing.T) {
	dir := t.TempDir()
	install(t, dir, programs.Helm)
	rendered := shell(t, dir, nil, fmt.Sprintf("helm template certlet '%s/certlet-1.2.3-rc.1.tgz' --set prometheusRule.enabled=true", r.dist))
	rig.Check(t, rig.Holds(rendered, fmt.Sprintf("image: %q", r.tag.Name()), "alert: CertletDown"))
}

func (r published) checkKrew(t *testing.T) {
	archive := "kubectl-" + r.archive
	rig.Check(t, rig.Holds(string(r.read("certlet.yaml")), "kind: Plugin", "version: "+testVersion+"\n", "bin: certlet\n",
		"/"+testVersion+"/"+archive+"\n", fmt.Sprintf("sha256: %x", sha256.Sum256(r.read(archive)))))
	if files := shell(t, r.unpack(t, archive), nil, "find . -type f | sort; find . -type l"); files != "./LICENSE\n./certlet\n" {
		t.Errorf("krew's archive holds:\n%s", files)
	}
}

func (r published) checkSBOMs(t *testing.T) {
	for _, name := range []string{r.archive + ".sbom.json", fmt.Sprintf("image_%s_%s_%s.sbom.json", testVersion, host.OS, host.Architecture)} {
		// Only certlet links client-go, and only the sidecar links gRPC.
		rig.Check(t, rig.Holds(string(r.read(name)), "SPDX-2", "pkg:golang/stdlib@", "pkg:golang/k8s.io/client-go@",
			"pkg:golang/google.golang.org/grpc@"))
	}
}

// SBOMs and signatures differ, since they hold the time and random numbers.
func (r published) checkSecondBuild(t *testing.T) {
	second := published{dist: t.TempDir()}
	_, err := release(t, "-dist="+second.dist, "-image="+r.tag.Name(), "release")
	rig.Check(t, err)
	for _, name := range []string{r.archive, "kubectl-" + r.archive, "certlet-1.2.3-rc.1.tgz", "certlet.yaml", "image.txt"} {
		if !bytes.Equal(r.read(name), second.read(name)) {
			t.Errorf("%s differs", name)
		}
	}

	pushed := rig.Must(remote.Head(r.tag, remote.WithAuth(&login))).Digest
	saved := rig.Must(layout.ImageIndexFromPath(filepath.Join(second.dist, "image")))
	rig.Check(t, validate.Index(rig.Must(saved.ImageIndex(pushed))))
}

func TestImageAlone(t *testing.T) {
	repository := privateRegistry(t, login.Password) + "/team/certlet"
	pushed, err := release(t, "-image="+repository+":v1", "-push", "image")
	rig.Check(t, err)

	tag := rig.Must(name.NewTag(repository + ":v1"))
	if want := fmt.Sprintf("%s@%s", tag, rig.Must(remote.Head(tag, remote.WithAuth(&login))).Digest); pushed != want {
		t.Errorf("it printed %s, want %s", pushed, want)
	}
}

func TestWorkflowIsValid(t *testing.T) {
	dir := t.TempDir()
	install(t, dir, programs.Actionlint)
	shell(t, dir, nil, fmt.Sprintf("actionlint '%s/.github/workflows/release.yaml'", rig.Must(programs.Root())))
}

func TestRefusals(t *testing.T) {
	open := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(open.Close)
	locked := privateRegistry(t, "wrong")
	for args, want := range map[string]string{
		"-push image":                               "must name a registry",
		"-image=team/certlet image":                 "must name a registry",
		"-push -image=" + locked + "/certlet image": "log in",
		"-version=1.2.3 release":                    "v1.2.3",
		"-version=v1.2 release":                     "v1.2.3",
		"-version=v1.2.3+build image":               "v1.2.3",
		"-platforms=darwin/arm64 image":             "with linux for OS",
		"-platforms=linux release":                  "OS/ARCH",
		"everything":                                "usage",

		"-image=registry.example.com/certlet:latest release":                  "tagged with its version",
		"-image=registry.example.com/certlet -platforms=darwin/arm64 release": "the image needs a platform",
		"-push -image=" + open.Listener.Addr().String() + "/certlet release":  "must be signed",
	} {
		if _, err := release(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}

func TestVersionComesFromGit(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	for _, step := range []struct{ script, want string }{
		{"git init", "v0.0.0-dev"},
		{"touch a; git add a; git -c user.name=test -c user.email=test@example.com commit -m a", "v0.0.0-g"},
		{"git tag v2.0.0", "v2.0.0"},
		{"echo >a", "v2.0.0-dirty"},
	} {
		shell(t, dir, nil, step.script)
		j := job{root: dir}
		if err := j.settleVersion(t.Context()); err != nil || !strings.HasPrefix(j.version, step.want) {
			t.Errorf("after %s: got %q, %v; want %s", step.script, j.version, err, step.want)
		}
	}
}
