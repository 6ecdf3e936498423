package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/programs"
)

// terminal is that of a user who holds only the admin role in the namespace.
type terminal struct {
	cluster                   *controlplane.ControlPlane
	certlet, kubeconfig, path string
	namespace                 string
	// signer is the address of its certlet's signing listener.
	signer        string
	challengePort int
	env           []string
	stops         []func()
}

func newUser(ctx context.Context, cluster *controlplane.ControlPlane) (*terminal, error) {
	heading("Building certlet")
	certlet, err := programs.Build(ctx, "cmd/certlet", "-ldflags=-s -w")
	if err != nil {
		return nil, err
	}
	kubectl, err := programs.Kubectl.Path(ctx)
	if err != nil {
		return nil, err
	}
	return (&terminal{cluster: cluster, certlet: certlet, path: filepath.Dir(certlet) + ":" + filepath.Dir(kubectl)}).forTeam(ctx, namespace)
}

// forTeam returns a terminal with the same programs, for the admin of a new namespace.
func (t *terminal) forTeam(ctx context.Context, namespace string) (*terminal, error) {
	config, err := t.cluster.Team(ctx, namespace)
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(t.cluster.Dir, namespace+".kubeconfig")
	return &terminal{cluster: t.cluster, certlet: t.certlet, path: t.path, namespace: namespace, kubeconfig: kubeconfig},
		t.cluster.WriteKubeconfig(config, namespace, kubeconfig)
}

// daemon returns the command that runs the namespace's certlet with its ServiceAccount's token.
func (t *terminal) daemon(ctx context.Context, flags ...string) (*exec.Cmd, error) {
	config, err := t.cluster.ServiceAccount(ctx, t.namespace, "certlet")
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(t.cluster.Dir, t.namespace+"-certlet.kubeconfig")
	return exec.Command(t.certlet, append(flags, "--namespace="+t.namespace, "--kubeconfig="+kubeconfig, "--http-address=127.0.0.1:0")...),
		t.cluster.WriteKubeconfig(config, t.namespace, kubeconfig)
}

// enter shows and runs each command line.
func (t *terminal) enter(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		fmt.Println("$", line)
		cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", line)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+t.kubeconfig, "KUBECACHEDIR="+t.cluster.Dir, "PATH="+t.path+":"+os.Getenv("PATH"))
		cmd.Env = append(cmd.Env, t.env...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = t.cluster.Dir, os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil
}

func (t *terminal) start(cmd *exec.Cmd) error {
	process, err := programs.Start(cmd, filepath.Join(t.cluster.Dir, t.namespace+"-"+filepath.Base(cmd.Path)+".log"))
	if err == nil {
		t.atExit(process.Stop)
	}
	return err
}

func (t *terminal) stopAll() {
	for _, stop := range t.stops {
		stop()
	}
}

func (t *terminal) atExit(stop func()) { t.stops = append(t.stops, stop) }
