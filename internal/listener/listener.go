// Package listener is the TLS endpoint that the signer and identities controllers share. It runs on every replica.
// It listens (this file), keeps its own certificate (certificate.go), verifies ServiceAccount tokens (tokens.go, keys.go,
// keysource.go), and reads and answers requests (handle.go, limit.go, refusal.go).
package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Grant returns the permissions of a controller that uses the listener: the listener's rules, and the given ones.
func Grant(instance controllers.Instance, more ...rbacv1.PolicyRule) rbac.Grant {
	return objects.ReaderGrant(instance, append(more,
		// The listener keeps a Certificate for itself.
		rbac.Rule("configmaps", "create"),
		rbac.Named(rbac.Rule("configmaps", "patch"), CertificateID(instance).ConfigMapName()),
		// Signing reads CAs, and leaves what it has to record in Secrets of their own.
		rbac.Rule("secrets", "get", "list", "watch", "create"),
	)...)
}

// Env is what the listener is built from.
type Env struct {
	controllers.Env
	Objects       *objects.Store
	Secrets       *storage.Secrets
	Metrics       *metrics.Metrics
	Network       network.Network
	ClusterDomain string
	// Credentials are certlet's own. The listener learns from their token who issues the cluster's tokens.
	Credentials *rest.Config
}

// Listener is what a controller adds its routes to.
type Listener struct {
	env         Env
	address     string
	mux         *http.ServeMux
	tokens      *verifier
	certificate *certificate
}

// New returns a Listener that has no routes yet.
func New(options Options, env Env) (*Listener, error) {
	// The Service's short names are left out, because they mean another Service in each namespace.
	service := env.Name + names.SignerSuffix + "." + env.Namespace + ".svc"
	urls, err := parseHosts(append([]string{service, service + "." + env.ClusterDomain}, options.hosts...))
	if err != nil {
		return nil, err
	}
	var audiences []string
	for _, server := range urls {
		audiences = append(audiences, signing.Audience(server))
	}
	tokens, err := newVerifier(env, options.keysURL, audiences)
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("/", notServed)
	return &Listener{env: env, address: options.Address, mux: mux, tokens: tokens, certificate: newCertificate(env, urls)}, nil
}

// Controller returns what runs the listener, and keeps its certificate.
func (l *Listener) Controller() controllers.Controller {
	return controllers.Controller{Loops: []controllers.Loop{l.certificate.loop(), l.tokens.keys.loop(l.env.Env)}, Serve: l.serve}
}

// ServeHTTP answers a request that has come over TLS.
func (l *Listener) ServeHTTP(w http.ResponseWriter, req *http.Request) { l.mux.ServeHTTP(w, req) }

func (l *Listener) serve(ctx context.Context) error {
	socket, err := l.env.Network.Listen(ctx, "tcp", l.address)
	if err != nil {
		return fmt.Errorf("--signer-address: %w", err)
	}
	klog.FromContext(ctx).Info("Serving signatures", "address", socket.Addr().String())
	settings := &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: l.certificate.get}
	return daemon.Serve(ctx, tls.NewListener(socket, settings), l)
}
