package listener

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// handleTimeout ends before the caller gives up, so that it learns why.
	handleTimeout = 10 * time.Second
	// retrySoon is for what is under way.
	retrySoon = 2 * time.Second
)

// Limit holds each caller, on each replica, to a rate and to so many requests at once.
type Limit struct {
	key   func(Caller) string
	rates *quota.Rates
	slots *quota.Slots
	text  string
}

// NewLimit returns a Limit for the callers that have the same key, which a message can show.
func NewLimit(key func(Caller) string, perSecond, burst, atOnce int) *Limit {
	return &Limit{
		key: key, rates: quota.NewRates(time.Second/time.Duration(perSecond), burst), slots: quota.NewSlots(atOnce),
		text: fmt.Sprintf("%d requests a second, after a burst of %d, and %d at once", perSecond, burst, atOnce),
	}
}

// Call is a request whose token has been verified.
type Call[Body any] struct {
	Caller
	// Issuer is from the path, if that has one.
	Issuer string
	Body   Body
}

// Route is one operation.
type Route[Body, Answer any] struct {
	// Operation labels its metric.
	Operation, Path string
	Limit           *Limit
	// Serve returns a Refusal, a Problem, or an error that is not the caller's business.
	Serve func(context.Context, Call[Body]) (Answer, error)
}

// AddTo serves the route.
func (r Route[Body, Answer]) AddTo(l *Listener) {
	l.mux.HandleFunc("POST "+r.Path, func(w http.ResponseWriter, req *http.Request) {
		// Not a deadline, near which the ACME client would send nothing.
		ctx, cancel := context.WithCancel(daemon.OnAnyReplica(req.Context()))
		defer cancel()
		defer time.AfterFunc(handleTimeout, cancel).Stop()
		var answer Answer
		scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			token = ""
		}
		caller, err := l.tokens.verify(ctx, strings.TrimSpace(token))
		if err == nil {
			ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("caller", caller.User()))
			answer, err = r.serve(ctx, caller, req)
		}
		if err == nil {
			metrics.SigningRequests.WithLabelValues(r.Operation, "OK").Inc()
			reply(w, http.StatusOK, answer)
			return
		}
		refusal := asRefusal(err)
		metrics.SigningRequests.WithLabelValues(r.Operation, refusal.Reason).Inc()
		// Anyone can cause those, as often as they like.
		if refusal.Status != http.StatusUnauthorized && refusal.Status != http.StatusTooManyRequests &&
			refusal.Status != http.StatusServiceUnavailable {
			klog.FromContext(ctx).Info("Refused a request", "operation", r.Operation, "reason", refusal.Reason, "cause", err.Error())
		}
		refuse(w, refusal)
	})
}

func (r Route[Body, Answer]) serve(ctx context.Context, caller Caller, req *http.Request) (none Answer, _ error) {
	key := r.Limit.key(caller)
	release := r.Limit.slots.Take(key)
	if release != nil {
		defer release()
	}
	if release == nil || !r.Limit.rates.Take(key) {
		return none, &signing.Refusal{Status: http.StatusTooManyRequests, Reason: "TooManyRequests", RetryAfter: time.Second,
			Message: fmt.Sprintf("%s is past its limit of %s; try again in a moment", key, r.Limit.text)}
	}

	call := Call[Body]{Caller: caller, Issuer: req.PathValue("issuer")}
	body, err := io.ReadAll(io.LimitReader(req.Body, signing.MaxRequest+1))
	if len(body) > signing.MaxRequest {
		return none, Refusef(http.StatusRequestEntityTooLarge, "RequestTooLarge",
			"the request is larger than the limit of %d KiB; ask for fewer names", signing.MaxRequest>>10)
	} else if err != nil || json.Unmarshal(body, &call.Body) != nil {
		return none, Refusef(http.StatusBadRequest, InvalidRequest,
			"the body is not whole, or not this operation's JSON; use certlet as the client")
	}
	return r.Serve(ctx, call)
}

// InvalidRequest is the reason for what no certlet would send.
const InvalidRequest = "InvalidRequest"

// Refusef returns a Refusal.
func Refusef(status int, reason, format string, args ...any) error {
	return &signing.Refusal{Status: status, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// InvalidCSR is the Refusal for an error of pki.ParseCSR.
func InvalidCSR(err error) error { return Refusef(http.StatusBadRequest, issuer.InvalidCSR, "%v", err) }

// Answer returns what the Gate has signed, as it is sent.
func Answer(ctx context.Context, kind objects.Kind, response issuer.Response) signing.Certificate {
	metrics.Issued.WithLabelValues(string(kind), response.Issuer).Inc()
	for _, warning := range response.Warnings {
		klog.FromContext(ctx).Info("Signed with a warning", "reason", warning.Reason, "cause", warning.Message)
	}
	return signing.Certificate{
		Chain: string(pki.EncodeCertificates(response.FullChain()...)), Roots: string(pki.EncodeCertificates(response.Roots...)),
	}
}

func asRefusal(err error) *signing.Refusal {
	if refusal, ok := errors.AsType[*signing.Refusal](err); ok {
		return refusal
	}
	problem := controllers.AsProblem(err)
	switch {
	case controllers.Stale(err):
		return &signing.Refusal{Status: http.StatusServiceUnavailable, Reason: workloop.WriteConflict, RetryAfter: time.Second,
			Message: "another replica wrote at the same time; try again"}
	case problem == nil:
		return &signing.Refusal{Status: http.StatusInternalServerError, Reason: workloop.RequestFailed, RetryAfter: retrySoon,
			Message: "a request to the API server or to the CA failed; if this lasts, see the log of the certlet that signs"}
	}
	refusal := &signing.Refusal{Status: http.StatusUnprocessableEntity, Reason: problem.Reason, Message: problem.Message}
	switch {
	case errors.As(err, &objects.Waiting{}):
		refusal.Status, refusal.RetryAfter = http.StatusServiceUnavailable, retrySoon
	case policy.Refused(err):
		refusal.Status = http.StatusForbidden
	}
	return refusal
}

func notServed(w http.ResponseWriter, _ *http.Request) {
	refuse(w, &signing.Refusal{Status: http.StatusNotFound, Reason: "NotServed",
		Message: "this certlet does not serve that; remote Issuers need its controller signer, and pods identities"})
}

func refuse(w http.ResponseWriter, refusal *signing.Refusal) {
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	reply(w, refusal.Status, refusal)
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// A caller that has gone asks again.
	_ = json.NewEncoder(w).Encode(body)
}
