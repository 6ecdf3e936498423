package signer

import (
	"crypto/x509"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// FuzzSignRequest takes a body as far as the CA, and holds that whatever is signed is within the tenant's rule.
func FuzzSignRequest(f *testing.F) {
	const rules = `[{dnsNames: ["**"], isCA: true}, {namespaces: [shop], dnsNames: ["**.{namespace}.test"]}]`
	written := must(policy.Read("Secret/ca", map[string]string{names.PolicyAnnotation: rules}, policy.Scope{Namespace: "pki"}))
	policies := []*policy.Policy{must(written.For("shop"))}
	root := must((&pki.Request{Lifetime: time.Hour, IsCA: true}).SelfSign(must(pki.P256.Generate()), pki.URLs{}, time.Now()))
	ca, config := &pki.CA{Key: root.Key, Cert: root.Cert, Roots: root.Roots}, must(spec.ParseIssuer("ca: {secretName: ca}"))
	bare := must(new(pki.Request).CSRIn(pki.KeyCSR, must(pki.P256.Generate())))
	for _, fields := range []string{
		"dnsNames: [a.shop.test]", "dnsNames: [web, web.shop.svc]", "commonName: A.Shop.test, isCA: true",
		"literalSubject: 'CN=a.shop.test+O=x', uris: ['spiffe://a.shop.test'], usages: [any]",
	} {
		f.Add("{secretName: x, "+fields+"}", "web", bare, must(json.Marshal(signing.Previous{Chain: string(pki.EncodeCertificates(root.Cert))})))
	}
	f.Fuzz(func(t *testing.T, text, service string, der, previous []byte) {
		body := signing.SignRequest{Name: "web", Service: service, Spec: text}
		_ = json.Unmarshal(previous, &body.Previous)
		request, invalid := readRequest("shop", "ca", body)
		csr, weak := pki.ParseCSR(der)
		if invalid != nil || weak != nil {
			return
		}
		allowed, err := policy.Admit(policies, policy.Request{
			Request: request.Template, Issuer: config, Optional: request.Requester.OptionalNames(request.Template.DNSNames),
		})
		if err != nil || !allowed.Implies(csr, config.CSRForm()) {
			return
		}
		pair, err := ca.Issue(allowed, csr.PublicKey, pki.URLs{}, time.Now())
		if err != nil {
			return
		}
		for _, name := range pki.Names(pair.Cert) {
			if !strings.HasSuffix(strings.ToLower(name), ".shop.test") {
				t.Errorf("signed for %q", name)
			}
		}
		if pair.Cert.IsCA || pair.Cert.KeyUsage&x509.KeyUsageCertSign != 0 {
			t.Error("signed a CA")
		}
	})
}
