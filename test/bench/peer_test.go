package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// peer is cert-manager's controller in namespace mode, with no client-side rate limit and no webhook to wait for.
type peer struct {
	team    *rig.Team
	path    string
	client  dynamic.ResourceInterface
	process *programs.Process
}

// newPeer returns nil unless $CERT_MANAGER is the path of that controller.
func newPeer(b *testing.B) *peer {
	if os.Getenv("CERT_MANAGER") == "" {
		return nil
	}
	team := rig.New(b)
	rig.AllOfCertManager.Install(team)
	team.PutSecret("root", team.CA("root"))
	team.Apply("{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: root}, spec: {ca: {secretName: root}}}", team.AsClusterAdmin())
	team.Kubectl("create", "clusterrolebinding", team.Namespace, "--clusterrole=cluster-admin",
		"--user="+team.Namespace+"-peer", team.AsClusterAdmin())
	client := dynamic.NewForConfigOrDie(rig.Cluster.Admin).Resource(objects.Certificate.Resource()).Namespace(team.Namespace)
	return &peer{team: team, path: os.Getenv("CERT_MANAGER"), client: client}
}

func (p *peer) put(i int) error {
	obj := new(unstructured.Unstructured)
	text := "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: " + name(i) +
		"}, spec: {issuerRef: {name: root}, " + strings.ReplaceAll(spec(i, "ECDSA"), "\n", ", ") + "}}"
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		return err
	}
	_, err := p.client.Create(p.team.Context(), obj, metav1.CreateOptions{})
	return err
}

func (p *peer) start() {
	ns := p.team.Namespace
	cmd := exec.Command(p.path, "--kubeconfig="+p.team.Kubeconfig("peer", rig.Must(rig.Cluster.User(ns+"-peer"))),
		"--kube-api-qps=-1", "--kube-api-burst=-1",
		"--namespace="+ns, "--leader-election-namespace="+ns, "--cluster-resource-namespace="+ns,
		"--metrics-listen-address=127.0.0.1:0", "--internal-healthz-listen-address=127.0.0.1:0")
	p.process = rig.Must(programs.Start(cmd, filepath.Join(p.team.Dir, "peer.log")))
	p.team.Cleanup(p.process.Kill)
}

func (p *peer) startWithOne() {
	p.team.Check(p.put(0))
	until(p.team, "secrets", 1, issuedSecret, p.start)
}

// settle waits until it has stopped writing, and returns how many writes it has made.
func (p *peer) settle() (writes int) {
	isOther := func(r controlplane.Request) bool { return !r.IsWrite() || r.Resource == "leases" }
	for before := -1; writes != before; {
		time.Sleep(3 * time.Second)
		requests := rig.Must(rig.Cluster.AuditOf(p.team.Namespace + "-peer"))
		before, writes = writes, len(slices.DeleteFunc(requests, isOther))
	}
	return writes
}

// handOver shows with the real thing that certlet takes over its Secrets and reissues none.
func (p *peer) handOver(count int) {
	p.process.Kill()
	var certlet *rig.Replica
	until(p.team, "secrets", count, func(obj *metav1.PartialObjectMetadata) bool {
		return obj.Annotations["certlet.io/certificate-name"] != ""
	}, func() {
		certlet = p.team.InstallAsClusterAdmin("--cert-manager-compat").Start()
	})
	certlet.Settle()
	if issued := strings.Count(certlet.Log(), `reason="Issued"`); issued > 0 {
		p.team.Errorf("certlet reissued %d of cert-manager's certificates", issued)
	}
	certlet.Stop()
}
