package acme

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"
)

// Failure is the CA's own "no".
type Failure struct {
	Status int
	// Type is the last part of an ACME problem's URN, or "" if the answer was none.
	Type, Detail string
	RetryAfter   time.Duration
}

// Failures that callers tell apart with errors.Is.
var (
	ErrNoAccount = &Failure{Type: "accountDoesNotExist"}
	ErrNotFound  = &Failure{Status: http.StatusNotFound}
	errNoBinding = &Failure{Type: "externalAccountRequired"}
	errBadNonce  = &Failure{Type: "badNonce"}
)

func readFailure(response *http.Response, body []byte) *Failure {
	var problem acmez.Problem
	if json.Unmarshal(body, &problem) != nil || !strings.HasPrefix(problem.Type, acmez.ProblemTypeNamespace) {
		// A spec can name any server, so what others say is not passed on.
		return &Failure{Status: response.StatusCode}
	}
	problem.Status = response.StatusCode
	return failureOf(&problem)
}

func failureOf(problem *acmez.Problem) *Failure {
	f := &Failure{Status: problem.Status, Type: strings.TrimPrefix(problem.Type, acmez.ProblemTypeNamespace), Detail: problem.Detail}
	for _, sub := range problem.Subproblems {
		f.Detail += fmt.Sprintf("; %s: %s", sub.Identifier.Value, sub.Detail)
	}
	return f
}

func (f *Failure) Error() string {
	if f.Type == "" {
		return fmt.Sprintf("the server answered %d %s", f.Status, http.StatusText(f.Status))
	}
	return fmt.Sprintf("the CA says %s: %.1000s", f.Type, f.Detail)
}

// Is matches a Failure of the same type or, if target has none, status.
func (f *Failure) Is(target error) bool {
	other, ok := target.(*Failure)
	return ok && (other.Type != "" && other.Type == f.Type || other.Type == "" && other.Status == f.Status)
}

// Transient reports whether the CA is overloaded or out of order, and has not judged the request.
func (f *Failure) Transient() bool {
	return f.Status >= http.StatusInternalServerError || f.Status == http.StatusTooManyRequests
}
