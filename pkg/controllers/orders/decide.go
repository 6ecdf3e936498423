package orders

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/dns01"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// failureThreshold is how often an order must fail before certlet suspects the order itself, and not the CA.
	failureThreshold = 3

	reasonValidationFailing = "ValidationFailing"
)

// nextRequest returns what to order.
func nextRequest(order *storage.Order) storage.OrderRequest {
	request := order.Request
	if failures := order.Backoff.Failures; failures >= failureThreshold && failures%2 == 1 {
		// Some CAs answer a replacement that they dislike with a server error. Others exempt a replacement from their
		// rate limits. So the tries alternate.
		request.Replaces = ""
	}
	return request
}

// isHeldBy reports whether an order must wait for a limit on its account.
func isHeldBy(order *storage.Order, limit storage.Backoff) bool {
	isNew := order.URL == "" && order.Request.Replaces == ""
	return isNew || !limit.OnlyNewOrders
}

// keepsProgress reports whether the authorizations that were read before an error are worth keeping for the next try.
func keepsProgress(err error) bool {
	if failure, answered := errors.AsType[*protocol.Failure](err); answered {
		return !failure.Embedded() && failure.Transient()
	}
	_, noAnswer := errors.AsType[*url.Error](err)
	return noAnswer || errors.Is(err, protocol.ErrOutOfTime) || errors.Is(err, context.DeadlineExceeded)
}

// validationError is a failed validation that the CA will try again if asked. It does not unwrap, since it is no refusal.
type validationError struct{ failure *protocol.Failure }

func (e validationError) Error() string { return e.failure.Error() }

// isFinal reports whether the CA would give the same refusal again.
func isFinal(err error) bool {
	failure, _ := errors.AsType[*protocol.Failure](err)
	return protocol.Refused(err) && !failure.Premature()
}

// recovery is what follows an error.
type recovery struct {
	backoff storage.Backoff
	// abandon means that the next try places a new order.
	abandon bool
	// register means that the account must be checked with the CA first.
	register bool
}

func afterError(order *storage.Order, err error, accountURL string, now time.Time, config string) recovery {
	reason := "OrderFailed"
	if errors.As(err, new(validationError)) {
		reason = reasonValidationFailing
	}
	next := recovery{backoff: acme.BackoffAfter(order.Backoff, err, reason, now, config)}
	failure, answered := errors.AsType[*protocol.Failure](err)
	if !answered || failure.Embedded() {
		return next
	}

	if failure.LimitsAccount(order.Request) {
		next.backoff.Account = accountURL
		next.backoff.OnlyNewOrders = failure.LimitsOnlyNewOrders()
	}
	// The CA has lost the order or a part of it, or will not go on with it.
	hopeless := failure.Is(protocol.ErrNotFound) || isFinal(err)
	next.abandon = hopeless && order.Backoff.Failures >= failureThreshold
	// A deactivated account is unauthorized.
	next.register = failure.Is(protocol.ErrNoAccount) || failure.Is(protocol.ErrUnauthorized)
	return next
}

// challengePlan is how an order's names are to be proved.
type challengePlan struct {
	// records are for the challenges controller, by their Secret's name. challenges are the matching objects at the CA.
	records    map[string]*acme.Challenge
	challenges []*protocol.Challenge
	// queued is how many names must wait, since their solver holds one value to a domain.
	queued int
}

func planChallenges(
	issuer *spec.ACME, request storage.OrderRequest, thumbprint string, pending []*protocol.Authorization,
) (challengePlan, error) {
	plan := challengePlan{records: map[string]*acme.Challenge{}}
	taken := map[string]bool{}
	for _, authorization := range pending {
		challenge, record, err := chooseChallenge(issuer, request, thumbprint, authorization)
		if err != nil {
			return challengePlan{}, err
		}

		single := dns01.TraitsOf(record.Solver.DNS01).SingleValue
		if single && taken[record.Domain()] {
			plan.queued++
			continue
		}
		taken[record.Domain()] = single

		// Orders that share an authorization share its challenge.
		id := names.Hash([]byte(challenge.URL + acme.Hash(record.Solver)))
		plan.records[records.Challenge.Name(id)] = record
		plan.challenges = append(plan.challenges, challenge)
	}
	return plan, nil
}

// token matches the tokens that RFC 8555 allows. They are checked because they go into a URL and an Ingress.
var token = regexp.MustCompile(`^[\w-]+$`)

func chooseChallenge(
	issuer *spec.ACME, request storage.OrderRequest, thumbprint string, authorization *protocol.Authorization,
) (*protocol.Challenge, *acme.Challenge, error) {
	name := protocol.NameOf(authorization)
	challengeFor := func(solver *spec.Solver) int {
		return slices.IndexFunc(authorization.Challenges, func(c protocol.Challenge) bool {
			return (c.Type == "dns-01" && solver.DNS01 != nil) || (c.Type == "http-01" && solver.HTTP01 != nil)
		})
	}
	solver := issuer.SolverFor(name, request.Labels, func(solver *spec.Solver) bool { return challengeFor(solver) >= 0 })
	if solver == nil {
		return nil, nil, controllers.Problemf("NoSolver",
			"no solver of Issuer %s fits %s; add one whose selector matches it. A wildcard needs dns01", request.Issuer, name)
	}

	challenge := &authorization.Challenges[challengeFor(solver)]
	if !token.MatchString(challenge.Token) || !protocol.Asks(request, name) {
		return nil, nil, &protocol.Failure{
			Type: "something that breaks RFC 8555", Detail: "a challenge has a bad token, or is for a name that was not ordered",
		}
	}

	// The answer is worked out here, and never taken from the CA.
	challenge.KeyAuthorization = challenge.Token + "." + thumbprint
	record := &acme.Challenge{Name: name, Token: challenge.Token, Answer: challenge.KeyAuthorization, Solver: request.Solver.Apply(*solver)}
	if solver.DNS01 != nil {
		record.Answer = challenge.DNS01KeyAuthorization()
	}
	return challenge, record, nil
}
