package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/stepca"
	"github.com/certlet/certlet/test/vault"
)

// endpoint is a server that signs a CSR for whoever shows a token.
type endpoint struct {
	url    string
	client *http.Client
	// request returns the token and body of one. All are made before the clock starts.
	request func(i int) (token string, body []byte)
}

func keptOpen(roots []byte) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: rig.Pool(roots)}, MaxIdleConnsPerHost: 256}}
}

// prepare returns a function that makes the request with an index, and fails unless that gives a certificate.
func (e endpoint) prepare(count int) func(i int) error {
	requests := make([]*http.Request, count)
	for i := range requests {
		token, body := e.request(i)
		requests[i] = rig.Must(http.NewRequest(http.MethodPost, e.url, bytes.NewReader(body)))
		requests[i].Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	}
	return func(i int) error {
		response, err := e.client.Do(requests[i])
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode >= 300 || !bytes.Contains(body, []byte("BEGIN CERTIFICATE"))) {
			return fmt.Errorf("%s: %s: %s", e.url, response.Status, body)
		}
		return err
	}
}

// interval is the time for each certificate at full load.
func (e endpoint) interval(team *rig.Team) time.Duration {
	const count = 3000
	send, start := e.prepare(count), time.Now()
	each(team, count, send)
	return time.Since(start) / count
}

// percentile99 sends on a schedule, and counts each from when it was due, so that a stall hides nothing.
func (e endpoint) percentile99(team *rig.Team, interval time.Duration) time.Duration {
	const count = 3000
	send, took, start := e.prepare(count), make([]time.Duration, count), time.Now()
	var group errgroup.Group
	for i := range count {
		due := start.Add(time.Duration(i) * interval)
		time.Sleep(time.Until(due))
		group.Go(func() error {
			defer func() { took[i] = time.Since(due) }()
			return send(i)
		})
	}
	team.Check(group.Wait())
	slices.Sort(took)
	return took[count*99/100]
}

// signerOfTenants returns certlet's endpoint, which 200 namespaces ask in turn.
func signerOfTenants(b *testing.B, platform *rig.Team) endpoint {
	service := platform.SignerService()
	certlet := platform.Run("--controllers=*,signer", service.Flag)
	platform.PutSecret("corp", platform.CA("corp"))
	platform.Annotate("corp", "certlet.io/policy", `[{namespaces: ["team-*"], dnsNames: ["**.{namespace}.example.test"]}]`)
	platform.Put("corp.issuer", "ca: {secretName: corp}")
	platform.Ready("corp.issuer")
	namespaces, tokens := make([]string, 200), make([]string, 200)
	for i := range tokens {
		tenant := rig.New(b)
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "client"}}
		rig.Must(tenant.Client.CoreV1().ServiceAccounts(tenant.Namespace).Create(b.Context(), account, metav1.CreateOptions{}))
		namespaces[i], tokens[i] = tenant.Namespace, tenant.Token("client", signing.Audience(service.URL), nil)
	}
	corp := rig.Must(signing.Call[signing.Issuer](b.Context(), service.Caller(tokens[0]),
		signing.IssuerPath("corp", signing.Describe), struct{}{}))
	return endpoint{"https://" + certlet.Address("signatures") + signing.IssuerPath("corp", signing.Sign), keptOpen(platform.Roots()),
		func(i int) (string, []byte) {
			return tokens[i%len(tokens)], rig.Must(json.Marshal(signing.SignRequest{
				Name: name(i), Signer: corp.Signer, CSR: rig.CSR(x509.CertificateRequest{}),
				Spec: fmt.Sprintf(`{"secretName": "remote", "dnsNames": ["%s.%s.example.test"]}`, name(i), namespaces[i%len(tokens)]),
			}))
		}}
}

// peerRequest is the body that step-ca and Vault both take.
func peerRequest(host, token string) []byte {
	der := rig.CSR(x509.CertificateRequest{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}})
	return rig.Must(json.Marshal(struct {
		CSR   string `json:"csr"`
		Token string `json:"ott,omitempty"`
	}{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})), token}))
}

func BenchmarkSigner(b *testing.B) {
	team := rig.New(b)
	own := signerOfTenants(b, team)

	// It validates nothing here, so it asks no name server.
	ca := rig.Must(stepca.Start(b.Context(), b.TempDir(), "127.0.0.1:1", 1))
	b.Cleanup(ca.Stop)
	step := endpoint{ca.SignURL, keptOpen(ca.Root), func(i int) (string, []byte) {
		host := name(i) + ".example.test"
		return "", peerRequest(host, rig.Must(ca.Token(host)))
	}}
	v := vault.Start(team)
	v.Role("web", vault.Params{"no_store": true})
	v.Token("vault")
	token := string(team.Secret("vault").Data["token"])
	pki := endpoint{v.URL + "/v1/pki/sign/web", keptOpen(v.CABundle), func(i int) (string, []byte) {
		return token, peerRequest(name(i)+".example.test", "")
	}}

	all := median(func() []figure {
		ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
		const what = "Each certificate that `signer` gives 200 tenants at full load; the peer is "
		interval := own.interval(team)
		return []figure{
			{what: what + "step-ca", unit: "ms", certlet: ms(interval), peer: ms(step.interval(team))},
			{what: what + "Vault", unit: "ms", certlet: ms(interval), peer: ms(pki.interval(team))},
			{what: "Signer latency at half load, 99th percentile", unit: "ms", certlet: ms(own.percentile99(team, 2*interval)),
				gate: 40, goal: 20},
		}
	})
	for i := range all[:2] {
		all[i].gate = 0.8 * all[i].peer
		all[i].goal = all[i].peer / 2
	}
	record(b, all...)
}
