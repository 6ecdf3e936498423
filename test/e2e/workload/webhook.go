package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
)

// webhook admits everything, with a warning that has the ID of the key that signed its certificate.
// It reads the files for each call, and so follows the kubelet's updates.
func webhook([]string) error {
	var current atomic.Pointer[tls.Certificate]
	reload := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		// If the kubelet swaps the files between the two reads, the last pair serves once more.
		if pair, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
			current.Store(&pair)
		}
		return current.Load(), nil
	}
	admit := func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
			return
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, Warnings: []string{fmt.Sprintf("server=%x", current.Load().Leaf.AuthorityKeyId)},
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}
	server := &http.Server{Addr: address, TLSConfig: &tls.Config{GetCertificate: reload}, Handler: http.HandlerFunc(admit)}
	// The API server then verifies the certificate at each call.
	server.SetKeepAlivesEnabled(false)
	return server.ListenAndServeTLS("", "")
}
