package node

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"

	"github.com/certlet/certlet/test/programs"
)

// ErrUnsupported means that this machine, or this user, cannot make the namespaces that a node needs.
var ErrUnsupported = errors.New("cannot make Linux namespaces for a node, which takes root")

//go:embed isolate.sh
var isolateScript string

// bridgeEnv is set in a process that Isolate started.
const bridgeEnv = "NODE_BRIDGE"

// Prepare checks that a node can run here, and fetches its programs, since there is no network after Isolate.
func Prepare(ctx context.Context) error {
	if err := programs.Run(unshare(ctx, "true")); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	for _, p := range []programs.Program{
		programs.IP, programs.IPTables, programs.NFT, programs.Containerd, programs.Runc, programs.CNIHostLocal, programs.CoreDNS,
		programs.Etcd, programs.KubeAPIServer, programs.KubeControllerManager, programs.KubeScheduler, programs.Kubelet, programs.KubeProxy,
	} {
		if _, err := p.Path(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Isolate runs a command in new mount, network, PID, UTS and IPC namespaces, where it may call Start.
// They have no route out, and every process and mount in them ends with the command.
func Isolate(ctx context.Context, env []string, command ...string) error {
	cmd := unshare(ctx, append([]string{"bash", "-c", isolateScript, "isolate"}, command...)...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{
		"NODE_NAME=" + Name, "NODE_ADDRESS=" + Address, bridgeEnv + "=" + bridge, "PATH=" + os.Getenv("PATH") + ":/usr/sbin",
	})
	return programs.RunAttached(cmd)
}

func unshare(ctx context.Context, command ...string) *exec.Cmd {
	flags := []string{"--mount", "--net", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"}
	return exec.CommandContext(ctx, "unshare", append(flags, command...)...)
}

// checkIsolated fails if a packet could leave this network namespace.
func checkIsolated() error {
	if os.Getenv(bridgeEnv) == "" {
		return errors.New("a node starts only in a process that Isolate runs")
	}
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 && link.Name != bridge {
			return fmt.Errorf("the interface %s may lead out of the node's network namespace", link.Name)
		}
	}
	return nil
}
