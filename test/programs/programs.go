// Package programs finds, fetches, builds and runs the real programs that
// certlet is tested against.
package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Program is the name of an executable.
type Program string

// The programs that Path knows how to get.
const (
	KubeAPIServer         Program = "kube-apiserver"
	KubeControllerManager Program = "kube-controller-manager"
	Kubectl               Program = "kubectl"
	Etcd                  Program = "etcd"
	Pebble                Program = "pebble"
	StepCA                Program = "step-ca"
	ExternalDNS           Program = "external-dns"
	Vault                 Program = "vault"
	Traefik               Program = "traefik"
	Moto                  Program = "moto_server"
	Helm                  Program = "helm"
	Helm3                 Program = "helm3"
	Kustomize             Program = "kustomize"
	Promtool              Program = "promtool"
	GolangciLint          Program = "golangci-lint"
	Named                 Program = "named"
	OpenSSL               Program = "openssl"
	Keytool               Program = "keytool"
	Java                  Program = "java"
	OpenTofu              Program = "tofu"
	KubernetesProvider    Program = "terraform-provider-kubernetes"
)

// The servers that check CRLs, and their tools.
const (
	Nginx    Program = "nginx"
	Postgres Program = "postgres"
	InitDB   Program = "initdb"
	PSQL     Program = "psql"
)

// Redis has redis-cli in the same folder.
const Redis Program = "redis-server"

// The programs that make a release, and check its workflow.
const (
	GoReleaser Program = "goreleaser"
	Syft       Program = "syft"
	Cosign     Program = "cosign"
	Actionlint Program = "actionlint"
)

// The programs of a node that runs pods.
const (
	KubeScheduler Program = "kube-scheduler"
	Kubelet       Program = "kubelet"
	KubeProxy     Program = "kube-proxy"
	CoreDNS       Program = "coredns"
	// Containerd has ctr and its shim in the same folder.
	Containerd Program = "containerd"
	Runc       Program = "runc"
	// CNIHostLocal has the other CNI plug-ins in the same folder.
	CNIHostLocal Program = "host-local"
	IP           Program = "ip"
	IPTables     Program = "iptables"
	NFT          Program = "nft"
)

const (
	// binEnv names a folder whose programs win over every other source.
	binEnv = "CERTLET_TEST_BIN"
	// kubernetesEnv overrides defaultKubernetes.
	kubernetesEnv     = "CERTLET_TEST_KUBERNETES"
	defaultKubernetes = "1.34.3"
	// newestKubernetes is not on conda-forge. Its control plane is built from source, which takes about ten minutes.
	newestKubernetes = "1.37.2"
)

// KubernetesProviderVersion is that of KubernetesProvider.
const KubernetesProviderVersion = "3.1.0"

// ErrNotInstalled means that a program is neither here nor could be fetched.
var ErrNotInstalled = errors.New("not installed")

// A source returns the path of p, fetching it if need be.
type source func(ctx context.Context, p Program) (string, error)

// Kubernetes returns the version that the tests run against.
func Kubernetes() string {
	return strings.TrimPrefix(cmp.Or(os.Getenv(kubernetesEnv), defaultKubernetes), "v")
}

