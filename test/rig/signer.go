package rig

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/pki"
)

// SignerService stands in for the Service <name>-signer, where there is no kube-proxy.
// It passes connections on to the team's replicas in turn.
type SignerService struct {
	team *Team
	URL  *url.URL
	// Flag makes certlet answer to its address.
	Flag string
}

// SignerService starts one.
func (t *Team) SignerService() *SignerService {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	address := listener.Addr().String()
	s := &SignerService{team: t, URL: &url.URL{Scheme: "https", Host: address}, Flag: "--signer-hosts=" + address}
	go func() {
		for turn := 0; ; turn++ {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(caller, turn)
		}
	}()
	return s
}

func (s *SignerService) forward(caller net.Conn, turn int) {
	defer func() { _ = caller.Close() }()
	s.team.mu.Lock()
	replicas := slices.Clone(s.team.replicas)
	s.team.mu.Unlock()
	if replicas = slices.DeleteFunc(replicas, func(r *Replica) bool {
		return r.Exited() ||
			r.Address("signatures") == ""
	}); len(replicas) == 0 {
		return
	}
	replica, err := net.Dial("tcp", replicas[turn%len(replicas)].Address("signatures"))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(replica, caller)
		_ = replica.Close()
	}()
	_, _ = io.Copy(caller, replica)
}

// Remote is the spec of a tenant's Issuer, with the signer's present roots.
func (s *SignerService) Remote(issuer string) string {
	return fmt.Sprintf("remote: {server: %q, issuer: %s, caBundle: %s}", s.URL, issuer, base64.StdEncoding.EncodeToString(s.team.Roots()))
}

// Caller waits until the signer has its own certificate, and returns a client that shows a token.
func (s *SignerService) Caller(token string) signing.Caller {
	s.team.Ready("certlet-signer.certificate")
	return signing.Caller{Server: s.URL, Roots: Pool(s.team.Roots()), Token: token}
}

// Token returns one of a ServiceAccount, which may be bound to an object.
func (t *Team) Token(account, audience string, boundTo *authenticationv1.BoundObjectReference) string {
	token := Must(t.Client.CoreV1().ServiceAccounts(t.Namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences: []string{audience}, BoundObjectRef: boundTo, ExpirationSeconds: new(int64(time.Hour.Seconds())),
		},
	}, metav1.CreateOptions{})).Status.Token
	t.Confidential(token)
	return token
}

// CSR returns one in DER for a new ECDSA key.
func CSR(template x509.CertificateRequest) []byte {
	return Must(x509.CreateCertificateRequest(rand.Reader, &template, Must(pki.P256.Generate())))
}
