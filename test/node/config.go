package node

import (
	"bytes"
	"context"
	"embed"
	"os"
	"path/filepath"
	"text/template"

	"github.com/certlet/certlet/test/programs"
)

//go:embed config
var configFiles embed.FS

// settings fill in the templates in config/.
type settings struct {
	Dir, Runc, CNI, SandboxImage                 string
	Bridge, Address, Subnet, ClusterDomain, Zone string
}

// configure writes every file that the node's programs read.
func (n *Node) configure(ctx context.Context, sandboxImage string) error {
	runc, err := programs.Runc.Path(ctx)
	if err != nil {
		return err
	}
	plugin, err := programs.CNIHostLocal.Path(ctx)
	if err != nil {
		return err
	}
	values := settings{
		Dir: n.Dir, Runc: runc, CNI: filepath.Dir(plugin), SandboxImage: sandboxImage,
		Bridge: bridge, Address: Address, Subnet: Subnet, ClusterDomain: ClusterDomain, Zone: Zone,
	}
	for _, file := range template.Must(template.ParseFS(configFiles, "config/*")).Templates() {
		var text bytes.Buffer
		if err := file.Execute(&text, values); err != nil {
			return err
		}
		// One of them is a script.
		if err := os.WriteFile(n.path(file.Name()), text.Bytes(), 0o700); err != nil {
			return err
		}
	}
	if err := n.writeKubeconfigs(); err != nil {
		return err
	}
	return os.WriteFile(n.path("ca.crt"), n.ClientCA.CertPEM, 0o600)
}

func (n *Node) writeKubeconfigs() error {
	for program, user := range map[programs.Program]struct{ name, group string }{
		programs.Kubelet:       {"system:node:" + Name, "system:nodes"},
		programs.KubeScheduler: {"system:kube-scheduler", "system:masters"},
		programs.KubeProxy:     {"system:kube-proxy", "system:masters"},
		programs.CoreDNS:       {"coredns", "system:masters"},
	} {
		config, err := n.User(user.name, user.group)
		if err != nil {
			return err
		}
		if err := n.WriteKubeconfig(config, "", n.kubeconfig(program)); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) kubeconfig(p programs.Program) string { return n.path(string(p) + ".kubeconfig") }
