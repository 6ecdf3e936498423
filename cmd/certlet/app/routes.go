package app

import (
	"crypto/x509"
	"net/http"
	"strings"

	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection" // leader_election_master_status
	_ "k8s.io/component-base/metrics/prometheus/restclient"              // rest_client_*
	_ "k8s.io/component-base/metrics/prometheus/workqueue"               // workqueue_*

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

// serveCRL answers anyone, so it gives no cause. The Issuer's status has that.
func (r *replica) serveCRL(w http.ResponseWriter, req *http.Request) {
	name, ok := strings.CutSuffix(req.PathValue("file"), ".crl")
	if !ok || r.issuers == nil {
		http.NotFound(w, req)
		return
	}
	// A cache that is behind may lack a revocation.
	err := r.ready()
	if err == nil {
		err = r.catchUp(req.Context(), keepForCRLs)
	}
	var list *x509.RevocationList
	if err == nil {
		list, err = r.issuers.CRL(req.Context(), name)
	}
	if problem := controllers.AsProblem(err); problem != nil && (problem.Reason == issuer.NotFound || problem.Reason == issuer.HasNoCRL) {
		http.Error(w, "there is no ca Issuer of that name", http.StatusNotFound)
	} else if err != nil {
		http.Error(w, "there is no CRL just now; see the Issuer's status", http.StatusServiceUnavailable)
	} else {
		w.Header().Set("Content-Type", "application/pkix-crl")
		w.Header().Set("Cache-Control", "max-age=60")
		_, _ = w.Write(list.Raw)
	}
}
