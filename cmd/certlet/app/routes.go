package app

import (
	"context"
	"crypto/x509"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection" // leader_election_master_status
	_ "k8s.io/component-base/metrics/prometheus/restclient"              // rest_client_*
	_ "k8s.io/component-base/metrics/prometheus/workqueue"               // workqueue_*
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/pkg/controllers"
)

func (r *replica) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", legacyregistry.Handler())
	mux.Handle("GET /healthz", probe(r.election.Healthy))
	mux.Handle("GET /readyz", probe(r.ready))
	mux.HandleFunc("GET /crl/{file}", r.serveCRL)
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}

// crlFailures keeps callers from filling the log.
var crlFailures = rate.Sometimes{Interval: time.Minute}

// serveCRL answers anyone, so only the log has the cause of a failure.
func (r *replica) serveCRL(w http.ResponseWriter, req *http.Request) {
	name, ok := strings.CutSuffix(req.PathValue("file"), ".crl")
	if !ok || r.issuers == nil {
		http.NotFound(w, req)
		return
	}
	list, err := r.crl(req.Context(), name)
	if problem := controllers.AsProblem(err); problem != nil && (problem.Reason == issuer.NotFound || problem.Reason == issuer.HasNoCRL) {
		http.Error(w, "there is no ca Issuer of that name", http.StatusNotFound)
	} else if err != nil {
		crlFailures.Do(func() { klog.ErrorS(err, "Could not serve a CRL", "issuer", name) })
		http.Error(w, "there is no CRL just now; see the Issuer's status, and certlet's log", http.StatusServiceUnavailable)
	} else {
		w.Header().Set("Content-Type", "application/pkix-crl")
		w.Header().Set("Cache-Control", "max-age=60")
		_, _ = w.Write(list.Raw)
	}
}

func (r *replica) crl(ctx context.Context, name string) (*x509.RevocationList, error) {
	if err := r.ready(); err != nil {
		return nil, err
	}
	// First, so that a made-up name opens no watch.
	if _, err := issuer.Lookup(ctx, r.issuers.Objects, name); err != nil {
		return nil, err
	}
	// A cache that is behind may lack a revocation.
	if err := r.catchUp(ctx, keepForCRLs); err != nil {
		return nil, err
	}
	// A CA that has no list yet signs an empty one, and its key may be in Vault.
	return r.issuers.CRL(daemon.OnAnyReplica(ctx), name)
}
