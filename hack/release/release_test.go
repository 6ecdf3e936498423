package main

import (
	"bytes"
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

// release runs the command for this machine alone, from the ordinary build cache.
func release(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), append([]string{"-quick", "-version=" + testVersion, "-platforms=" + host.String(), "-dist=" + t.TempDir()},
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

func TestPushedImageRuns(t *testing.T) {
	repository := privateRegistry(t, login.Password) + "/team/certlet"
	pushed, err := release(t, "-image="+repository, "-push", "image")
	rig.Check(t, err)

	tag := rig.Must(name.NewTag(repository + ":" + testVersion))
	index := rig.Must(remote.Index(tag, remote.WithAuth(&login)))
	rig.Check(t, validate.Index(index))
	if want := fmt.Sprintf("%s@%s", tag, rig.Must(index.Digest())); pushed != want {
		t.Errorf("it printed %s, want %s", pushed, want)
	}
	image := rig.Must(remote.Image(tag, remote.WithAuth(&login), remote.WithPlatform(host)))
	config := rig.Must(image.ConfigFile()).Config
	if config.User != "65532:65532" {
		t.Errorf("the image runs as %q", config.User)
	}

	root := t.TempDir()
	shell(t, root, mutate.Extract(image), "tar -xpf -")
	rig.Check(t, rig.Holds(shell(t, root, nil, "."+config.Entrypoint[0]+" --version"), testVersion))
	rig.Check(t, rig.Holds(shell(t, root, nil, "./certlet-agent --help"), "-token-file"))
	if private := shell(t, root, nil, "find ./* ! -perm -o=r; find certlet* ! -perm -o=x"); private != "" {
		t.Errorf("the image's user cannot use:\n%s", private)
	}
	roots := rig.Must(os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")))
	if count := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); count < 50 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("the image holds %d roots, or none that parses", count)
	}

	// A second build of the same source is the same image.
	dir, err := release(t, "image")
	rig.Check(t, err)
	saved := rig.Must(rig.Must(layout.ImageIndexFromPath(dir)).ImageIndex(rig.Must(index.Digest())))
	rig.Check(t, validate.Index(saved))
}

func TestArchiveHoldsTheCommandAndThePlugIn(t *testing.T) {
	dist, bin := t.TempDir(), t.TempDir()
	_, err := release(t, "-dist="+dist, "archives")
	rig.Check(t, err)
	archive := fmt.Sprintf("certlet_%s_%s_%s.tar.gz", testVersion, host.OS, host.Architecture)
	rig.Check(t, rig.Holds(shell(t, dist, nil, "sha256sum -c SHA256SUMS"), archive+": OK"))

	shell(t, bin, bytes.NewReader(rig.Must(os.ReadFile(filepath.Join(dist, archive)))), "tar -xzf -")
	rig.Check(t, os.Symlink(rig.Program(t, programs.Kubectl), filepath.Join(bin, "kubectl")))
	t.Setenv("KUBECONFIG", os.DevNull)
	for script, want := range map[string]string{
		"certlet --version":              testVersion,
		"certlet-agent --help":           "-token-file",
		"cat LICENSE":                    "Apache License",
		"kubectl certlet rbac -n team":   "kind: RoleBinding",
		"kubectl __complete certlet man": "manifests",
	} {
		rig.Check(t, rig.Holds(shell(t, bin, nil, script), want))
	}
}

func TestRefusals(t *testing.T) {
	locked := privateRegistry(t, "wrong")
	for args, want := range map[string]string{
		"-push image":                               "must name a registry",
		"-image=team/certlet image":                 "must name a registry",
		"-push -image=" + locked + "/certlet image": "log in",
		"-version=1.2.3 archives":                   "v1.2.3",
		"-version=v1.2 archives":                    "v1.2.3",
		"-version=v1.2.3+build image":               "v1.2.3",
		"-platforms=darwin/arm64 image":             "with linux for OS",
		"-platforms=linux archives":                 "OS/ARCH",
		"everything":                                "usage",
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

func TestOnlyAStaticProgramPasses(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, strings.NewReader("package main\nfunc main() {}\n"), "cat >main.go; go build -o static main.go")
	rig.Check(t, checkStatic(filepath.Join(dir, "static")))
	if err := checkStatic(rig.Program(t, programs.OpenSSL)); err == nil || !strings.Contains(err.Error(), "dynamically") {
		t.Errorf("got %v for a program that needs a loader", err)
	}
}
