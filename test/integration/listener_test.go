package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/test/rig"
)

// TestTheListenerRefuses has what the real API server can be made to sign. Forged tokens are in the listener's own tests.
func TestTheListenerRefuses(t *testing.T) {
	team := rig.Parallel(t)
	service, stranger := team.SignerService(), rig.New(t)
	certlet := team.Run("--controllers=*,signer,identities", service.Flag)
	audience, bare := signing.Audience(service.URL), rig.CSR(x509.CertificateRequest{})
	pod := podToken(team, service, "shop", "10.0.0.7")

	replaced := podToken(team, service, "replaced", "10.0.0.8")
	deleted := podToken(team, service, "deleted", "10.0.0.9")
	team.Kubectl("delete", "pod", "replaced", "deleted")
	podToken(team, service, "replaced", "10.0.0.8")
	theirs := podToken(stranger, service, "shop", "10.0.0.7")
	for _, c := range []struct{ reason, token string }{
		{"TokenMissing", ""},
		{"TokenWrongAudience", certlet.Config.BearerToken},
		{"TokenWrongAudience", team.Token("shop", "certlet://certlet-signer", nil)},
		{"TokenWrongKey", pod[:strings.LastIndex(pod, ".")] + theirs[strings.LastIndex(theirs, "."):]},
		{"WrongNamespace", theirs},
		{"TokenNotBoundToPod", team.Token("shop", audience, nil)},
		{"PodGone", deleted},
		{"PodGone", replaced},
		{"PodHasNoAddress", podToken(team, service, "pending", "")},
	} {
		refusedFor(team, c.reason, func() error { _, err := askIdentity(team, service.Caller(c.token), bare); return err })
	}

	damaged := rig.CSR(x509.CertificateRequest{})
	damaged[len(damaged)-1] ^= 1
	isCA := pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Critical: true, Value: []byte{0x30, 3, 1, 1, 0xff}}
	badCSRs := [][]byte{
		nil, damaged,
		rig.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, rig.Must(rsa.GenerateKey(rand.Reader, 1024)))),
		rig.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{},
			rig.Must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)))),
		rig.CSR(x509.CertificateRequest{DNSNames: []string{"bank.example.test"}}),
		rig.CSR(x509.CertificateRequest{ExtraExtensions: []pkix.Extension{isCA}}),
	}
	caIssuer(team, "corp", team.CA("corp"))
	team.Annotate("corp", "certlet.io/policy", `[{namespaces: ["team-*"], dnsNames: ["**.example.test"]}]`)
	caIssuer(team, "private", team.CA("private"))
	team.Ready("corp.issuer", "private.issuer")
	own, tenant := service.Caller(pod), service.Caller(theirs)
	var corp signing.Issuer
	describe := func(caller signing.Caller, name string) (signing.Issuer, error) {
		return signing.Call[signing.Issuer](t.Context(), caller, signing.IssuerPath(name, signing.Describe), struct{}{})
	}
	team.Eventually(func() (err error) { corp, err = describe(tenant, "corp"); return err })
	sign := func(name, spec string, csr []byte) (signing.Certificate, error) {
		return signing.Call[signing.Certificate](t.Context(), tenant, signing.IssuerPath("corp", signing.Sign),
			signing.SignRequest{Name: name, Spec: "{secretName: x, " + spec + "}", CSR: csr, Signer: corp.Signer})
	}
	const allowed = "dnsNames: [a.example.test]"
	for _, csr := range badCSRs {
		refusedFor(team, "InvalidCSR", func() error { _, err := askIdentity(team, own, csr); return err })
		refusedFor(team, "InvalidCSR", func() error { _, err := sign("a", allowed, csr); return err })
	}
	for _, c := range []struct{ reason, name, spec string }{
		{"InvalidRequest", "../a", allowed},
		{"InvalidRequest", "a", `dnsNames: ["bank.test\0.example.test"]`},
		{"PolicyDenied", "a", allowed + ", isCA: true, commonName: a.example.test"},
		{"PolicyDenied", "a", allowed + ", literalSubject: 'O=system:masters'"},
		{"RequestTooLarge", "a", strings.Repeat(" ", signing.MaxRequest)},
	} {
		refusedFor(team, c.reason, func() error { _, err := sign(c.name, c.spec, bare); return err })
	}
	// A pod of the signer's own namespace is a tenant like any other.
	for _, name := range []string{"private", "certlet-ca", "absent"} {
		refusedFor(team, "NamespaceNotListed", func() error { _, err := describe(own, name); return err })
	}

	// Though their rule is the same, neither can revoke what the other was given.
	leaf := rig.Certificates([]byte(rig.Must(sign("a", allowed, bare)).Chain))[0]
	revoke := func(caller signing.Caller) error {
		_, err := signing.Call[struct{}](t.Context(), caller, signing.IssuerPath("corp", signing.Revoke),
			signing.RevokeRequest{Certificate: leaf.Raw})
		return err
	}
	refusedFor(team, "CannotRevoke", func() error { return revoke(own) })
	team.Eventually(func() error { return revoke(tenant) })

	// A pod that floods is held back alone.
	other := service.Caller(podToken(team, service, "other", "10.0.0.10"))
	var limited atomic.Bool
	team.Eventually(func() error {
		var calls sync.WaitGroup
		for range 30 {
			calls.Go(func() {
				_, err := askIdentity(team, own, nil)
				if refusal, ok := errors.AsType[*signing.Refusal](err); ok && refusal.Reason == "TooManyRequests" && refusal.RetryAfter > 0 {
					limited.Store(true)
				}
			})
		}
		if calls.Wait(); !limited.Load() {
			return errors.New("no request was held back")
		}
		return nil
	})
	rig.Must(askIdentity(team, other, bare))
	team.Public(certlet.Log())
	team.Confidential(theirs)
}

func TestTokenKeysThatCannotBeReadAreReported(t *testing.T) {
	team := rig.Parallel(t)
	instance := team.Install("--controllers=*,signer")
	instance.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		// Taking the binding away would fail the other tests.
		if r.URL.Path == "/openid/v1/jwks" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		apiServer.ServeHTTP(w, r)
	})
	instance.Start()
	team.AwaitEvent("Warning TokenKeysUnavailable", "system:service-account-issuer-discovery")
}
