package orders

import (
	"context"
	"regexp"
	"slices"

	"github.com/certlet/certlet/internal/acme"
	"github.com/certlet/certlet/internal/acmestate"
	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// authorize hands out the challenges and, once all are ready, has the CA validate them.
func (r *run) authorize(ctx context.Context, session *acme.Session, order acme.Placed) error {
	authorizations, err := session.Unvalidated(order)
	if err != nil {
		return err
	}
	var offers []acme.Offer
	tasks, taken := map[string]*acmestate.Challenge{}, map[string]bool{}
	r.Challenges, r.Queued = nil, 0
	for _, authorization := range authorizations {
		offer, task, err := r.choose(authorization)
		if err != nil {
			r.Challenges = nil
			return err
		}
		if task.Exclusive() && taken[task.Domain()] {
			r.Queued++
			continue
		}
		taken[task.Domain()] = task.Exclusive()
		// Orders that share an authorization share its challenge.
		name := names.ChallengePrefix + names.Hash([]byte(offer.URL+acmestate.Hash(task.Solver)))
		offers, tasks[name], r.Challenges = append(offers, offer), task, append(r.Challenges, name)
	}
	slices.Sort(r.Challenges)
	// A challenge that no stored order lists is swept up.
	if err := r.save(ctx); err != nil {
		return err
	}
	for name, task := range tasks {
		if r.secrets.Own().Get(ctx, name) == nil {
			if _, err := r.secrets.Put(ctx, acmestate.Secret(nil, name, task)); err != nil {
				return storeError{err}
			}
		}
	}
	if r.awaitsChallenges(ctx) {
		return nil
	}
	for _, offer := range offers {
		if offer.Status == acme.Pending {
			if err := session.Accept(offer); err != nil {
				return err
			}
		}
	}
	r.poll(ctx, session)
	return nil
}

// turnHasCome reports whether only the queued names are still to be validated.
func (r *run) turnHasCome(session *acme.Session, order acme.Placed) bool {
	if r.Queued == 0 {
		return false
	}
	// After an error, the next poll asks again.
	left, err := session.Unvalidated(order)
	return err == nil && len(left) <= r.Queued
}

// token is what RFC 8555 allows. It goes into a URL and an Ingress.
var token = regexp.MustCompile(`^[\w-]+$`)

func (r *run) choose(authorization acme.Authorization) (acme.Offer, *acmestate.Challenge, error) {
	name := authorization.IdentifierValue()
	offerFor := func(solver *spec.Solver) int {
		return slices.IndexFunc(authorization.Challenges, func(offer acme.Offer) bool {
			return offer.Type == "dns-01" && solver.DNS01 != nil || offer.Type == "http-01" && solver.HTTP01 != nil
		})
	}
	solver := r.signer.Spec.ACME.SolverFor(name, r.Request.Labels, func(solver *spec.Solver) bool { return offerFor(solver) >= 0 })
	if solver == nil {
		return acme.Offer{}, nil, controllers.Problemf("NoSolver", "no solver of Issuer %s fits %s; add one whose selector matches it. A wildcard needs dns01", r.Request.Issuer, name)
	}
	offer := authorization.Challenges[offerFor(solver)]
	if !token.MatchString(offer.Token) || !r.Request.Names(name) {
		return offer, nil, &acme.Failure{Type: "something that breaks RFC 8555", Detail: "a challenge has a bad token, or is for a name that was not ordered"}
	}
	// The answer is worked out here, and never taken from the CA.
	offer.KeyAuthorization = offer.Token + "." + acme.Thumbprint(r.signer.Account.Key)
	task := &acmestate.Challenge{Name: name, Token: offer.Token, Answer: offer.KeyAuthorization, Solver: *solver}
	if solver.DNS01 != nil {
		task.Answer = offer.DNS01KeyAuthorization()
	}
	return offer, task, nil
}
