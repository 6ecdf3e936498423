// Package node runs a cluster of one node that runs pods: a control plane,
// kube-scheduler, containerd, a kubelet, kube-proxy and CoreDNS. They live in
// Linux namespaces of their own, with no route out.
//
// A program calls Prepare, then has Isolate run it again, and there calls Start.
package node

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/programs"
)

const (
	// Name is the Node's.
	Name = "node"
	// Address is the node's. Pods reach there whatever a test serves.
	Address = "10.200.0.1"
	// Subnet holds Address and every pod.
	Subnet = "10.200.0.0/24"
	// DNS is where CoreDNS listens.
	DNS = Address + ":53"
	// ClusterDomain is not cluster.local, so that nothing works by assuming it.
	ClusterDomain = "corp.internal"
	// Zone stands for public DNS. Every name in it has Address.
	Zone = "example.test"

	bridge = "cni0"

	pollInterval = 100 * time.Millisecond
	// readyTimeout allows for a busy machine; a start takes a few seconds.
	readyTimeout = 2 * time.Minute
)

// Node is a running cluster. It has no Stop, since its programs end with the namespaces.
type Node struct {
	*controlplane.ControlPlane
	// Dir holds the configuration, a log for each program, and the pods' logs.
	Dir string
}

// Start returns once the node can run pods of these images. The first is also
// the sandbox of each pod, so by default it must do nothing until it is stopped.
// The node keeps pods' logs until ctx ends.
func Start(ctx context.Context, dir string, sandbox Image, images ...Image) (*Node, error) {
	if err := checkIsolated(); err != nil {
		return nil, err
	}
	cp, err := controlplane.StartForPods(ctx, filepath.Join(dir, "control-plane"), net.ParseIP(Address))
	if err != nil {
		return nil, err
	}
	n := &Node{ControlPlane: cp, Dir: dir}
	if err := n.configure(ctx, sandbox.Name); err != nil {
		return nil, fmt.Errorf("configuring the node: %w", err)
	}
	if err := n.run(ctx, programs.Containerd, containerdReady, "--config="+n.path("containerd.toml")); err != nil {
		return nil, err
	}
	for _, image := range append(images, sandbox) {
		if err := load(ctx, image); err != nil {
			return nil, fmt.Errorf("loading %s: %w", image.Name, err)
		}
	}
	for _, c := range []struct {
		program programs.Program
		ready   func(context.Context) error
		args    []string
	}{
		{programs.KubeScheduler, listening("127.0.0.1:10259"), []string{
			"--kubeconfig=" + n.kubeconfig(programs.KubeScheduler), "--leader-elect=false",
		}},
		{programs.Kubelet, n.schedulable, []string{
			"--kubeconfig=" + n.kubeconfig(programs.Kubelet), "--config=" + n.path("kubelet.yaml"), "--node-ip=" + Address,
		}},
		{programs.KubeProxy, n.apiServiceReachable, []string{
			"--kubeconfig=" + n.kubeconfig(programs.KubeProxy), "--proxy-mode=nftables", "--masquerade-all",
			// In 1.30 it is off by default.
			"--feature-gates=NFTablesProxyMode=true",
			// Zero leaves the machine's settings alone.
			"--oom-score-adj=0", "--conntrack-max-per-core=0",
			"--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
		}},
		{programs.CoreDNS, apiServiceResolves, []string{"-conf=" + n.path("Corefile")}},
	} {
		if err := n.run(ctx, c.program, c.ready, c.args...); err != nil {
			return nil, err
		}
	}
	go n.keepLogs(ctx)
	return n, nil
}

// run starts a program, and waits until ready returns nil.
func (n *Node) run(ctx context.Context, p programs.Program, ready func(context.Context) error, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	path, err := p.Path(ctx)
	if err != nil {
		return err
	}
	cmd, log := exec.Command(path, args...), n.path(string(p)+".log")
	// containerd looks for its shim on the PATH.
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(path)+":"+os.Getenv("PATH"))
	process, err := programs.Start(cmd, log)
	if err != nil {
		return err
	}
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-process.Done():
			return fmt.Errorf("%s exited (%w); see %s", p, process.Wait(), log)
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (%w); see %s", p, err, log)
		case <-time.After(pollInterval):
		}
	}
}

func listening(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// schedulable relies on the taint that a Node has until it is ready.
func (n *Node) schedulable(ctx context.Context) error {
	node, err := n.Client.CoreV1().Nodes().Get(ctx, Name, metav1.GetOptions{})
	if err == nil && len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the Node has the taints %v", node.Spec.Taints)
	}
	return err
}

func (n *Node) apiServiceReachable(ctx context.Context) error {
	service, err := n.Client.CoreV1().Services(corev1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return err
	}
	return listening(net.JoinHostPort(service.Spec.ClusterIP, "443"))(ctx)
}

func apiServiceResolves(ctx context.Context) error {
	_, err := Resolver.LookupHost(ctx, "kubernetes.default.svc."+ClusterDomain+".")
	return err
}

// Resolver looks names up as a pod does, but without its search path.
var Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, DNS)
}}

func (n *Node) path(elem ...string) string { return filepath.Join(n.Dir, filepath.Join(elem...)) }
