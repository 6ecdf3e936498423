package vaultsim

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// params are those of all requests. The role takes the names from the CSR, as it does by default.
type params struct {
	CSR         string `json:"csr"`
	TTL         string `json:"ttl"`
	Certificate string `json:"certificate"`
}

type answer struct {
	Data   data     `json:"data,omitzero"`
	Errors []string `json:"errors,omitempty"`
}

type data struct {
	Certificate string   `json:"certificate,omitempty"`
	IssuingCA   string   `json:"issuing_ca,omitempty"`
	Chain       []string `json:"ca_chain,omitempty"`
	State       string   `json:"state,omitempty"`
}

func failure(status int, message string) (int, answer) {
	return status, answer{Errors: []string{message}}
}

func (v *Vault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var given params
	if err := json.NewDecoder(r.Body).Decode(&given); err != nil && !errors.Is(err, io.EOF) {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if v.View().State == history.VaultSlow {
		select {
		case <-time.After(slowness):
		case <-r.Context().Done():
			return
		}
	}
	status, body := v.serve(strings.TrimPrefix(r.URL.Path, "/v1/"), r.Header.Get("X-Vault-Token"), given)
	w.WriteHeader(status)
	// The client has gone if this fails.
	_ = json.NewEncoder(w).Encode(body)
}

func (v *Vault) serve(path, token string, given params) (int, answer) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.state == history.VaultSealed:
		return failure(http.StatusServiceUnavailable, "Vault is sealed")
	case path == "pki/issuer/default/json":
		root := encode(v.roots[len(v.roots)-1].Cert)
		return http.StatusOK, answer{Data: data{Certificate: root, Chain: []string{root}}}
	case v.issued[path] != "":
		return http.StatusOK, answer{Data: data{Certificate: v.issued[path]}}
	case strings.HasPrefix(path, "pki/cert/"):
		return http.StatusNotFound, answer{}
	case token != Token:
	case path == "auth/token/lookup-self":
		// With no ttl, the token never expires.
		return http.StatusOK, answer{}
	case path == SignPath:
		return v.sign(given)
	case path == "pki/revoke" && v.state != history.VaultNoRevoking:
		return v.revoke(given)
	}
	return failure(http.StatusForbidden, "permission denied")
}

func encode(cert *x509.Certificate) string { return string(view.EncodeCertificate(cert)) }

func (v *Vault) sign(given params) (int, answer) {
	block, _ := pem.Decode([]byte(given.CSR))
	if block == nil {
		return failure(http.StatusBadRequest, "the csr is not PEM")
	}
	csr, badCSR := x509.ParseCertificateRequest(block.Bytes)
	ttl, badTTL := time.ParseDuration(given.TTL)
	if err := cmp.Or(badCSR, badTTL); err != nil {
		return failure(http.StatusBadRequest, err.Error())
	}

	now := time.Now()
	if v.state == history.VaultAhead {
		now = now.Add(clockError)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: csr.Subject.CommonName}, DNSNames: csr.DNSNames, URIs: csr.URIs,
		NotBefore: now.Add(-backdate), NotAfter: now.Add(min(ttl, maxTTL)),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageKeyAgreement,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if v.state == history.VaultGenerous {
		template.Subject.Organization = []string{"system:masters"}
	}
	root := v.roots[len(v.roots)-1]
	if template.NotAfter.After(root.Cert.NotAfter) {
		return failure(http.StatusBadRequest, "the certificate would outlast its CA")
	}
	der, err := x509.CreateCertificate(rand.Reader, template, root.Cert, csr.PublicKey, root.Key)
	if err != nil {
		return failure(http.StatusInternalServerError, err.Error())
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return failure(http.StatusInternalServerError, err.Error())
	}
	signed := encode(cert)
	v.issued["pki/cert/"+strings.ReplaceAll(fmt.Sprintf("% x", cert.SerialNumber.Bytes()), " ", "-")] = signed
	return http.StatusOK, answer{Data: data{Certificate: signed, IssuingCA: encode(root.Cert), Chain: []string{encode(root.Cert)}}}
}

func (v *Vault) revoke(given params) (int, answer) {
	certs := view.ParseCertificates([]byte(given.Certificate))
	signedIt := func(root Root) bool { return certs[0].CheckSignatureFrom(root.Cert) == nil }
	if len(certs) != 1 || !slices.ContainsFunc(v.roots, signedIt) {
		return failure(http.StatusInternalServerError, "none of this engine's CAs signed the certificate")
	}
	if !slices.ContainsFunc(v.revoked, certs[0].Equal) {
		v.revoked = append(v.revoked, certs[0])
	}
	return http.StatusOK, answer{Data: data{State: "revoked"}}
}
