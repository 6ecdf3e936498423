package manual

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/certlet/certlet/test/dnsapi"
	"github.com/certlet/certlet/test/rig"
)

// The HTTPS servers that a page may name.
const (
	letsEncryptHost        = "acme-v02.api.letsencrypt.org"
	letsEncryptStagingHost = "acme-staging-v02.api.letsencrypt.org"
	vaultHost              = "vault.example.com"
)

// publicPair returns a certificate for all those servers, and its key. A page's programs trust it in place of the public roots.
var publicPair = sync.OnceValues(func() (certPEM, keyPEM []byte) {
	otherHosts := []string{letsEncryptHost, letsEncryptStagingHost, dnsapi.CloudflareHost}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(vaultHost, nil, otherHosts)
	if err != nil {
		panic(err)
	}
	return certPEM, keyPEM
})

// network leads the addresses that a page shows to servers on 127.0.0.1. The page's certlet can dial no other address.
type network struct {
	t   *testing.T
	dir string
	// servers is the content of the testbed's hosts file.
	servers map[string]string
	// flags are added to those of each daemon.
	flags []string
	// solver is where the daemon that started last answers HTTP-01 challenges.
	solver atomic.Pointer[url.URL]
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, dir: t.TempDir(), servers: map[string]string{}}
	n.writeHosts()
	return n
}

func (n *network) environment() []string {
	return []string{
		"CERTLET_TEST_HOSTS=" + filepath.Join(n.dir, "hosts.json"), "SSL_CERT_FILE=" + filepath.Join(n.dir, "roots.pem"),
		"AWS_EC2_METADATA_DISABLED=true", "NO_PROXY=*",
	}
}

// route makes an address of the page, or ":port" for any host, lead to a local server.
func (n *network) route(address, server string) {
	n.servers[address] = server
	n.writeHosts()
}

// writeHosts replaces the file in one step, since a daemon may be reading it.
func (n *network) writeHosts() {
	next := filepath.Join(n.dir, "hosts.next")
	rig.Check(n.t, os.WriteFile(next, rig.Must(json.Marshal(n.servers)), 0o600))
	rig.Check(n.t, os.Rename(next, filepath.Join(n.dir, "hosts.json")))
}

// routeTo does the work of the Services in front of a daemon.
func (n *network) routeTo(namespace string, daemon *rig.Replica) {
	if address := daemon.Address("signatures"); address != "" {
		host := daemon.Name + "-signer." + namespace + ".svc"
		n.route(host+":443", address)
		n.route(host+".cluster.local:443", address)
	}
	if address := daemon.Address("HTTP-01"); address != "" {
		n.solver.Store(&url.URL{Scheme: "http", Host: address})
	}
}

// serveHTTPS has handler answer at these addresses, with a certificate that the page's programs trust.
func (n *network) serveHTTPS(handler http.Handler, addresses ...string) {
	certPEM, keyPEM := publicPair()
	rig.Check(n.t, os.WriteFile(filepath.Join(n.dir, "roots.pem"), certPEM, 0o600))
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{rig.Must(tls.X509KeyPair(certPEM, keyPEM))}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	n.t.Cleanup(server.Close)
	for _, address := range addresses {
		n.route(address, server.Listener.Addr().String())
	}
}

// serveIngress stands in for an ingress controller on port 80 of every host, and returns its real port.
func (n *network) serveIngress() int {
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(n.solver.Load())
			r.Out.Host = r.In.Host
		},
		ErrorLog: log.New(io.Discard, "", 0),
	})
	n.t.Cleanup(server.Close)
	n.route(":80", server.Listener.Addr().String())
	return server.Listener.Addr().(*net.TCPAddr).Port
}

// proxyTo passes requests on to a local HTTPS server, with their Host header as it is.
func proxyTo(address string, roots []byte) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: rig.Must(url.Parse(address)).Host})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: rig.Pool(roots)}}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return proxy
}
