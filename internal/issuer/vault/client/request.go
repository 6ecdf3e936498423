package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/issuer/cloudapi"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	requestTimeout = 10 * time.Second
	maxResponse    = 1 << 20
)

// Params are the parameters of a request. Vault takes text for a parameter of any type.
type Params map[string]string

// Refusal is Vault's answer to a request that it will not carry out. Other requests may well work.
type Refusal struct {
	Path string
	// Status is zero if it is certlet that refuses the answer.
	Status  int
	Message string
}

func (r *Refusal) Error() string {
	if r.Status == 0 {
		return fmt.Sprintf("Vault's answer at %s is of no use: %s", r.Path, r.Message)
	}
	return fmt.Sprintf("Vault refused %s (%d): %s", r.Path, r.Status, r.Message)
}

// AsProblem returns a *Refusal as a Problem with this remedy, and any other error as it is.
func AsProblem(err error, remedy string) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return controllers.Problemf("VaultRefused", "%v; %s", refusal, remedy)
	}
	return err
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

// IsBadRequest reports whether Vault has found fault with the parameters of a request.
func IsBadRequest(err error) bool { return hasStatus(err, http.StatusBadRequest) }

// IsNotFound reports whether Vault has nothing at the path of a request.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

func forbidden(err error) bool { return hasStatus(err, http.StatusForbidden) }

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// Read returns the data at path.
func Read[T any](ctx context.Context, c *Client, path string) (T, error) {
	return call[T](ctx, c, request{method: http.MethodGet, path: path})
}

// ReadPublic is Read without the token.
func ReadPublic[T any](ctx context.Context, c *Client, path string) (T, error) {
	return call[T](ctx, c, request{method: http.MethodGet, path: path, public: true})
}

// Write posts params, if this replica may write, and returns the data of the answer.
func Write[T any](ctx context.Context, c *Client, authority daemon.Authority, path string, params Params) (data T, err error) {
	if err := c.env.Fence.Check(authority); err != nil {
		return data, err
	}
	return call[T](ctx, c, request{method: http.MethodPost, path: path, params: params})
}

type request struct {
	method, path string
	params       Params
	public       bool
	token        string
	// secrets are further values that Vault may echo in an error, and that must be kept out of messages.
	secrets []string
}

type response[T any] struct {
	Data T `json:"data"`
	Auth struct {
		Token     string `json:"client_token"`
		Lease     int64  `json:"lease_duration"`
		Renewable bool   `json:"renewable"`
	} `json:"auth"`
}

// call returns a Problem during an outage, and a *Refusal if only this request is at fault. Even a public request waits
// for the login, because the login checks that the ServiceAccount is meant for this server.
func call[T any](ctx context.Context, c *Client, r request) (data T, err error) {
	if err := c.breaker.Admit(ctx); err != nil {
		return data, err
	}
	answer, err := sendLoggedIn[T](ctx, c, r)
	c.record(ctx, err)
	return answer.Data, err
}

// sendLoggedIn logs in if need be, and sends the request. If the token turns out to be revoked, it does both once more.
func sendLoggedIn[T any](ctx context.Context, c *Client, r request) (response[T], error) {
	token, err := c.token(ctx, "")
	if err != nil {
		return response[T]{}, err
	}
	if r.public {
		return send[T](ctx, c, r)
	}

	r.token = token
	answer, err := send[T](ctx, c, r)
	if !forbidden(err) {
		return answer, err
	}

	// Vault gives the same answer to a token that was revoked as to a token that lacks a permission.
	checked, loginErr := c.token(ctx, token)
	if loginErr != nil {
		return response[T]{}, loginErr
	}
	if checked == token {
		return answer, err
	}
	r.token = checked
	return send[T](ctx, c, r)
}

func send[T any](ctx context.Context, c *Client, r request) (response[T], error) {
	var answer response[T]
	req, err := c.newHTTPRequest(ctx, r)
	if err != nil {
		return answer, err
	}

	resp, err := c.http.Do(req)
	if err != nil {
		return answer, c.noAnswer(ctx, err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxResponse))
	if err != nil {
		return answer, c.noAnswer(ctx, err)
	}

	if resp.StatusCode >= http.StatusMultipleChoices {
		return answer, c.failure(r, resp.StatusCode, body)
	}
	if resp.StatusCode == http.StatusNoContent {
		return answer, nil
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, &Refusal{Path: r.path, Message: "it is not what Vault's API describes"}
	}
	return answer, nil
}

func (c *Client) newHTTPRequest(ctx context.Context, r request) (*http.Request, error) {
	var body []byte
	if r.params != nil {
		encoded, err := json.Marshal(r.params)
		if err != nil {
			return nil, err
		}
		body = encoded
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.config.URL(r.path), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}

	req.Header.Set("User-Agent", "certlet")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Vault-Request", "true")
	if r.token != "" {
		req.Header.Set("X-Vault-Token", r.token)
	}
	if c.config.Namespace != "" {
		req.Header.Set("X-Vault-Namespace", c.config.Namespace)
	}
	return req, nil
}

// noAnswer explains an error on the way to Vault.
func (c *Client) noAnswer(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case os.IsTimeout(err):
		return controllers.Problemf("VaultUnavailable", "Vault at %s did not answer within %s; see to it, and to the network. %s",
			c.config.Server, requestTimeout, retries)
	}
	return controllers.Problemf("VaultUnavailable", "cannot reach Vault at %s: %s; see that it runs, and check server and caBundle. %s",
		c.config.Server, cloudapi.Sanitize(cloudapi.NetworkCause(err).Error()), retries)
}

// errorMessage returns Vault's own messages from an answer, without secrets. It quotes nothing else of the answer.
func (c *Client) errorMessage(r request, status int, body []byte) string {
	var answer struct {
		Errors []string `json:"errors"`
	}
	message := http.StatusText(status)
	if json.Unmarshal(body, &answer) == nil && len(answer.Errors) > 0 {
		message = strings.Join(answer.Errors, "; ")
	}

	secrets := append([]string{r.token, r.params["jwt"], c.credential}, r.secrets...)
	return cloudapi.Sanitize(stsRequestID.ReplaceAllString(message, ""), secrets...)
}

// failure explains an answer that is not a success. It returns a Problem if Vault cannot serve at all, and otherwise a *Refusal.
func (c *Client) failure(r request, status int, body []byte) error {
	message := c.errorMessage(r, status, body)
	switch {
	case status < http.StatusBadRequest:
		return controllers.Problemf("VaultUnavailable",
			"Vault at %s answered with a redirect, and certlet sends credentials to no other address; set server to that of the active node",
			c.config.Server)
	case status == http.StatusPreconditionFailed:
		return controllers.Problemf("VaultUnavailable", "a standby of Vault at %s has yet to catch up with the active node; "+
			"if this lasts, see what vault status says. %s", c.config.Server, retries)
	case status == http.StatusTooManyRequests || status > http.StatusInternalServerError:
		// A 500 is not counted as an outage, because Vault also gives it for some faults of a request.
		return controllers.Problemf("VaultUnavailable", "Vault at %s cannot serve (%d): %s; see what vault status says. %s",
			c.config.Server, status, message, retries)
	}
	return &Refusal{Path: r.path, Status: status, Message: message}
}
