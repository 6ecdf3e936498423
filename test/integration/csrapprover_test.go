package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/certlet/certlet/test/rig"
)

// node acts with a kubelet's identity. Its addresses are only ever text in a request.
type node struct {
	team   *rig.Team
	name   string
	client kubernetes.Interface
}

func newNode(team *rig.Team, name string, addresses ...string) node {
	n := node{team, name, kubernetes.NewForConfigOrDie(rig.Must(rig.Cluster.User("system:node:"+name, "system:nodes")))}
	rig.Must(n.client.CoreV1().Nodes().Create(team.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
	n.report(addresses...)
	return n
}

func (n node) report(addresses ...string) {
	own := rig.Must(n.client.CoreV1().Nodes().Get(n.team.Context(), n.name, metav1.GetOptions{}))
	for _, address := range addresses {
		kind := corev1.NodeInternalDNS
		if net.ParseIP(address) != nil {
			kind = corev1.NodeInternalIP
		}
		own.Status.Addresses = append(own.Status.Addresses, corev1.NodeAddress{Type: kind, Address: address})
	}
	rig.Must(n.client.CoreV1().Nodes().UpdateStatus(n.team.Context(), own, metav1.UpdateOptions{}))
}

// ask makes a request for these names and addresses, and returns its name.
func (n node) ask(hosts string, edits ...func(*certificatesv1.CertificateSigningRequestSpec)) string {
	request := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:" + n.name, Organization: []string{"system:nodes"}}}
	for host := range strings.FieldsSeq(hosts) {
		if ip := net.ParseIP(host); ip != nil {
			request.IPAddresses = append(request.IPAddresses, ip)
		} else {
			request.DNSNames = append(request.DNSNames, host)
		}
	}
	der := rig.Must(x509.CreateCertificateRequest(rand.Reader, request, rig.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: certificatesv1.KubeletServingSignerName, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		}}
	for _, edit := range edits {
		edit(&csr.Spec)
	}
	return rig.Must(n.client.CertificatesV1().CertificateSigningRequests().Create(n.team.Context(), csr, metav1.CreateOptions{})).Name
}

func fetchRequest(team *rig.Team, name string) *certificatesv1.CertificateSigningRequest {
	return rig.Must(rig.Cluster.Client.CertificatesV1().CertificateSigningRequests().Get(team.Context(), name, metav1.GetOptions{}))
}

func awaitSigned(team *rig.Team, name string) {
	team.Helper()
	team.Eventually(func() error {
		if status := fetchRequest(team, name).Status; len(status.Certificate) == 0 {
			return fmt.Errorf("%s has not been signed: %v", name, status.Conditions)
		}
		return nil
	})
	team.AwaitEvent("Normal RequestApproved", name)
}

// Requests are cluster-wide, so each test's approver has a range of its own.
func useApprover(team *rig.Team) ([]string, func()) {
	return []string{"--csr-ip-ranges=203.0.113.0/24"}, func() {
		awaitSigned(team, newNode(team, "lone", "203.0.113.1").ask("203.0.113.1"))
		n := newNode(team, "n1.eu.svc.example.test", "n1", "n1.eu.svc.example.test", "n1.prod")
		awaitSigned(team, n.ask("n1 n1.eu.svc.example.test"))
		pending := n.ask("n1.prod")
		team.AwaitEvent("RequestPending", pending, "--csr-dns-pattern")
		team.Kubectl("delete", "csr", pending, team.AsClusterAdmin())
	}
}

// Not parallel, so that no other approver sees its requests while they matter.
func TestKubeletRequests(t *testing.T) {
	team := rig.New(t)
	team.Env = append(team.Env, "KUBERNETES_SERVICE_HOST=192.0.2.254")
	const ranges, pattern = "--csr-ip-ranges=192.0.2.0/24,2001:db8::/32", `--csr-dns-pattern={node}(\.example\.test)?`
	one := newNode(team, "one", "192.0.2.1", "2001:db8::1", "one", "one.example.test", "kubernetes.default.svc",
		"192.0.2.254", "198.51.100.1", "api.example.test")
	newNode(team, "two", "192.0.2.2")
	early := one.ask("192.0.2.1")
	instance := team.InstallAsClusterAdmin("--controllers=csrapprover", ranges, pattern)
	certlet := instance.Start()

	for _, name := range []string{early, one.ask("192.0.2.1 2001:DB8:0::1"), one.ask("ONE one.example.test"),
		one.ask("one 192.0.2.1", func(spec *certificatesv1.CertificateSigningRequestSpec) {
			spec.Usages = append(spec.Usages, certificatesv1.UsageKeyEncipherment)
		})} {
		awaitSigned(team, name)
	}
	ignored := one.ask("one", func(spec *certificatesv1.CertificateSigningRequestSpec) { spec.SignerName = "example.com/other" })
	late, stranger := one.ask("192.0.2.9"), node{team, "one", rig.Cluster.Client}
	for name, reason := range map[string]string{
		late:                              "192.0.2.9 is not among the addresses of Node one",
		one.ask("192.0.2.2"):              "192.0.2.2 is not among the addresses of Node one",
		stranger.ask("192.0.2.1"):         `made by "admin"`,
		one.ask("kubernetes.default.svc"): "the name of a Service",
		one.ask("192.0.2.254"):            "the API server's Service",
		one.ask("198.51.100.1"):           "--csr-ip-ranges",
		one.ask("api.example.test"):       "--csr-dns-pattern",
		one.ask("one",
			func(spec *certificatesv1.CertificateSigningRequestSpec) { spec.ExpirationSeconds = new(int32(1e8)) }): "--csr-max-duration",
		one.ask("one", func(spec *certificatesv1.CertificateSigningRequestSpec) {
			spec.Usages = append(spec.Usages, certificatesv1.UsageClientAuth)
		}): "client auth",
	} {
		team.AwaitEvent("Warning RequestPending", name, reason)
		certlet.AwaitLog("the request " + name + " stays pending")
		team.Contains(team.Fails("explain-csr", name, ranges, pattern, team.AsClusterAdmin()), "passed  signer", "FAILED", reason)
		if conditions := fetchRequest(team, name).Status.Conditions; len(conditions) > 0 {
			t.Errorf("%s: %v", reason, conditions)
		}
	}
	one.report("192.0.2.9")
	awaitSigned(team, late)
	team.Contains(team.Certlet("explain-csr", late, ranges, team.AsClusterAdmin()), "passed  ip", "no longer pending: Approved")
	team.Contains(rig.Must(certlet.Get("/metrics")), `certlet_kubelet_requests_total{check="",outcome="Approved"} 5`,
		`{check="dns",outcome="Pending"} 2`)
	if strings.Contains(certlet.Log(), ignored) {
		t.Error("another signer's request was looked at")
	}

	// The right to approve for the signer leaves no trace in the audit log, so this shows that it is needed.
	team.Refusals = true
	team.Apply(strings.Replace(instance.RBAC, "- approve", "- get", 1), team.AsClusterAdmin())
	team.Eventually(func() error {
		one.ask("one")
		return rig.Holds(strings.Join(team.Events(), "\n"), "RequestFailed", "not permitted to approve")
	})
	team.Check(rig.Cluster.Client.CertificatesV1().CertificateSigningRequests().DeleteCollection(t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{}))
}
