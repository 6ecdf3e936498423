package signing

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	// CallTimeout is the longest that Call takes.
	CallTimeout = 15 * time.Second
	maxAnswer   = 1 << 20
)

// Caller is one side of the protocol.
type Caller struct {
	Server *url.URL
	// Roots verify the server.
	Roots *x509.CertPool
	Token string
}

// Call posts a request, on a connection of its own. The error is a *Refusal if the server gave one.
func Call[Answer, Request any](ctx context.Context, c Caller, path string, request Request) (answer Answer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Server.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	post.Header.Set("Authorization", "Bearer "+c.Token)
	post.Header.Set("Content-Type", "application/json")
	// A bare transport follows no redirect. It takes no proxy, since the server is in the cluster.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: c.Roots, MinVersion: tls.VersionTLS13}}
	response, err := transport.RoundTrip(post)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()

	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode == http.StatusOK {
		return answer, decoder.Decode(&answer)
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31)
	refusal := &Refusal{Status: response.StatusCode, RetryAfter: time.Duration(seconds) * time.Second}
	if decoder.Decode(refusal) != nil || refusal.Reason == "" {
		return answer, fmt.Errorf("it answered with status %d, and not as certlet does", response.StatusCode)
	}
	return answer, refusal
}
