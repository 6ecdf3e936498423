package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/certlet/certlet/internal/storage"
)

// Failure is an error that the CA reported, as opposed to a failure to reach the CA.
type Failure struct {
	// Status is zero for an error that the CA reports inside an order or a challenge.
	Status int
	// Type is the last part of an ACME problem's URN, or "" if the answer was not an ACME problem.
	Type, Detail string
	RetryAfter   time.Duration
}

// Failures that callers tell apart with errors.Is.
var (
	ErrNoAccount    = &Failure{Type: "accountDoesNotExist"}
	ErrUnauthorized = &Failure{Type: "unauthorized"}
	ErrNotFound     = &Failure{Status: http.StatusNotFound}
	errConflict     = &Failure{Status: http.StatusConflict}
	errNoBinding    = &Failure{Type: "externalAccountRequired"}
	errBadNonce     = &Failure{Type: "badNonce"}
	errMalformed    = &Failure{Type: "malformed"}
	errNotReady     = &Failure{Type: "orderNotReady"}
)

const noReason = "it gives no reason"

func readFailure(status int, body []byte, retryAfter time.Duration) *Failure {
	// A spec can name any server, so only the text of an ACME problem is passed on to the user.
	failure := new(Failure)
	var problem acmez.Problem
	if json.Unmarshal(body, &problem) == nil && strings.HasPrefix(problem.Type, acmez.ProblemTypeNamespace) {
		failure = failureOf(&problem)
	}
	failure.Status = status
	failure.RetryAfter = retryAfter
	return failure
}

func failureOf(problem *acmez.Problem) *Failure {
	f := &Failure{Type: cmp.Or(strings.TrimPrefix(problem.Type, acmez.ProblemTypeNamespace), "no"), Detail: problem.Detail}
	for _, sub := range problem.Subproblems {
		f.Detail += fmt.Sprintf("; %s: %s", sub.Identifier.Value, sub.Detail)
	}
	return f
}

// OrderFailure returns the CA's reason for ending an order without a certificate.
func OrderFailure(order Order) *Failure {
	if order.Error != nil {
		return failureOf(order.Error)
	}
	return &Failure{Type: "that the order is " + order.Status, Detail: noReason}
}

func (f *Failure) Error() string {
	if f.Type == "" {
		return fmt.Sprintf("the server answered %d %s", f.Status, http.StatusText(f.Status))
	}
	return fmt.Sprintf("the CA says %.300s: %.1000s", f.Type, f.Detail)
}

// Is matches a Failure of the same type or, if target has no type, of the same status.
func (f *Failure) Is(target error) bool {
	other, ok := target.(*Failure)
	if !ok {
		return false
	}
	if other.Type == "" {
		return other.Status == f.Status
	}
	return other.Type == f.Type
}

// Embedded reports whether the CA gave the error inside an order or a challenge, and not as its answer to a request.
func (f *Failure) Embedded() bool { return f.Status == 0 }

// Transient reports whether the CA is overloaded or out of order, and has not judged the request.
func (f *Failure) Transient() bool {
	return f.OutOfOrder() || f.rateLimited()
}

// OutOfOrder reports whether the fault is the CA's. An error inside an order or a challenge says so only by its type.
func (f *Failure) OutOfOrder() bool {
	return f.Status >= http.StatusInternalServerError || f.Type == "serverInternal"
}

// rateLimited also checks the type, because step-ca reports a rate limit with the status 400.
func (f *Failure) rateLimited() bool {
	return f.Status == http.StatusTooManyRequests || f.Type == "rateLimited"
}

// Premature reports whether the same request may well succeed in a moment. Let's Encrypt
// can lag in finding what it has just made, and in seeing that an order is ready.
func (f *Failure) Premature() bool {
	return f.Is(ErrNoAccount) || f.Is(ErrNotFound) || f.Is(errNotReady) || f.Is(errBadNonce)
}

// Refused reports whether err is the CA's judgement of a request.
func Refused(err error) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.Type != "" && !failure.Transient()
}

// LimitsAccount reports whether the CA asks the whole account to wait, and not only the names of r.
// It has to read the text, since no field says which limit was reached.
func (f *Failure) LimitsAccount(r storage.OrderRequest) bool {
	if !f.rateLimited() || f.RetryAfter <= 0 {
		return false
	}

	detail := strings.ToLower(f.Detail)
	mentioned := func(word string) bool { return strings.Contains(detail, strings.TrimPrefix(word, "*.")) }
	aboutNames := slices.Concat(r.DNSNames, []string{"certificates", "authorizations", "identifier", "domain"})
	return !slices.ContainsFunc(aboutNames, mentioned)
}

// LimitsOnlyNewOrders reports whether a limit on the account is Let's Encrypt's on new orders. That does not apply to
// an order which has been placed, nor to one which replaces a certificate.
func (f *Failure) LimitsOnlyNewOrders() bool {
	return strings.Contains(strings.ToLower(f.Detail), "new orders")
}