// origin says where p comes from, and what to install when that fails.
func (p Program) origin() (from source, install string) {
	kubernetes := Kubernetes()
	if kubernetes == newestKubernetes {
		if p == KubeAPIServer || p == KubeControllerManager {
			stamp := "-ldflags=-s -w -X k8s.io/component-base/version.gitVersion=v" + kubernetes
			return goTool("kubernetes", "k8s.io/kubernetes/cmd/"+string(p), stamp), "Go"
		}
		kubernetes = defaultKubernetes
	}
	release := kubernetesRelease(releaseSite, kubernetes)

	switch p {
	case KubeAPIServer, KubeControllerManager, KubeScheduler, Kubelet, KubeProxy:
		return condaForge("kubernetes-server", kubernetes, release), "micromamba or Kubernetes " + kubernetes
	case Kubectl:
		return condaForge("kubernetes-client", kubernetes, release), "micromamba or kubectl " + kubernetes
	case Etcd:
		return goTool(".", "go.etcd.io/etcd/server/v3"), "Go"
	case Pebble:
		return goTool(".", "github.com/letsencrypt/pebble/v2/cmd/pebble"), "Go"
	case StepCA:
		return goTool("step-ca", "github.com/smallstep/certificates/cmd/step-ca"), "Go"
	case ExternalDNS:
		return goTool("external-dns", "github.com/certlet/certlet/test/tools/external-dns"), "Go"
	case Vault:
		return condaForge("vault", "2.0.1", system), "micromamba or Vault"
	case Traefik:
		return condaForge("traefik", "3.7.1", system), "micromamba or Traefik 3"
	case Moto:
		return condaForge("moto", "5.1.22", system), "micromamba or moto"
	case Helm:
		return condaForge("kubernetes-helm", "4.2.0", system), "micromamba or Helm 4"
	case Helm3:
		return condaForgeFile("kubernetes-helm", "3.19.0", "bin/helm", system), "micromamba, or Helm 3 as helm3"
	case Kustomize:
		return condaForge("kustomize", "5.8.1", system), "micromamba or kustomize 5"
	case Promtool:
		// conda-forge's prometheus 2.34 comes without it.
		return system, "Prometheus (Debian: prometheus)"
	case GolangciLint:
		return condaForge("golangci-lint", "2.12.2", system), "micromamba or golangci-lint 2"
	case GoReleaser:
		return condaForge("goreleaser", "2.11.2", system), "micromamba or GoReleaser 2"
	case Syft:
		return condaForge("syft", "1.44.0", system), "micromamba or Syft"
	case Cosign:
		return condaForge("cosign", "3.0.4", system), "micromamba or cosign 3"
	case Actionlint:
		return condaForge("actionlint", "1.7.12", system), "micromamba or actionlint"
	case Named:
		return system, "BIND 9 (Debian: bind9)"
	case OpenSSL:
		return system, "OpenSSL (Debian: openssl)"
	case Nginx:
		return system, "nginx (Debian: nginx-light)"
	case Postgres, InitDB, PSQL:
		return postgres, "PostgreSQL (Debian: postgresql)"
	case Keytool, Java:
		return system, "a JDK (Debian: default-jdk-headless)"
	case Redis:
		return condaForge("redis-server", "8.8.0", system), "micromamba or Redis with TLS"
	case OpenTofu:
		return condaForge("opentofu", "1.11.5", system), "micromamba or OpenTofu"
	case KubernetesProvider:
		const version, platform = KubernetesProviderVersion, runtime.GOOS + "_" + runtime.GOARCH
		file := filepath.Join("plugins/registry.terraform.io/hashicorp/kubernetes", version, platform, string(p)+"_v"+version)
		return condaForgeFile(string(p), version, file, system), "micromamba or Terraform's Kubernetes provider " + version
	case CoreDNS:
		return condaForge("coredns", "1.8.4", system), "micromamba or CoreDNS"
	case Containerd:
		return debian("containerd", "usr/bin"), "Debian's package lists (apt-get update)"
	case Runc:
		return debian("runc", "usr/sbin"), "Debian's package lists (apt-get update)"
	case CNIHostLocal:
		return debian("containernetworking-plugins", "usr/lib/cni"), "Debian's package lists (apt-get update)"
	case IP:
		return system, "iproute2"
	case IPTables:
		return system, "iptables"
	case NFT:
		return system, "nftables"
	}
	return nil, ""
}

// Path returns the absolute path of p. It prefers the folder named in
// $CERTLET_TEST_BIN. Otherwise the first call on a machine may take minutes to
// download or build p, and says so on stderr.
func (p Program) Path(ctx context.Context) (string, error) {
	from, install := p.origin()
	if from == nil {
		return "", fmt.Errorf("unknown program %q", p)
	}
	if dir := os.Getenv(binEnv); dir != "" {
		path, err := filepath.Abs(filepath.Join(dir, string(p)))
		if err != nil {
			return "", err
		}
		if exists(path) {
			return path, nil
		}
	}

	path, err := from(ctx, p)
	switch {
	case err == nil:
		return path, nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("fetching %s: %w", p, ctx.Err())
	default:
		return "", fmt.Errorf("%s is %w; install %s, or put it in the folder named in $%s: %w", p, ErrNotInstalled, install, binEnv, err)
	}
}

// system also looks in /usr/sbin, which Debian leaves out of a user's PATH.
func system(_ context.Context, p Program) (string, error) {
	path, err := exec.LookPath(string(p))
	if err == nil {
		return path, nil
	}
	if path := filepath.Join("/usr/sbin", string(p)); exists(path) {
		return path, nil
	}
	return "", err
}
