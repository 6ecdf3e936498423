package certificates

import (
	"context"
	"sync"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// failingAfter is how long an Issuer must refuse before it counts as failing. The wait keeps the order of the objects
	// in a kubectl apply from mattering.
	failingAfter = 30 * time.Second
	// stuckAfter is how long an Issuer may keep a Certificate waiting before it counts as failing.
	stuckAfter = 10 * time.Minute
	// fallbackTurn is how long an order stays with the fallback Issuer. The Issuers take turns, since a Certificate has one order at a time.
	fallbackTurn = time.Hour
)

// issuerOf returns the Issuer by which the stored certificate is judged.
func issuerOf(wanted *spec.Certificate, stored storage.TLS) string {
	if fallback := wanted.FallbackIssuerRef; fallback != nil && stored.Issuer == fallback.Name {
		return fallback.Name
	}
	return wanted.IssuerRef.Name
}

func (s state) onFallback() bool { return s.issuerName != s.spec.IssuerRef.Name }

// fallbackDue returns when the fallback Issuer may replace the stored certificate. If that works, it is in the last tenth of its life.
func (s state) fallbackDue() time.Time {
	end := s.worksUntil()
	if end.IsZero() {
		return s.now
	}
	if s.onFallback() && s.reissueCause().kind != causeScheduled {
		// The stored certificate is from the fallback too, so waiting gains nothing.
		return s.now
	}
	return end.Add(-end.Sub(s.stored.Cert.NotBefore) / 10)
}

// issueOrFallBack asks the Issuer in issuerRef for a certificate and, if that Issuer is failing, the fallback Issuer.
// It also returns the state with respect to the Issuer that it asked last.
func (c *controller) issueOrFallBack(ctx context.Context, obj *objects.Object, s state, why cause) (issuer.Response, state, error) {
	first := c.withIssuer(ctx, obj, s, s.spec.IssuerRef.Name)
	if s.spec.FallbackIssuerRef == nil {
		issued, err := c.issue(ctx, obj, first, why)
		return issued, first, err
	}

	turnEnds := c.gate.FallbackSince(ctx, obj.ID.Name).Add(fallbackTurn)
	if s.now.Before(turnEnds) && first.needsOrder() {
		// The fallback has the order. When its turn ends, the first Issuer gets its full time again.
		c.failures.forget(obj.ID.Name)
		controllers.WakeAt(ctx, turnEnds)
		return c.fallBack(ctx, obj, s, why, "did not sign in time")
	}

	issued, err := c.issue(ctx, obj, first, why)
	if !c.fallsBack(ctx, obj, s, err) {
		return issued, first, err
	}
	return c.fallBack(ctx, obj, s, why, "is failing: "+workloop.Explain(err).Message)
}

// fallBack asks the fallback Issuer for a certificate. trouble tells the user what is wrong with the first Issuer.
func (c *controller) fallBack(
	ctx context.Context, obj *objects.Object, s state, why cause, trouble string,
) (issuer.Response, state, error) {
	explanation := "Issuer " + s.spec.IssuerRef.Name + " " + trouble
	fallback := c.withIssuer(ctx, obj, s, s.spec.FallbackIssuerRef.Name)

	issued, err := c.issue(ctx, obj, fallback, why)
	if problem := controllers.AsProblem(err); problem != nil {
		err = controllers.Problemf(problem.Reason, "the fallback Issuer %s is being tried: %s. %s",
			fallback.issuerName, problem.Message, explanation)
	}
	issued.Warnings = append(issued.Warnings, controllers.Problem{Reason: "FallingBack", Message: explanation})
	return issued, fallback, err
}

// withIssuer returns s as judged by the named Issuer.
func (c *controller) withIssuer(ctx context.Context, obj *objects.Object, s state, issuerName string) state {
	if issuerName == s.issuerName {
		return s
	}
	other := c.judge(ctx, obj, issuerName, content{secret: s.secret, stored: s.stored, guarded: s.guarded})
	other.lost = s.lost
	return other
}

func (s state) needsOrder() bool { return s.issuer != nil && !s.issuer.Spec.SignsAtOnce() }

// fallsBack reports whether to turn to the fallback after the first Issuer has answered with err.
// If it is too early for that, it sets a timer.
func (c *controller) fallsBack(ctx context.Context, obj *objects.Object, s state, err error) bool {
	if workloop.Transient(ctx, err) {
		return false
	}
	if err == nil || policy.Refused(err) {
		// An Issuer whose policy refuses is working.
		c.failures.forget(obj.ID.Name)
		return false
	}

	failingSince := c.failures.note(obj, s.now)
	due := dates.Latest(failingSince.Add(s.patienceWith(err)), s.fallbackDue())
	if !s.now.Before(due) {
		return true
	}

	controllers.WakeAt(ctx, due)
	if due.Sub(s.now) <= failingAfter {
		// The time of the failure is kept only in memory. So --once must wait, or its next run would count from zero again.
		workloop.BePatient(ctx, failingAfter)
	}
	return false
}

// patienceWith returns how long the first Issuer may go on answering with err. A leaked key must be replaced at once.
func (s state) patienceWith(err error) time.Duration {
	switch isWaiting := objects.IsWaiting(err); {
	case s.verdict.KeyIsLost() && !isWaiting:
		return 0
	case s.verdict.KeyIsLost() || !isWaiting:
		return failingAfter
	}
	return stuckAfter
}

// failures holds, by Certificate, since when its first Issuer has not signed.
type failures struct {
	mu    sync.Mutex
	since map[string]failure
}

type failure struct {
	specHash string
	began    time.Time
}

// note records a failure, and returns when the failures for this version of the spec began.
func (f *failures) note(obj *objects.Object, now time.Time) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.since[obj.ID.Name].specHash != obj.SpecHash {
		f.since[obj.ID.Name] = failure{specHash: obj.SpecHash, began: now}
	}
	return f.since[obj.ID.Name].began
}

func (f *failures) forget(certificate string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.since, certificate)
}
