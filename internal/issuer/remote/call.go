package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"regexp"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/breaker"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// soonestRetry keeps a signer from making certlet spin.
const soonestRetry = time.Second

// retryUnreachable is the wait after a signer could not be reached: 5 seconds, with the usual poll period. It is also
// how long calls then fail at once, so that a signer that hangs cannot hold every worker.
func (t *Type) retryUnreachable() time.Duration { return t.env.PollPeriod / 6 }

// latestRetry is the longest that a signer can make certlet stay away: 10 minutes, with the usual poll period.
func (t *Type) latestRetry() time.Duration { return 20 * t.env.PollPeriod }

// unreachable is an error on the way to the signer, as opposed to an error of the API server.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// call sends one request to the signer. Pass its error to explain.
func call[Answer, Request any](
	ctx context.Context, t *Type, config *spec.Remote, known state, operation string, request Request,
) (answer Answer, err error) {
	roots := known.serverRoots(config)
	audience := signing.Audience(config.URL())
	token, err := t.token(ctx, config.Account(t.env.Accounts.Allowed), audience)
	if err != nil {
		return answer, err
	}

	// The roots are part of the key, so that an Issuer with stale roots does not fail the other Issuers of the same signer.
	circuit := t.breakers.of(audience + names.Hash(pki.EncodeCertificates(roots...)))
	// The breaker must set no timer, since explain sets one that suits the error.
	unobserved := observe.Ignore(ctx)
	if err := circuit.Admit(unobserved); err != nil {
		return answer, err
	}

	caller := signing.Caller{Server: config.URL(), Roots: pki.Pool(roots), Token: token, Dial: t.env.Dial}
	answer, err = signing.Call[Answer](ctx, caller, signing.IssuerPath(config.Issuer, operation), request)
	refusal, refused := errors.AsType[*signing.Refusal](err)
	switch {
	case refused && refusal.Status == http.StatusTooManyRequests:
		circuit.Failed(unobserved, err, always(soonestRetry))
	case refused || err == nil:
		circuit.Succeeded()
	case ctx.Err() != nil:
		circuit.Abandoned()
	default:
		err = unreachable{err}
		circuit.Failed(unobserved, err, always(t.retryUnreachable()))
	}
	return answer, err
}

func (t *Type) token(ctx context.Context, account, audience string) (string, error) {
	if account == "" {
		return "", controllers.Problemf("CredentialNotAllowed", "a remote Issuer shows a ServiceAccount's token, and may use none; "+
			"run kubectl create serviceaccount signer-client, and install certlet with --issuer-service-accounts=signer-client")
	}
	if known, ok := t.tokens.Get(account + audience); ok {
		return known.(string), nil
	}

	// The audience names the server, so the ServiceAccount need not list the server as a place that its tokens may go to.
	token, err := t.env.Accounts.RequestToken(ctx, account, nil, []string{audience})
	if err != nil {
		return "", err
	}
	t.tokens.Set(account+audience, token, storage.TokenLifetime/2)
	return token, nil
}

// reasonShape matches what a condition takes as its reason. The signer belongs to another team, and may say anything.
var reasonShape = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,63}$`)

// explain turns an error of call into a Problem, and sets the timer for the next try.
func (t *Type) explain(ctx context.Context, config *spec.Remote, err error) error {
	if refusal, ok := errors.AsType[*signing.Refusal](err); ok {
		return t.explainRefusal(ctx, config, refusal)
	}
	if _, ok := errors.AsType[unreachable](err); !ok {
		return err
	}

	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		t.retryAfter(ctx, t.env.PollPeriod)
		return controllers.Problemf("SignerNotTrusted", "%s does not show a certificate that certlet can trust (%s); "+
			"check remote.server, and paste the present certlet-ca-bundle of that namespace into remote.caBundle, "+
			"or apply a new file from certlet tenant add",
			config.URL(), diag.Steady(cause.Err.Error()))
	}
	t.retryAfter(ctx, t.retryUnreachable())
	workloop.GiveUp(ctx)
	return controllers.Problemf("SignerUnreachable", "the signer at %s cannot be reached (%s); certlet keeps trying. "+
		"Check remote.server, NetworkPolicies, and that its certlet runs the signer controller", config.URL(), diag.Steady(err.Error()))
}

func (t *Type) explainRefusal(ctx context.Context, config *spec.Remote, refusal *signing.Refusal) error {
	if !reasonShape.MatchString(refusal.Reason) {
		t.retryAfter(ctx, t.env.PollPeriod)
		return unusable(config, errors.New("its reason is not a word"))
	}

	t.retryAfter(ctx, cmp.Or(refusal.RetryAfter, t.env.PollPeriod))
	const format = "the signer at %s says: %s"
	switch refusal.Status {
	case http.StatusTooManyRequests:
		return objects.Queued(objects.Waitingf(refusal.Reason, format, config.URL(), refusal.Message))
	case http.StatusServiceUnavailable:
		return objects.Waitingf(refusal.Reason, format, config.URL(), refusal.Message)
	}
	return controllers.Problemf(refusal.Reason, format, config.URL(), refusal.Message)
}

// refusalInterval is the time that each refused object adds to the wait of all, so that together they ask ten times a second.
const refusalInterval = 100 * time.Millisecond

// spaceOut lengthens the wait after a refusal if many objects are refused. Their repeats would use up the namespace's
// share of the signer, and keep good requests waiting.
func (t *Type) spaceOut(requester issuer.Requester, err error) error {
	refusal, ok := errors.AsType[*signing.Refusal](err)
	if !ok || refusal.RetryAfter > 0 {
		return err
	}
	t.refused.Set(requester.String(), struct{}{}, 2*t.latestRetry())
	spaced := *refusal
	spaced.RetryAfter = t.env.PollPeriod
	if mean := time.Duration(t.refused.Len()) * refusalInterval; mean > t.env.PollPeriod {
		spaced.RetryAfter = retry.Backoff{First: mean / 2, Longest: mean / 2, Jitter: 2}.Delay(0)
	}
	return &spaced
}

// retryAfter sets the sync's timer, within the bounds that no signer can move.
func (t *Type) retryAfter(ctx context.Context, wait time.Duration) {
	wait = min(max(wait, soonestRetry), t.latestRetry())
	controllers.WakeAt(ctx, t.env.Clock.Now().Add(wait))
}

func unusable(config *spec.Remote, why error) error {
	return controllers.Problemf("SignerAnswerUnusable", "the answer of the signer at %s is of no use: %v; tell whoever runs it",
		config.URL(), why)
}

// breakers holds a circuit breaker for each signer that has been called lately.
type breakers struct {
	mu       sync.Mutex
	byServer *lru.Cache
}

func newBreakers() *breakers { return &breakers{byServer: lru.New(1024)} }

func (b *breakers) of(server string) *breaker.Breaker {
	b.mu.Lock()
	defer b.mu.Unlock()
	if known, ok := b.byServer.Get(server); ok {
		return known.(*breaker.Breaker)
	}
	// The pauses are real time, whatever clock dates certificates.
	created := breaker.New(clock.RealClock{}, signing.CallTimeout)
	b.byServer.Add(server, created)
	return created
}

// always returns a back-off that does not grow.
func always(pause time.Duration) retry.Backoff { return retry.Backoff{First: pause, Longest: pause} }
