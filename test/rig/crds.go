package rig

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/certlet/certlet/test/programs"
)

// CRDs are files of another project's Go module.
type CRDs struct {
	module string
	files  []string
	once   sync.Once
}

// The real CRDs that certlet is tested against.
var (
	GatewayAPI = &CRDs{module: "sigs.k8s.io/gateway-api@v1.6.3", files: []string{
		"config/crd/standard/gateway.networking.k8s.io_gateways.yaml", "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml",
		"config/crd/standard/gateway.networking.k8s.io_listenersets.yaml",
	}}
	CertManager = &CRDs{module: "github.com/cert-manager/cert-manager@v1.21.3", files: []string{
		"deploy/crds/cert-manager.io_certificates.yaml", "deploy/crds/cert-manager.io_issuers.yaml",
	}}
	PrometheusOperator = &CRDs{module: "github.com/prometheus-operator/prometheus-operator@v0.85.0", files: []string{
		"example/prometheus-operator-crd/monitoring.coreos.com_podmonitors.yaml",
		"example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml",
	}}
	// AllOfCertManager is what its own controller needs.
	AllOfCertManager = &CRDs{module: CertManager.module, files: []string{"deploy/crds"}}
)

// Files downloads the module, and returns the paths.
func (c *CRDs) Files() (paths []string) {
	var module struct{ Dir string }
	download := exec.Command("go", "mod", "download", "-json", c.module)
	// Outside any module, so that no go.sum is changed.
	download.Dir = os.TempDir()
	if err := json.Unmarshal(Must(download.Output()), &module); err != nil {
		panic(err)
	}
	for _, file := range c.files {
		paths = append(paths, filepath.Join(module.Dir, file))
	}
	return paths
}

// Install applies them to the cluster, once.
func (c *CRDs) Install(t *Team) {
	c.once.Do(func() {
		files := "--filename=" + strings.Join(c.Files(), ",")
		t.Kubectl("apply", "--server-side", files, t.AsClusterAdmin())
		// kubectl wait fails on a CRD that has no conditions yet.
		t.Eventually(func() error {
			_, err := t.Try("", Program(t.TB, programs.Kubectl), "wait", "--for=condition=Established", files, t.AsClusterAdmin())
			return err
		})
	})
}
