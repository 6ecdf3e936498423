package node

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/wait"
)

// keepLogs links each container's log under a second name, since the kubelet deletes the first with the pod.
func (n *Node) keepLogs(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { n.linkLogs() }, pollInterval)
}

func (n *Node) linkLogs() {
	// The kubelet writes pods/<namespace>_<pod>_<uid>/<container>/<restarts>.log.
	logs, _ := filepath.Glob(n.path("pods", "*", "*", "*.log"))
	for _, log := range logs {
		name := strings.ReplaceAll(strings.TrimPrefix(log, n.path("pods")+"/"), "/", "_")
		_ = os.Link(log, n.path(name)) // Most are linked already.
	}
}

// Logs returns what was written by the pods of a namespace whose names begin with prefix, even by those that are gone.
func (n *Node) Logs(namespace, prefix string) (string, error) {
	n.linkLogs()
	logs, err := filepath.Glob(n.path(namespace + "_" + prefix + "*.log"))
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for _, log := range logs {
		text, err := os.ReadFile(log)
		if err != nil {
			return "", err
		}
		for line := range strings.Lines(string(text)) {
			// A line is <time> <stream> <F or P> <text>. The last may be half written.
			if fields := strings.SplitN(line, " ", 4); len(fields) == 4 && strings.HasSuffix(line, "\n") {
				all.WriteString(fields[3])
			}
		}
	}
	return all.String(), nil
}
