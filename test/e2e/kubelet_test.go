package e2e

import (
	"crypto/tls"
	"fmt"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/rig"
)

func TestKubeletServesWhatCertletApproved(t *testing.T) {
	team := newTenant(t)
	requests := cluster.Client.CertificatesV1().CertificateSigningRequests()
	var name string
	team.Eventually(func() error {
		serving := metav1.ListOptions{FieldSelector: "spec.signerName=" + certificatesv1.KubeletServingSignerName}
		found := rig.Must(requests.List(t.Context(), serving)).Items
		if len(found) != 1 || len(found[0].Status.Conditions) > 0 {
			return fmt.Errorf("want one pending request from the kubelet, got %v", found)
		}
		name = found[0].Name
		return nil
	})
	handshake := func() (*tls.Conn, error) {
		return tls.Dial("tcp", node.Address+":10250", &tls.Config{RootCAs: rig.Pool(cluster.ClientCA.CertPEM)})
	}
	// The kubelet's answer while it has no certificate.
	team.Eventually(func() error {
		_, err := handshake()
		return rig.Holds(fmt.Sprint(err), "tls: internal error")
	})

	team.installWithClusterGrant("csrapprover", "--csr-ip-ranges="+node.Subnet)
	team.AwaitEvent("Normal RequestApproved", name)
	var conn *tls.Conn
	team.Eventually(func() (err error) {
		conn, err = handshake()
		return err
	})
	defer func() { _ = conn.Close() }()
	signed := rig.Certificates(rig.Must(requests.Get(t.Context(), name, metav1.GetOptions{})).Status.Certificate)
	if !conn.ConnectionState().PeerCertificates[0].Equal(signed[0]) {
		t.Errorf("the kubelet serves another certificate than that of %s", name)
	}
	// The API server verifies the kubelet before it fetches a log.
	team.Contains(team.Kubectl("logs", "--selector=app.kubernetes.io/name=certlet", "--tail=-1"), name)
}
