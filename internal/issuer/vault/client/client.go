// Package client talks to Vault for the vault Issuer and for transit keys. It keeps one connection for each Issuer (this file),
// logs in (login.go), sends requests (request.go), and backs off from a Vault that is down or slow (backoff.go).
//
// HashiCorp's library is not used, since its constructor always reads the process's VAULT_* variables.
package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/breaker"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const maxClients = 1024

// Pool holds each Issuer's Client. An Issuer must log in just once, because a secret ID may be good for one use only,
// and because its status must show the failures that its Certificates meet.
type Pool struct {
	env     issuer.Env
	secrets *storage.Secrets
	workers *quota.Workers
	roles   *appRoles

	// adding keeps two syncs from each making a Client for one Issuer.
	adding  sync.Mutex
	clients *lru.Cache
}

// NewPool returns a Pool.
func NewPool(env issuer.Env) *Pool {
	return &Pool{
		env:     env,
		secrets: env.Secrets,
		workers: quota.NewWorkers(slotsPerServer, slotsInAll),
		roles:   newAppRoles(),
		clients: lru.New(maxClients),
	}
}

// Client is one Issuer's connection and login. It serves one spec, and one version of each Secret that it was made from.
type Client struct {
	env     issuer.Env
	workers *quota.Workers
	roles   *appRoles
	issuer  string
	version string
	config  *spec.VaultConnection
	http    *http.Client
	// credential is the token or secret ID, if that is in a Secret.
	credential string

	// loggingIn has one slot. Its holder logs in or renews the login, and owns session.
	loggingIn *quota.Slots
	session   session

	breaker *breaker.Breaker
	// refusals holds a refusedRequest for each key that Sign has seen refused.
	refusals *lru.Cache
}

// Get returns an Issuer's Client, or why its credentials cannot be used. It sends nothing to Vault.
func (p *Pool) Get(ctx context.Context, obj *objects.Object) (*Client, error) {
	version, err := p.version(ctx, obj)
	if err != nil {
		return nil, err
	}
	if known := p.known(obj.ID.Name, version); known != nil {
		return known, nil
	}
	created, err := p.newClient(ctx, obj, version)
	if err != nil {
		return nil, err
	}

	p.adding.Lock()
	defer p.adding.Unlock()
	if known := p.known(obj.ID.Name, version); known != nil {
		return known, nil
	}
	p.clients.Add(obj.ID.Name, created)
	return created, nil
}

// known returns the Issuer's Client if it has this version, and otherwise nil.
func (p *Pool) known(issuerName, version string) *Client {
	if known, ok := p.clients.Get(issuerName); ok && known.(*Client).version == version {
		return known.(*Client)
	}
	return nil
}

func (p *Pool) newClient(ctx context.Context, obj *objects.Object, version string) (*Client, error) {
	config := obj.Issuer.VaultConnection()
	credential, err := p.loginCredential(ctx, config)
	if err != nil {
		return nil, err
	}
	settings, err := p.tlsConfig(ctx, config)
	if err != nil {
		return nil, err
	}

	options := network.HTTPOptions{Timeout: requestTimeout, TLS: settings, IdlePerHost: slotsPerServer, CheckRedirect: network.NoRedirect}
	return &Client{
		env:        p.env,
		workers:    p.workers,
		roles:      p.roles,
		issuer:     obj.ID.Name,
		version:    version,
		config:     config,
		http:       p.env.Dial.HTTPClient(options),
		credential: credential,
		loggingIn:  quota.NewSlots(1),
		breaker:    breaker.New(p.env.Clock, requestTimeout),
		refusals:   lru.New(maxRefusals),
	}, nil
}

// loginCredential returns the token or secret ID, or "" if the login takes nothing from a Secret.
func (p *Pool) loginCredential(ctx context.Context, config *spec.VaultConnection) (string, error) {
	ref := config.Auth.Secret()
	if ref == nil {
		return "", nil
	}
	raw, err := storage.ReadCredentialFor(ctx, p.secrets, *ref, config.SendTo())
	if err != nil {
		return "", err
	}

	const byteOrderMark = "\ufeff"
	credential := strings.TrimSpace(strings.TrimPrefix(string(raw), byteOrderMark))
	if !spec.IsWord(credential) {
		return "", controllers.Problemf("InvalidCredential", "%s in Secret %s is not one word in ASCII; put just the token or secret ID there",
			ref.Key, ref.Name)
	}
	return credential, nil
}

// version returns a text that changes whenever anything changes that the Issuer's Client is made from.
func (p *Pool) version(ctx context.Context, obj *objects.Object) (string, error) {
	config := obj.Issuer.VaultConnection()
	parts := []string{obj.SpecHash}
	for _, ref := range []*spec.KeyRef{config.Auth.Secret(), config.CABundleSecretRef, config.ClientCertSecretRef, config.ClientKeySecretRef} {
		if ref != nil {
			parts = append(parts, p.secrets.Version(ctx, ref.Name))
		}
	}

	// The whole connection is included, because the spec's hash is too short to rule out that a login is reused for another server.
	text, err := json.Marshal(config)
	return string(text) + strings.Join(parts, " "), err
}

func (p *Pool) tlsConfig(ctx context.Context, config *spec.VaultConnection) (*tls.Config, error) {
	settings := &tls.Config{ServerName: config.ServerName}
	roots := config.Roots()
	if ref := config.CABundleSecretRef; ref != nil {
		found, err := storage.RootsInSecret(ctx, p.secrets, *ref)
		if err != nil {
			return nil, err
		}
		roots = found.Certificates
	}
	if len(roots) > 0 {
		settings.RootCAs = pki.Pool(roots)
	}
	if config.ClientKeySecretRef == nil {
		return settings, nil
	}

	own, err := p.clientCertificate(ctx, config)
	if err != nil {
		return nil, err
	}
	// The certificate is always sent, since the CAs that Vault's listener names need not include those of its cert auth method.
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
	return settings, nil
}

func (p *Pool) clientCertificate(ctx context.Context, config *spec.VaultConnection) (*tls.Certificate, error) {
	key, err := storage.ReadCredentialFor(ctx, p.secrets, *config.ClientKeySecretRef, config.SendTo())
	if err != nil {
		return nil, err
	}
	chain, err := storage.ReadCredential(ctx, p.secrets, *config.ClientCertSecretRef, "")
	if err != nil {
		return nil, err
	}
	pair, err := pki.ParsePair(key, chain, nil)
	if err != nil {
		return nil, controllers.Problemf("InvalidCredential", "the client certificate in Secret %s cannot be used: %v; replace it",
			config.ClientCertSecretRef.Name, err)
	}

	own := &tls.Certificate{PrivateKey: pair.Key}
	for _, cert := range pair.FullChain() {
		own.Certificate = append(own.Certificate, cert.Raw)
	}
	return own, nil
}
