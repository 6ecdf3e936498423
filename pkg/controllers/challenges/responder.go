package challenges

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/acme"
	"github.com/certlet/certlet/internal/httpserver"
	"github.com/certlet/certlet/pkg/informers"
)

const wellKnown = "/.well-known/acme-challenge/"

// responder answers HTTP-01 on every replica, from the cache. It serves nothing else.
type responder struct {
	address   string
	withToken func(ctx context.Context, token string) []*corev1.Secret
}

func newResponder(secrets *informers.Cache[*corev1.Secret], address string) responder {
	return responder{address, secrets.Index("http01Token", func(secret *corev1.Secret) []string {
		if challenge := acme.ReadChallenge(secret); challenge != nil && challenge.Solver.HTTP01 != nil {
			return []string{challenge.Token}
		}
		return nil
	})}
}

func (r responder) serve(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.address)
	if err != nil {
		return fmt.Errorf("--http01-address: %w", err)
	}
	klog.InfoS("Serving HTTP-01 challenges", "address", listener.Addr().String())
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+wellKnown+"{token}", r.answer)
	return httpserver.Serve(ctx, listener, mux)
}

func (r responder) answer(w http.ResponseWriter, req *http.Request) {
	found := r.withToken(req.Context(), req.PathValue("token"))
	if len(found) == 0 {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, acme.ReadChallenge(found[0]).Answer)
}
