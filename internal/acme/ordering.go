package acme

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/certlet/certlet/internal/pki"
)

// What the CA holds, as the library has it.
type (
	// Placed is an order.
	Placed = acmez.Order
	// Authorization is one name of an order.
	Authorization = acmez.Authorization
	// Offer is a challenge.
	Offer = acmez.Challenge
)

// States of those.
const (
	Pending    = acmez.StatusPending
	Ready      = acmez.StatusReady
	Processing = acmez.StatusProcessing
	Valid      = acmez.StatusValid
)

// maxListed bounds the search among an account's orders.
const maxListed = 200

// Place makes a new order.
func (s *Session) Place(r Request, now time.Time) (Placed, error) {
	order := Placed{Identifiers: r.identifiers(), Profile: r.Profile}
	if r.Lifetime > 0 {
		order.NotAfter = new(now.Add(r.Lifetime).Truncate(time.Second).UTC())
	}
	if directory, err := s.client.GetDirectory(s.ctx); err == nil && directory.RenewalInfo != "" {
		order.Replaces = r.Replaces
	}
	placed, err := s.client.NewOrder(s.ctx, s.account, order)
	if err = s.explain(err); err != nil && order.Replaces != "" && s.ctx.Err() == nil {
		// The CA may not agree that it is a replacement: of another account's certificate, say.
		r.Replaces = ""
		return s.Place(r, now)
	}
	return placed, err
}

var nextPage = regexp.MustCompile(`<([^>]+)>;\s*rel="?next"?`)

// Recover looks among an account's orders for one that was placed for r and then
// lost sight of. A CA without that list, such as Let's Encrypt, gives it back from Place.
func (s *Session) Recover(list string, r Request, taken func(url string) bool) (url string, err error) {
	var urls []string
	for pages := 0; list != "" && pages < maxListed; pages++ {
		// The library has no call for the list, but this makes the same request.
		if _, err := s.Order(list); err != nil && s.ctx.Err() != nil {
			return "", err
		}
		var page struct {
			Orders []string `json:"orders"`
		}
		next := nextPage.FindStringSubmatch(strings.Join(s.header.Values("Link"), ","))
		if list = ""; json.Unmarshal(s.body, &page) == nil && next != nil {
			list = next[1]
		}
		urls = append(urls, page.Orders...)
	}
	wanted := r.identifiers()
	for _, url := range slices.Backward(urls[max(len(urls)-maxListed, 0):]) {
		if taken(url) {
			continue
		}
		order, err := s.Order(url)
		if s.ctx.Err() != nil {
			return "", err
		}
		open := err == nil && (order.Status == Pending || order.Status == Ready) && (r.Profile == "" || order.Profile == r.Profile)
		if open && len(order.Identifiers) == len(wanted) && !slices.ContainsFunc(wanted, func(id acmez.Identifier) bool { return !slices.Contains(order.Identifiers, id) }) {
			return url, nil
		}
	}
	return "", nil
}

// Order fetches one.
func (s *Session) Order(url string) (Placed, error) {
	order, err := s.client.GetOrder(s.ctx, s.account, Placed{Location: url})
	return order, s.explain(err)
}

// Unvalidated returns the authorizations of an order that are pending, sorted by name.
func (s *Session) Unvalidated(order Placed) ([]Authorization, error) {
	all, err := s.authorizations(order)
	slices.SortFunc(all, func(a, b Authorization) int { return strings.Compare(a.IdentifierValue(), b.IdentifierValue()) })
	return slices.DeleteFunc(all, func(a Authorization) bool { return a.Status != Pending }), err
}

func (s *Session) authorizations(order Placed) (all []Authorization, err error) {
	for _, url := range order.Authorizations {
		authorization, err := s.client.GetAuthorization(s.ctx, s.account, url)
		if err != nil {
			return nil, s.explain(err)
		}
		all = append(all, authorization)
	}
	return all, nil
}

// ChallengeFailure returns the first error on an order's challenges, or nil.
func (s *Session) ChallengeFailure(order Placed) *Failure {
	// It only adds detail, so it can do without.
	authorizations, _ := s.authorizations(order)
	for _, authorization := range authorizations {
		for _, offer := range authorization.Challenges {
			if offer.Error != nil {
				return &Failure{Type: failureOf(offer.Error).Type, Detail: fmt.Sprintf("%s for %s: %s", offer.Type, authorization.IdentifierValue(), offer.Error.Detail)}
			}
		}
	}
	return nil
}

// Verdict returns why an order has ended without a certificate.
func (s *Session) Verdict(order Placed) *Failure {
	if failure := s.ChallengeFailure(order); failure != nil {
		return failure
	}
	if order.Error != nil {
		failure := failureOf(order.Error)
		failure.Status = 0
		return failure
	}
	return &Failure{Type: "that the order is " + order.Status, Detail: "it gives no reason"}
}

// Accept asks the CA to validate.
func (s *Session) Accept(offer Offer) error {
	_, err := s.client.InitiateChallenge(s.ctx, s.account, offer)
	return s.explain(err)
}

// Finalize sends the request for the certificate, and waits a little for that.
func (s *Session) Finalize(order Placed, csr []byte) (Placed, error) {
	// The library would sleep through any Retry-After.
	ctx, cancel := context.WithTimeout(s.ctx, finalizeTimeout)
	defer cancel()
	order, err := s.client.FinalizeOrder(ctx, s.account, order, csr)
	if err = s.explain(err); order.Status != Ready && s.ctx.Err() == nil {
		// The order's new state says the rest.
		return order, nil
	}
	return order, err
}

// Download returns the chain whose top is issued by the preferred name, or else the CA's first.
func (s *Session) Download(order Placed, preferred string) ([]*x509.Certificate, error) {
	// The library asks for renewal information too, whose outage must not hold up a certificate.
	defer s.answerWith([]byte(`{"suggestedWindow": {"start": "2000-01-01T00:00:00Z", "end": "2000-01-02T00:00:00Z"}}`))()
	offered, err := s.client.GetCertificateChain(s.ctx, s.account, order.Certificate)
	if err != nil {
		return nil, s.explain(err)
	}
	var first []*x509.Certificate
	for _, one := range offered {
		chain, err := pki.ParseCertificates(one.ChainPEM)
		if err != nil {
			return nil, fmt.Errorf("what the CA sent %w", err)
		}
		if preferred == "" || chain[len(chain)-1].Issuer.CommonName == preferred {
			return chain, nil
		}
		if first == nil {
			first = chain
		}
	}
	return first, nil
}
