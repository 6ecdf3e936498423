package dns01

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/certlet/certlet/internal/diag"
)

const (
	maxBody    = 1 << 20
	maxMessage = 500
	hidden     = "[hidden]"
	// maxPages ends a listing that never would.
	maxPages = 20
)

var (
	// errNoZone is no obstacle to cleaning up: the credential can have written nothing there.
	errNoZone       = errors.New("found no such zone")
	errTooManyPages = fmt.Errorf("the list is longer than the limit of %d pages", maxPages)
)

func newRequest(ctx context.Context, method, address, contentType string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "certlet")
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	return request, nil
}

// do returns a response whose body has been read, and needs no closing. It follows no
// redirect, since Go would carry headers such as X-Api-Key to the new host.
func do(client *http.Client, request *http.Request) (*http.Response, error) {
	once := *client
	once.CheckRedirect = noRedirect
	var body []byte
	response, err := once.Do(request)
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(response.Body, maxBody+1))
		_ = response.Body.Close()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("no answer from %s: %w", request.URL.Host, networkCause(err))
	case len(body) > maxBody:
		return nil, fmt.Errorf("the answer from %s is larger than the limit of %d MiB", request.URL.Host, maxBody>>20)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// reply is a response, read whole.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func send(client *http.Client, request *http.Request) (reply, error) {
	response, err := do(client, request)
	if err != nil {
		return reply{}, err
	}
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, body}, errors.Join(err, response.Body.Close())
}

// networkCause leaves out what differs between tries, such as the local port,
// and what the peer sent.
func networkCause(err error) error {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errors.New("timed out")
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("found no address for %s", lookup.Name)
	}
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err
	}
	if outer, ok := errors.AsType[*net.OpError](err); ok {
		return networkCause(outer.Err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return err
	}
	// net/http puts the peer's bytes in quotes.
	if cause, _, quotes := strings.Cut(err.Error(), `"`); quotes {
		return errors.New(strings.TrimRight(cause, ": "))
	}
	return err
}

// refusal is an API's answer that is not a success.
type refusal struct {
	status int
	// code and message are from the API's own error format, if the answer had it.
	code, message string
}

func (r *refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status)))
	if r.message == "" {
		return text + ", with no message in the API's format"
	}
	return text + ": " + r.message
}

func refusalIn(err error) refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return *r
	}
	return refusal{}
}

// sanitize makes a provider's message one short line, without the credentials that it may echo.
func sanitize(message string, credentials ...string) string {
	for _, credential := range credentials {
		if credential != "" {
			message = strings.ReplaceAll(message, credential, hidden)
		}
	}
	message = strings.Join(strings.FieldsFunc(message, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	return diag.Truncate(message, maxMessage)
}
