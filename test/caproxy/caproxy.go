// Package caproxy stands in front of a test CA, to record and disturb its requests.
package caproxy

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
)

// Interceptor stands between a client and the CA.
type Interceptor func(w http.ResponseWriter, r *http.Request, ca http.Handler)

// Proxy listens on 127.0.0.1.
type Proxy struct {
	// Directory is the CA's URL, and Bundle is the PEM that verifies its HTTPS.
	Directory string
	Bundle    []byte

	server *httptest.Server
	ca     *httputil.ReverseProxy

	mu        sync.Mutex
	intercept Interceptor
	paths     []string
}

// Start passes requests to the CA at address, whose directory has the given path.
func Start(address, directory string, transport http.RoundTripper) *Proxy {
	silent := log.New(io.Discard, "", 0)
	p := &Proxy{ca: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: address})}
	p.ca.Transport, p.ca.ErrorLog = transport, silent
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.Config.ErrorLog = silent
	p.server.StartTLS()
	p.Directory = p.server.URL + directory
	p.Bundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return p
}

// Close ends the proxy, and any request that hangs in it.
func (p *Proxy) Close() {
	_ = p.server.Config.Close()
	p.server.Close()
}

// Intercept sends requests through intercept from now on. nil ends that.
func (p *Proxy) Intercept(intercept Interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = intercept
}

// Requests returns the path of each request so far.
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.paths)
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	intercept := p.intercept
	p.paths = append(p.paths, r.URL.Path)
	p.mu.Unlock()
	if intercept == nil {
		p.ca.ServeHTTP(w, r)
		return
	}
	intercept(w, r, p.ca)
}
