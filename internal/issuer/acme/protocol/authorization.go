package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// parallelRequests is how many requests one Session makes at once, for an order with many names.
const parallelRequests = 5

// Authorizations holds the authorizations of one order that have been read, by URL. If they are given the same map
// again, Fetch and Accept go on where an error stopped them.
type Authorizations map[string]*Authorization

// Fetch adds the order's authorizations that are missing from known.
func (s *Session) Fetch(ctx context.Context, order Order, known Authorizations) error {
	if len(order.Authorizations) > len(order.Identifiers)+maxListed {
		return fmt.Errorf("%w: it lists %d authorizations for %d names", errNotACME, len(order.Authorizations), len(order.Identifiers))
	}
	var mu sync.Mutex
	missing := slices.DeleteFunc(slices.Clone(order.Authorizations), func(url string) bool { return known[url] != nil })
	return inParallel(missing, func(url string) error {
		authorization := new(Authorization)
		if err := s.post(ctx, url, nil).decode(authorization); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		known[url] = authorization
		return nil
	})
}

// Accept asks the CA to validate those of the challenges that are pending, and updates each from its answer.
func (s *Session) Accept(ctx context.Context, challenges []*Challenge) error {
	pending := slices.DeleteFunc(slices.Clone(challenges), func(c *Challenge) bool { return c.Status != Pending })
	return inParallel(pending, func(challenge *Challenge) error {
		var answer Challenge
		err := s.post(ctx, challenge.URL, struct{}{}).decode(&answer)
		if errors.Is(err, errConflict) {
			// The CA has already been asked, and is validating.
			challenge.Status = Processing
			return nil
		}
		if err != nil {
			return err
		}
		challenge.Status = answer.Status
		challenge.Error = answer.Error
		if answer.Status == Pending && answer.Error == nil {
			// Let's Encrypt calls it pending while it validates.
			challenge.Status = Processing
		}
		return nil
	})
}

// inParallel begins no more calls after one has failed, and lets those under way finish.
func inParallel[T any](items []T, call func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(parallelRequests)
	for _, item := range items {
		group.Go(func() error {
			if failed.Err() != nil {
				return nil
			}
			return call(item)
		})
	}
	return group.Wait()
}

// NameOf returns the name that an authorization is for, as it was ordered.
func NameOf(a *Authorization) string {
	// Some CAs give both the wildcard's flag and its prefix.
	return strings.ToLower(strings.Replace(a.IdentifierValue(), "*.*.", "*.", 1))
}

// Unvalidated returns the authorizations that are not valid, sorted by name.
func (all Authorizations) Unvalidated() (left []*Authorization) {
	for _, authorization := range all {
		if authorization.Status != Valid {
			left = append(left, authorization)
		}
	}
	slices.SortFunc(left, func(a, b *Authorization) int { return strings.Compare(NameOf(a), NameOf(b)) })
	return left
}

// Failure returns why the validation of a name has failed, or nil. The status is Invalid if the failure is final,
// Processing if the CA will try again by itself, and Pending if the CA must be asked to try again.
func (all Authorizations) Failure() (failure *Failure, status string) {
	for _, authorization := range all.Unvalidated() {
		name := NameOf(authorization)
		ended := authorization.Status != Pending
		for _, challenge := range authorization.Challenges {
			if challenge.Error == nil || challenge.Status == Valid {
				continue
			}
			found := failureOf(challenge.Error)
			found.Detail = fmt.Sprintf("%s for %s: %s", challenge.Type, name, found.Detail)
			// step-ca leaves the authorization of an invalid challenge pending.
			if ended || challenge.Status == Invalid {
				return found, Invalid
			}
			if failure == nil {
				failure = found
				status = challenge.Status
			}
		}
		if ended {
			return &Failure{Type: "that the authorization for " + name + " is " + authorization.Status, Detail: noReason}, Invalid
		}
	}
	return failure, status
}
