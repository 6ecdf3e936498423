package orders

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/pkg/controllers"
)

// usualValidation is how long a CA may take to validate before certlet fetches the authorizations to look for an error.
const usualValidation = 10 * time.Second

// validate takes the next step of a pending order.
func (r *run) validate(ctx context.Context, session *protocol.Session, order protocol.Order) error {
	now := r.clock.Now()
	retryAfter := session.RetryAfter()
	accepted := !r.Accepted.IsZero() && r.Config == r.settings
	if accepted && r.Queued == 0 && now.Sub(r.Accepted) <= usualValidation {
		r.poll(ctx, retryAfter, order)
		return nil
	}

	if err := session.Fetch(ctx, order, r.authorizations); err != nil {
		return err
	}
	if failure, status := r.authorizations.Failure(); status == protocol.Invalid {
		r.abandon()
		return failure
	}

	// Queued names get their turn once all others are valid.
	onlyQueuedLeft := r.Queued > 0 && len(r.authorizations.Unvalidated()) <= r.Queued
	if !accepted || onlyQueuedLeft {
		r.Accepted = time.Time{}
		r.Config = r.settings
		r.Expires = dates.Latest(order.Expires, now.Add(time.Minute)).Truncate(time.Second).UTC()
		challenges, err := r.createChallenges(ctx)
		if err != nil {
			return err
		}
		if r.awaitsChallenges(ctx) {
			return nil
		}
		if err := session.Accept(ctx, challenges); err != nil {
			return err
		}
		retryAfter = session.RetryAfter()
	}

	failure, status := r.authorizations.Failure()
	switch status {
	case protocol.Invalid:
		r.abandon()
		return failure
	case protocol.Pending:
		// step-ca tries once each time that it is asked.
		r.Accepted = time.Time{}
		return validationError{failure}
	}

	r.poll(ctx, retryAfter, order)
	if failure != nil {
		r.Backoff.Problem = &controllers.Problem{Reason: reasonValidationFailing, Message: failure.Error() + "; the CA is still trying"}
	}
	return nil
}

// createChallenges writes a Secret for each challenge, for the challenges controller. It returns the CA's matching challenges.
func (r *run) createChallenges(ctx context.Context) ([]*protocol.Challenge, error) {
	plan, err := planChallenges(r.account.Config, r.Request, protocol.Thumbprint(r.account.Key), r.authorizations.Unvalidated())
	// After an error the plan is empty, so the challenges of an earlier plan are cleaned up.
	r.Challenges = slices.Sorted(maps.Keys(plan.records))
	r.Queued = plan.queued
	if err != nil {
		return nil, err
	}

	// The order is stored first, because the challenges controller deletes a challenge that no order lists.
	if err := r.save(ctx); err != nil {
		return nil, err
	}
	for name, record := range plan.records {
		if r.secrets.Own().Get(ctx, name) != nil {
			continue
		}
		if _, err := r.secrets.Save(ctx, r.ownerID(), nil, acme.Secret(nil, name, record)); err != nil {
			return nil, storeError{err}
		}
	}
	return plan.challenges, nil
}
