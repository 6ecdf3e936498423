package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/test/programs"
)

const (
	// patience is far more than anything takes, so that a busy machine fails no test.
	patience     = 90 * time.Second
	pollInterval = 50 * time.Millisecond
)

var teams atomic.Int64

// Team holds the admin role in one namespace, and nothing else.
type Team struct {
	testing.TB
	Namespace string
	Config    *rest.Config
	Client    kubernetes.Interface
	// Dir is where its commands run.
	Dir string
	// Binary is the certlet that it runs. The default is Released.
	Binary Binary
	// Env is added to the environment of its commands and daemons.
	Env []string
	// CertletEnv is added for certlet alone, and not for kubectl or the other programs.
	CertletEnv []string
	// Refusals lets the API server answer certlet with 403.
	Refusals bool

	mu       sync.Mutex
	replicas []*Replica
	secrets  []string
	public   strings.Builder
	ahead    time.Duration
}

// New returns a team with a new namespace. When the test ends, it checks what
// must hold of every run of certlet.
func New(t testing.TB) *Team {
	t.Helper()
	return Named(t, fmt.Sprintf("team-%d", teams.Add(1)))
}

// Named is New for a namespace whose name the test chooses.
func Named(t testing.TB, namespace string) *Team {
	t.Helper()
	team := &Team{TB: t, Namespace: namespace, Dir: t.TempDir(), Binary: Released}
	team.Config = Must(Cluster.Team(t.Context(), team.Namespace))
	team.Client = kubernetes.NewForConfigOrDie(team.Config)
	team.Env = []string{"KUBECONFIG=" + team.Kubeconfig("team", team.Config), "KUBECACHEDIR=" + filepath.Join(Cluster.Dir, "cache")}
	t.Cleanup(team.finish)
	return team
}

// Parallel is New for a test that runs beside others.
func Parallel(t *testing.T) *Team {
	t.Parallel()
	return New(t)
}

// Check ends the test if err is not nil.
func (t *Team) Check(err error) {
	t.Helper()
	Check(t.TB, err)
}

// Kubeconfig saves config under a name, and returns the path.
func (t *Team) Kubeconfig(name string, config *rest.Config) string {
	path := filepath.Join(t.Dir, name+".kubeconfig")
	t.Check(Cluster.WriteKubeconfig(config, t.Namespace, path))
	return path
}

// AsClusterAdmin is the flag with which kubectl may do anything.
func (t *Team) AsClusterAdmin() string { return "--kubeconfig=" + t.Kubeconfig("root", Cluster.Admin) }

// File saves content in Dir, and returns the path.
func (t *Team) File(name string, content []byte) string {
	path := filepath.Join(t.Dir, name)
	t.Check(os.MkdirAll(filepath.Dir(path), 0o700))
	t.Check(os.WriteFile(path, content, 0o600))
	return path
}

// Try runs a program and returns its output, with what it wrote to stderr in the error.
func (t *Team) Try(stdin, path string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = t.Dir, append(os.Environ(), t.Env...)
	if len(t.CertletEnv) > 0 && path == Must(t.Binary()) {
		cmd.Env = append(cmd.Env, t.CertletEnv...)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(path), strings.Join(args, " "), err, &stderr)
	}
	return stdout.String(), nil
}

func (t *Team) succeed(stdin, path string, args ...string) string {
	t.Helper()
	out, err := t.Try(stdin, path, args...)
	if err != nil {
		t.Fatalf("%v%s", err, out)
	}
	return out
}

// Exec runs a program that must succeed.
func (t *Team) Exec(p programs.Program, args ...string) string {
	t.Helper()
	return t.succeed("", Program(t.TB, p), args...)
}

// Kubectl runs a kubectl command that must succeed.
func (t *Team) Kubectl(args ...string) string {
	t.Helper()
	return t.Exec(programs.Kubectl, args...)
}

// Apply pipes manifests to kubectl apply.
func (t *Team) Apply(manifests string, args ...string) {
	t.Helper()
	// An older kubectl takes a stream that begins with a brace for JSON.
	t.succeed("---\n"+manifests, Program(t.TB, programs.Kubectl), append([]string{"apply", "--validate=false", "-f", "-"}, args...)...)
}

// Certlet runs a subcommand that must succeed.
func (t *Team) Certlet(args ...string) string {
	t.Helper()
	return t.succeed("", Must(t.Binary()), args...)
}

// Fails runs a certlet command that must fail, and returns all that it printed.
func (t *Team) Fails(args ...string) string {
	t.Helper()
	out, err := t.Try("", Must(t.Binary()), args...)
	if err == nil {
		t.Fatalf("certlet %s succeeded:\n%s", strings.Join(args, " "), out)
	}
	_, stderr, _ := strings.Cut(err.Error(), "\n")
	return out + stderr
}

// Shell runs a script that must succeed, with certlet and kubectl on its PATH.
func (t *Team) Shell(script string) string {
	t.Helper()
	path := filepath.Dir(Must(t.Binary())) + ":" + filepath.Dir(Program(t.TB, programs.Kubectl))
	return t.succeed("", "bash", "-euo", "pipefail", "-c", "PATH=$1:$PATH\n"+script, "script", path)
}

// Eventually waits until check returns nil.
func (t *Team) Eventually(check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// Contains fails the test unless text holds every one of parts.
func (t *Team) Contains(text string, parts ...string) {
	t.Helper()
	if err := Holds(text, parts...); err != nil {
		t.Error(err)
	}
}

// Holds returns an error unless text holds every one of parts.
func Holds(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("found no %q in:\n%s", part, text)
		}
	}
	return nil
}
