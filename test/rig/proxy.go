package rig

import (
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
)

// Interceptor stands between certlet and the API server.
type Interceptor func(w http.ResponseWriter, r *http.Request, apiServer http.Handler)

// Intercept sends the requests of replicas that start from now on through intercept.
func (i *Instance) Intercept(intercept Interceptor) {
	silent := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(Cluster.Admin.Host)))
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = Must(rest.TransportFor(rest.AnonymousClientConfig(Cluster.Admin))), -1, silent

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, proxy) }))
	server.EnableHTTP2, server.Config.ErrorLog = true, silent
	server.StartTLS()
	i.team.Cleanup(func() {
		_ = server.Config.Close()
		server.Close()
	})
	i.Config = rest.CopyConfig(i.Config)
	i.Config.Host, i.Config.CAData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// Stores reports whether r writes something that certlet reads again.
func Stores(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/") &&
		!strings.Contains(r.URL.Path, "/leases") && !strings.HasSuffix(r.URL.Path, "/events")
}

// Replay passes on an answer that was held back.
func Replay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}
