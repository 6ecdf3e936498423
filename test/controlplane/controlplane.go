// Package controlplane runs a real Kubernetes control plane on 127.0.0.1: etcd,
// kube-apiserver and kube-controller-manager. There is no kubelet, so no pod runs;
// package node adds one.
package controlplane

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/test/programs"
)

// ControlPlane is a running control plane. It is safe for concurrent use.
type ControlPlane struct {
	// Dir holds its keys, its data and a log for each program.
	Dir string
	// Admin is in system:masters, speaks protobuf and is not rate limited.
	Admin *rest.Config
	// Client acts as Admin.
	Client kubernetes.Interface
	// ClientCA is trusted by the API server for client certificates. As in a
	// kubeadm cluster, it also signs the API server's certificate and approved
	// CertificateSigningRequests.
	ClientCA struct{ CertPEM, KeyPEM []byte }

	ca    *authority
	audit *auditLog
	// podFacing is where pods reach the API server, or nil if there are none.
	podFacing net.IP

	etcd, apiServer, controllerManager *component
}

// Start runs a control plane in dir, which should be new or empty, and returns
// once the built-in admin role is usable. ctx bounds only the start: the
// programs run until Stop.
func Start(ctx context.Context, dir string) (*ControlPlane, error) {
	return start(ctx, dir, nil)
}

// StartForPods is Start for a cluster with a node. The API server listens on
// every address and advertises this one, and all controllers run. It dials
// cluster IPs, so use it only in a network namespace with no route out.
func StartForPods(ctx context.Context, dir string, address net.IP) (*ControlPlane, error) {
	return start(ctx, dir, address)
}

func start(ctx context.Context, dir string, podFacing net.IP) (*ControlPlane, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	cp := &ControlPlane{Dir: dir, podFacing: podFacing}
	if err := cp.configure(); err != nil {
		return nil, fmt.Errorf("configuring the control plane: %w", err)
	}
	for _, c := range cp.components() {
		if err := c.start(ctx); err != nil {
			cp.Stop()
			return nil, err
		}
	}
	return cp, nil
}

// Stop ends the programs and leaves Dir for inspection. It kills them, since
// nothing will read their state again.
func (cp *ControlPlane) Stop() {
	for _, c := range slices.Backward(cp.components()) {
		c.kill()
	}
}

// RestartAPIServer ends every watch, and returns once the API server is ready
// again on the same port.
func (cp *ControlPlane) RestartAPIServer(ctx context.Context) error {
	return cp.apiServer.start(ctx)
}

// RestartEtcd keeps etcd's ports and data, and returns once the API server can
// reach it again.
func (cp *ControlPlane) RestartEtcd(ctx context.Context) error {
	if err := cp.etcd.start(ctx); err != nil {
		return err
	}
	return cp.apiServer.await(ctx)
}

// PIDs are those of its processes.
func (cp *ControlPlane) PIDs() (pids []int) {
	for _, c := range cp.components() {
		c.mu.Lock()
		pids = append(pids, c.process.PID())
		c.mu.Unlock()
	}
	return pids
}

// components are in the order they must start.
func (cp *ControlPlane) components() []*component {
	return []*component{cp.etcd, cp.apiServer, cp.controllerManager}
}

// configure picks the ports and writes every file that the programs read.
func (cp *ControlPlane) configure() (err error) {
	var etcdPort, peerPort, apiPort int
	for _, port := range []*int{&etcdPort, &peerPort, &apiPort} {
		if *port, err = programs.FreePort(); err != nil {
			return err
		}
	}

	if cp.ca, err = newAuthority("kubernetes"); err != nil {
		return err
	}
	cp.ClientCA.CertPEM, cp.ClientCA.KeyPEM = cp.ca.certPEM, cp.ca.keyPEM
	if err := cp.ca.write(cp.path("ca")); err != nil {
		return err
	}

	cp.Admin, err = cp.withCertificate(&rest.Config{
		Host:            fmt.Sprintf("https://127.0.0.1:%d", apiPort),
		TLSClientConfig: rest.TLSClientConfig{CAData: cp.ca.certPEM},
		QPS:             -1,
		ContentConfig: rest.ContentConfig{
			ContentType:        runtime.ContentTypeProtobuf,
			AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		},
	}, "admin", mastersGroup)
	if err != nil {
		return err
	}
	if cp.Client, err = kubernetes.NewForConfig(cp.Admin); err != nil {
		return err
	}

	cp.audit = &auditLog{path: cp.path("audit.log"), started: map[string]int{}}
	etcdURL := fmt.Sprintf("http://127.0.0.1:%d", etcdPort)
	cp.etcd = cp.newEtcd(etcdURL, fmt.Sprintf("http://127.0.0.1:%d", peerPort))
	if cp.apiServer, err = cp.newAPIServer(apiPort, etcdURL); err != nil {
		return err
	}
	cp.controllerManager, err = cp.newControllerManager()
	return err
}

func (cp *ControlPlane) path(name string) string { return filepath.Join(cp.Dir, name) }
