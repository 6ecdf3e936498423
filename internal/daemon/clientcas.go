package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/internal/network"
)

const handshakeTimeout = 5 * time.Second

// ClientCANames returns a function that makes a TLS handshake with the API server, and returns the subjects of the CAs whose client
// certificates the server accepts. The function sends no request and no credential. ClientCANames returns nil if certlet does not
// reach the server directly over TLS.
func ClientCANames(server *rest.Config, dial network.DialFunc) func(context.Context) ([][]byte, error) {
	address, _, err := rest.DefaultServerUrlFor(server)
	if err != nil || address.Scheme != "https" || server.Transport != nil || isProxied(server, address) {
		return nil
	}

	return func(ctx context.Context) ([][]byte, error) {
		// The settings are read each time, since the kubelet replaces the file of the cluster's CA.
		settings, err := rest.TLSConfigFor(rest.AnonymousClientConfig(server))
		if err != nil {
			return nil, err
		}
		settings = cmp.Or(settings, &tls.Config{MinVersion: tls.VersionTLS12})
		settings.ServerName = cmp.Or(settings.ServerName, address.Hostname())
		var subjects [][]byte
		settings.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			subjects = request.AcceptableCAs
			return new(tls.Certificate), nil
		}

		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		socket, err := dial(ctx, "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443")))
		if err != nil {
			return nil, err
		}
		connection := tls.Client(socket, settings)
		defer func() { _ = connection.Close() }()
		err = connection.HandshakeContext(ctx)
		return subjects, err
	}
}

func isProxied(server *rest.Config, address *url.URL) bool {
	proxy := server.Proxy
	if proxy == nil {
		proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	through, err := proxy(&http.Request{URL: address})
	return through != nil || err != nil
}
