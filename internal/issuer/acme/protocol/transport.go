package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/retry"
)

const (
	requestTimeout = 30 * time.Second
	// saveTime is how long a sync must have left after its last request, to store and report what it has achieved.
	saveTime     = 30 * time.Second
	maxResponse  = 1 << 20
	maxBadNonces = 10
)

var (
	// ErrOutOfTime means that a request was not sent, since the context might end before its answer.
	ErrOutOfTime = errors.New("the CA answers so slowly that the work takes several tries; each goes on where the last one stopped")
	// errNotACME does not quote the answer, because a spec could name an internal server in order to read it.
	errNotACME = errors.New("the server's answer is not what RFC 8555 describes")
)

// response is the answer to a request, or why there is none. An ACME error is a *Failure in err.
type response struct {
	url    *url.URL
	header http.Header
	body   []byte
	err    error
}

func (r response) decode(into any) error {
	if r.err != nil {
		return r.err
	}
	if err := json.Unmarshal(r.body, into); err != nil {
		return errNotACME
	}
	return nil
}

// location returns the URL of what the request made or found.
func (r response) location() (string, error) {
	if location := r.header.Get("Location"); location != "" {
		return location, nil
	}
	return "", fmt.Errorf("%w: it has no Location", errNotACME)
}

var link = regexp.MustCompile(`<([^>]+)>[^<]*?;\s*rel="?([\w-]+)`)

// links returns the targets of the Link headers with this relation.
func (r response) links(relation string) (targets []string) {
	for _, match := range link.FindAllStringSubmatch(strings.Join(r.header.Values("Link"), ","), -1) {
		if match[2] != relation {
			continue
		}
		if target, err := r.url.Parse(match[1]); err == nil {
			targets = append(targets, target.String())
		}
	}
	return targets
}

// post sends a signed payload, or with nil, a POST-as-GET. It repeats only a request whose nonce
// was refused: any other may have arrived, and sending it again could place a second order.
func (s *Session) post(ctx context.Context, url string, payload any) (r response) {
	nonce := s.server.popNonce()
	for range maxBadNonces {
		if nonce == "" {
			r = s.send(ctx, http.MethodHead, s.directory.NewNonce, nil)
			if r.err != nil {
				return r
			}
			nonce = r.header.Get("Replay-Nonce")
		}

		body, err := s.sign(url, nonce, payload)
		if err != nil {
			return response{err: fmt.Errorf("signing a request: %w", err)}
		}
		r = s.send(ctx, http.MethodPost, url, body)
		if errors.Is(r.err, ErrOutOfTime) {
			// Nothing was sent, so the nonce is still good.
			break
		}
		nonce = r.header.Get("Replay-Nonce")
		if !errors.Is(r.err, errBadNonce) {
			break
		}
	}
	s.server.pushNonce(nonce)
	return r
}

func (s *Session) send(ctx context.Context, method, address string, body []byte) response {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < requestTimeout+saveTime {
		return response{err: ErrOutOfTime}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return response{err: fmt.Errorf("%w: it names a URL that is not valid", errNotACME)}
	}
	req.Header.Set("User-Agent", "certlet")
	if body != nil {
		req.Header.Set("Content-Type", "application/jose+json")
	}

	answer, err := s.server.client.Do(req)
	if err != nil {
		// The client wraps the cause in an error that quotes the URL.
		return response{err: fmt.Errorf("no answer from %s: %w", req.URL.Host, errors.Unwrap(err))}
	}
	defer func() { _ = answer.Body.Close() }()

	r := response{url: req.URL, header: answer.Header}
	if r.body, err = io.ReadAll(http.MaxBytesReader(nil, answer.Body, maxResponse)); err != nil {
		return response{err: fmt.Errorf("no answer from %s: reading at most %d KiB: %w", req.URL.Host, maxResponse>>10, err)}
	}

	wait := retry.After(answer.Header, time.Now())
	s.retryAfter.Store(int64(wait))
	if answer.StatusCode >= http.StatusMultipleChoices {
		r.err = readFailure(answer.StatusCode, r.body, wait)
	}
	return r
}

// transport counts requests, and refuses any that does not use HTTPS, including a redirected request.
type transport struct {
	next    http.RoundTripper
	metrics *metrics.Metrics
	// plainHost, if set, is a loopback host that needs no TLS.
	plainHost string
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && (t.plainHost == "" || !strings.EqualFold(req.URL.Hostname(), t.plainHost)) {
		return nil, fmt.Errorf("the CA named a URL with the scheme %q, and ACME needs https", req.URL.Scheme)
	}

	answer, err := t.next.RoundTrip(req)
	code := 0
	if err == nil {
		code = answer.StatusCode
	}
	t.metrics.ACMERequests.WithLabelValues(req.URL.Host, strconv.Itoa(code)).Inc()
	return answer, err
}
