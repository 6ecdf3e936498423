package node

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/test/programs"
)

// Kill ends a container as a crash does, with no chance to finish anything.
func (n *Node) Kill(ctx context.Context, container corev1.ContainerStatus) error {
	cmd, err := ctr(ctx, "tasks", "kill", "--signal=SIGKILL", strings.TrimPrefix(container.ContainerID, "containerd://"))
	if err != nil {
		return err
	}
	return programs.Run(cmd)
}
