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
	challengePort             int
	env                       []string
	stops                     []func()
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
	config, err := cluster.Team(ctx, namespace)
	if err != nil {
		return nil, err
	}
	t := &terminal{
		cluster: cluster, certlet: certlet,
		kubeconfig: filepath.Join(cluster.Dir, "team.kubeconfig"),
		path:       filepath.Dir(certlet) + ":" + filepath.Dir(kubectl),
	}
	return t, cluster.WriteKubeconfig(config, namespace, t.kubeconfig)
}

// enter shows and runs each command line.
func (t *terminal) enter(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		fmt.Println("$", line)
		cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", line)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+t.kubeconfig, "KUBECACHEDIR="+t.cluster.Dir, "PATH="+t.path+":"+os.Getenv("PATH"))
		cmd.Env = append(cmd.Env, t.env...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil
}

func (t *terminal) start(cmd *exec.Cmd) error {
	process, err := programs.Start(cmd, filepath.Join(t.cluster.Dir, filepath.Base(cmd.Path)+".log"))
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
