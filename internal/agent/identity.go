package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/certlet/certlet/internal/api/signing"
)

// identity is a certificate with its key and roots.
type identity struct {
	svid  *x509svid.SVID
	roots *x509bundle.Bundle
	// endpoints and oneUser are as in signing.Identity. An identity that was loaded from the files has neither.
	endpoints []netip.AddrPort
	oneUser   bool
}

// parseIdentity takes PEM. It fails unless the chain is an X509-SVID for this key.
func parseIdentity(chain, key, roots []byte) (*identity, error) {
	svid, err := x509svid.Parse(chain, key)
	if err != nil {
		return nil, err
	}
	bundle, err := x509bundle.Parse(svid.ID.TrustDomain(), roots)
	if err != nil {
		return nil, err
	}
	if bundle.Empty() {
		return nil, errors.New("it has no roots")
	}
	return &identity{svid: svid, roots: bundle}, nil
}

func (i *identity) expires() time.Time { return i.svid.Certificates[0].NotAfter }

// request makes a new key, and asks the server for a certificate for it.
func (c Config) request(ctx context.Context) (*identity, error) {
	caller, err := c.caller()
	if err != nil {
		return nil, err
	}
	key, csr, err := newKey()
	if err != nil {
		return nil, err
	}

	answer, err := signing.Call[signing.Identity](ctx, caller, signing.IdentityPath, signing.IdentityRequest{CSR: csr})
	if _, unreachable := errors.AsType[net.Error](err); unreachable {
		return nil, fmt.Errorf("%w; check that certlet runs with the controller identities, and that no NetworkPolicy is in the way", err)
	}
	if err != nil {
		return nil, err
	}

	got, err := parseIdentity([]byte(answer.Chain), key, []byte(answer.Roots))
	if err != nil {
		return nil, fmt.Errorf("its answer cannot be used: %w", err)
	}
	if !time.Now().Before(got.expires()) {
		return nil, fmt.Errorf("its certificate expired at %s; check this node's clock", got.expires().Format(time.RFC3339))
	}

	got.endpoints = answer.Endpoints
	got.oneUser = answer.OneUser
	for _, warning := range answer.Warnings {
		c.Log.Warn(warning)
	}
	return got, nil
}

func (c Config) caller() (signing.Caller, error) {
	token, tokenErr := os.ReadFile(c.TokenFile)
	roots, rootsErr := os.ReadFile(c.CAFile)
	if err := errors.Join(tokenErr, rootsErr); err != nil {
		return signing.Caller{}, err
	}
	caller := signing.Caller{Server: c.Server, Roots: x509.NewCertPool(), Token: strings.TrimSpace(string(token)), Dial: c.Dial}
	if !caller.Roots.AppendCertsFromPEM(roots) {
		return signing.Caller{}, fmt.Errorf("%s holds no certificate; check the ConfigMap that it comes from", c.CAFile)
	}
	return caller, nil
}

// newKey returns a key as PEM, and a CSR for it as DER.
func newKey() (key, csr []byte, _ error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	csr, err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, private)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), csr, nil
}
