package dns01

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/cloudapi"
	"github.com/certlet/certlet/internal/retry"
)

const (
	// cloudPropagationDelay equals the TTL, as in cert-manager. These APIs do not say when every site has a record.
	cloudPropagationDelay = ttl * time.Second
	maxRetryAfter         = time.Hour
)

// restClient calls a JSON API with a bearer token. All challenges of one identity share one, and with it a token and a rate limit.
type restClient struct {
	http *http.Client
	// logIn returns a token, which it keeps until that expires. It is never called twice at once.
	logIn func(context.Context) (string, error)
	// readError returns the code and message of a body in the API's error format.
	readError func(body []byte) (code, message string)

	loggingIn singleflight.Group
	throttled atomic.Pointer[throttledError]
}

// sharedClient returns the client of an identity, which is a comparable value of a provider's own type.
func sharedClient[ID comparable](env Env, identity ID, build func() (*restClient, error)) (*restClient, error) {
	if client, ok := env.State.restClients.Get(identity); ok {
		return client.(*restClient), nil
	}

	client, err := build()
	if err != nil {
		return nil, err
	}
	env.State.restClients.Add(identity, client)
	return client, nil
}

// throttledError is a refusal that asked for a pause.
type throttledError struct {
	cause *cloudapi.Refusal
	until time.Time
}

func (e *throttledError) Error() string {
	return fmt.Sprintf("%v (it takes no more requests before %s)", e.cause, dates.Format(e.until))
}

// restRequest is one call. In and out, where set, are the values that its body and its answer hold as JSON.
type restRequest struct {
	method, url string
	header      http.Header
	in, out     any
}

func (r restRequest) build(ctx context.Context) (*http.Request, error) {
	var body []byte
	if r.in != nil {
		encoded, err := json.Marshal(r.in)
		if err != nil {
			return nil, err
		}
		body = encoded
	}

	request, err := newRequest(ctx, r.method, r.url, "application/json", body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, r.header)
	return request, nil
}

func (c *restClient) call(ctx context.Context, r restRequest) error {
	if throttled := c.throttled.Load(); throttled != nil && time.Now().Before(throttled.until) {
		return throttled
	}

	request, err := r.build(ctx)
	if err != nil {
		return err
	}
	token, err := c.token(ctx)
	if err != nil {
		return cloudapi.CredentialsError{Err: err}
	}
	request.Header.Set("Authorization", "Bearer "+token)

	answer, err := send(c.http, request)
	if err != nil {
		return err
	}
	if answer.status/100 != 2 {
		return c.refusal(answer, token)
	}
	if r.out != nil && json.Unmarshal(answer.body, r.out) != nil {
		return c.refusal(answer, token)
	}
	return nil
}

// refusal turns an answer into an error. If the answer asks for a pause, the client sends nothing until the pause is over.
func (c *restClient) refusal(answer reply, token string) error {
	code, message := c.readError(answer.body)
	refused := &cloudapi.Refusal{Status: answer.status, Code: code, Message: cloudapi.Sanitize(message, token)}

	now := time.Now()
	pause := retry.After(answer.header, now)
	if answer.status != http.StatusTooManyRequests || pause == 0 {
		return refused
	}
	throttled := &throttledError{cause: refused, until: now.Add(min(pause, maxRetryAfter))}
	c.throttled.Store(throttled)
	return throttled
}

// token lets concurrent callers share one login. The libraries would queue the callers behind a mutex, past their deadlines.
func (c *restClient) token(ctx context.Context) (string, error) {
	login := c.loggingIn.DoChan("", func() (any, error) { return c.logIn(context.WithoutCancel(ctx)) })
	select {
	case result := <-login:
		return result.Val.(string), result.Err
	case <-ctx.Done():
		return "", errors.New("the login timed out")
	}
}

// notFound reports whether err is a 404 from the API itself, and not from a proxy on the way.
func notFound(err error) bool {
	refused := cloudapi.RefusalIn(err)
	return refused.Status == http.StatusNotFound && refused.Code != ""
}

// conflicted reports whether another writer got in the way of a conditional write.
func conflicted(err error) bool {
	status := cloudapi.RefusalIn(err).Status
	return status == http.StatusConflict || status == http.StatusPreconditionFailed
}

// retryOnConflict repeats a read and the write that depends on it, and returns the error of the last try.
// Conflicts are usual, because one record set holds the values of several challenges.
func retryOnConflict(ctx context.Context, isConflict func(error) bool, readAndWrite func() error) error {
	const tries = 8
	backoff := retry.Backoff{First: 50 * time.Millisecond, Longest: 500 * time.Millisecond, Jitter: 1}
	return backoff.Do(ctx, tries, isConflict, readAndWrite)
}

// relativeName returns a name as a zone file would have it: without the zone, or "@" for the zone itself.
func relativeName(fqdn, zone string) string {
	if strings.EqualFold(fqdn, zone) {
		return "@"
	}
	return strings.TrimSuffix(strings.ToLower(fqdn), "."+strings.ToLower(zone))
}
