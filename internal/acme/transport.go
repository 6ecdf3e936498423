package acme

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/metrics"
)

const (
	requestTimeout = 30 * time.Second
	maxResponse    = 1 << 20
	maxRetryAfter  = 7 * 24 * time.Hour
)

// transport mends what the ACME library does too freely. It caps responses,
// hides bodies that are no ACME error, and ends a Session's requests after one
// that must not be repeated at once.
type transport struct{ next http.RoundTripper }

type sessionKey struct{}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	s := req.Context().Value(sessionKey{}).(*Session)
	if s.canned != nil && req.Method == http.MethodGet {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(s.canned))}, nil
	}
	response, body, err := t.send(req)
	if err != nil {
		// It may have arrived, and sending it again could place a second order.
		s.stop(fmt.Errorf("no answer from %s: %w", req.URL.Host, err))
		return nil, err
	}
	s.header, s.body, s.RetryAfter = response.Header, body, retryAfter(response.Header.Get("Retry-After"), time.Now())
	if response.StatusCode >= http.StatusBadRequest {
		failure := readFailure(response, body)
		if failure.RetryAfter = s.RetryAfter; !failure.Is(errBadNonce) {
			s.failure = failure
		}
		if failure.Type == "" || failure.Transient() {
			s.stop(failure)
		}
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (t transport) send(req *http.Request) (*http.Response, []byte, error) {
	if req.URL.Scheme != "https" {
		return nil, nil, fmt.Errorf("the CA named a URL with the scheme %q, and ACME needs https", req.URL.Scheme)
	}
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	response, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		metrics.ACMERequests.WithLabelValues(req.URL.Host, "0").Inc()
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	metrics.ACMERequests.WithLabelValues(req.URL.Host, strconv.Itoa(response.StatusCode)).Inc()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxResponse))
	if err != nil {
		return nil, nil, fmt.Errorf("reading at most %d KiB: %w", maxResponse>>10, err)
	}
	return response, body, nil
}

// retryAfter reads seconds or a date. It is zero for anything else.
func retryAfter(header string, now time.Time) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(strings.TrimSpace(header), 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = date.Sub(now)
	}
	return min(max(wait, 0), maxRetryAfter)
}
