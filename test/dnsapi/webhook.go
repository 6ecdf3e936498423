package dnsapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/bind"
)

// Webhook is a solver as cert-manager's library serves one, with the discovery that an APIService needs.
type Webhook struct {
	dns      *bind.Server
	mux      *http.ServeMux
	mu       sync.Mutex
	requests []ChallengeRequest
}

// ChallengeRequest is what a solver is asked.
type ChallengeRequest struct {
	UID                     string          `json:"uid"`
	Action                  string          `json:"action"`
	Type                    string          `json:"type"`
	DNSName                 string          `json:"dnsName"`
	Key                     string          `json:"key"`
	ResourceNamespace       string          `json:"resourceNamespace"`
	ResolvedFQDN            string          `json:"resolvedFQDN"`
	ResolvedZone            string          `json:"resolvedZone"`
	AllowAmbientCredentials bool            `json:"allowAmbientCredentials"`
	Config                  json.RawMessage `json:"config,omitempty"`
}

type challengePayload struct {
	metav1.TypeMeta
	Request  *ChallengeRequest `json:"request"`
	Response struct {
		UID     string         `json:"uid"`
		Success bool           `json:"success"`
		Status  *metav1.Status `json:"status,omitempty"`
	} `json:"response"`
}

// NewWebhook returns a solver for every zone of server.
func NewWebhook(server *bind.Server, group, solver string) *Webhook {
	h := &Webhook{dns: server, mux: http.NewServeMux()}
	version := group + "/v1alpha1"
	h.mux.HandleFunc("POST /apis/"+version+"/"+solver, h.solve)
	h.mux.HandleFunc("GET /apis/"+version, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: version,
			APIResources: []metav1.APIResource{{Name: solver, Kind: "ChallengePayload", Verbs: []string{"create"}}},
		})
	})
	return h
}

func (h *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.mux.ServeHTTP(w, r) }

// Requests returns what it has been asked so far.
func (h *Webhook) Requests() []ChallengeRequest {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.requests)
}

func (h *Webhook) solve(w http.ResponseWriter, r *http.Request) {
	var payload challengePayload
	if json.NewDecoder(r.Body).Decode(&payload) != nil || payload.Request == nil ||
		payload.TypeMeta != (metav1.TypeMeta{APIVersion: "webhook.acme.cert-manager.io/v1alpha1", Kind: "ChallengePayload"}) {
		writeJSON(w, http.StatusBadRequest, metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure,
			Code: http.StatusBadRequest, Message: "not a ChallengePayload with a request",
		})
		return
	}
	payload.Response.UID = payload.Request.UID
	if err := h.act(*payload.Request); err != nil {
		payload.Response.Status = &metav1.Status{Status: "Failed", Message: err.Error()}
	} else {
		payload.Response.Success = true
	}
	writeJSON(w, http.StatusCreated, payload)
}

func (h *Webhook) act(request ChallengeRequest) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, request)
	switch {
	case !slices.Contains(h.dns.Zones, request.ResolvedZone):
		return fmt.Errorf("the solver has no zone %s", request.ResolvedZone)
	case request.Action == "Present":
		return h.dns.Update(txt(request.ResolvedFQDN, request.Key))
	case request.Action == "CleanUp":
		return h.dns.Remove(txt(request.ResolvedFQDN, request.Key))
	}
	return fmt.Errorf("unknown action %q", request.Action)
}
