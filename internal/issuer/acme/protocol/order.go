package protocol

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// These are the objects that the CA keeps.
type (
	// Order is a request for one certificate.
	Order = acmez.Order
	// Authorization is one name of an order.
	Authorization = acmez.Authorization
	// Challenge is one way to prove that name.
	Challenge = acmez.Challenge
)

// These are the states of an order, an authorization or a challenge.
const (
	Pending    = acmez.StatusPending
	Ready      = acmez.StatusReady
	Processing = acmez.StatusProcessing
	Valid      = acmez.StatusValid
	Invalid    = acmez.StatusInvalid
)

const (
	// maxListed bounds the search among an account's orders.
	maxListed          = 200
	maxAlternateChains = 8
)

type newOrder struct {
	Identifiers []acmez.Identifier `json:"identifiers"`
	Profile     string             `json:"profile,omitempty"`
	Replaces    string             `json:"replaces,omitempty"`
	NotAfter    time.Time          `json:"notAfter,omitzero"`
}

// NewOrder places an order.
func (s *Session) NewOrder(ctx context.Context, r storage.OrderRequest, now time.Time) (order Order, err error) {
	var profiles []string
	if s.directory.Meta != nil {
		profiles = slices.Sorted(maps.Keys(s.directory.Meta.Profiles))
	}
	// A CA without profiles would ignore the field.
	if r.Profile != "" && !slices.Contains(profiles, r.Profile) {
		return order, fmt.Errorf("the CA has no profile %q, only %.40q; correct acme.profile, or remove it", r.Profile, profiles)
	}

	payload := newOrder{Identifiers: identifiers(r), Profile: r.Profile}
	if r.Lifetime > 0 {
		payload.NotAfter = now.Add(r.Lifetime).Truncate(time.Second).UTC()
	}
	if s.directory.RenewalInfo != "" {
		payload.Replaces = r.Replaces
	}

	answer := s.post(ctx, s.directory.NewOrder, payload)
	if Refused(answer.err) && payload.Replaces != "" {
		// The CA may not agree that it is a replacement, for example if another account ordered the old certificate.
		payload.Replaces = ""
		answer = s.post(ctx, s.directory.NewOrder, payload)
	}
	if err := answer.decode(&order); err != nil {
		return order, err
	}
	order.Location, err = answer.location()
	return order, err
}

// FindOrder looks among an account's orders for one that was placed for r and whose URL was lost.
// A CA without that list, such as Let's Encrypt, returns the same order when NewOrder is called again.
func (s *Session) FindOrder(ctx context.Context, list string, r storage.OrderRequest, taken func(url string) bool) (string, error) {
	urls, err := s.listOrders(ctx, list)
	if err != nil {
		return "", err
	}
	for _, url := range slices.Backward(urls) {
		if taken(url) {
			continue
		}
		order, err := s.Order(ctx, url)
		switch {
		case Refused(err):
			continue
		case err != nil:
			return "", err
		case (order.Status == Pending || order.Status == Ready) && matches(r, order):
			return url, nil
		}
	}
	return "", nil
}

// listOrders returns the last URLs on the list. Few CAs implement the list well, so a page that cannot be read counts
// as its end.
func (s *Session) listOrders(ctx context.Context, list string) (urls []string, err error) {
	for pages := 0; list != "" && pages < maxListed; pages++ {
		answer := s.post(ctx, list, nil)
		failure, answered := errors.AsType[*Failure](answer.err)
		if answer.err != nil && (!answered || failure.Transient()) {
			return nil, answer.err
		}
		page, err := answer.orderURLs()
		if err != nil {
			break
		}

		urls = append(urls, page...)
		urls = urls[max(len(urls)-maxListed, 0):]
		list = ""
		if next := answer.links("next"); len(next) > 0 {
			list = next[0]
		}
	}
	return urls, nil
}

// orderURLs reads one page of an account's list of orders.
func (r response) orderURLs() ([]string, error) {
	var page struct{ Orders []string }
	if err := r.decode(&page); err == nil {
		return page.Orders, nil
	}
	// step-ca sends a bare array.
	err := r.decode(&page.Orders)
	return page.Orders, err
}

// Order fetches an order.
func (s *Session) Order(ctx context.Context, url string) (Order, error) {
	order := Order{Location: url}
	err := s.post(ctx, url, nil).decode(&order)
	return order, err
}

// Finalize sends the CSR, and returns the order as it then is.
func (s *Session) Finalize(ctx context.Context, order Order, csr []byte) (Order, error) {
	err := s.post(ctx, order.Finalize, map[string]string{"csr": base64URL(csr)}).decode(&order)
	return order, err
}

// Download returns the chain whose top is issued by the preferred name, or else the CA's first.
func (s *Session) Download(ctx context.Context, order Order, preferred string) ([]*x509.Certificate, error) {
	isPreferred := func(chain []*x509.Certificate) bool { return chain[len(chain)-1].Issuer.CommonName == preferred }
	answer := s.post(ctx, order.Certificate, nil)
	first, err := answer.chain()
	if err != nil || preferred == "" || isPreferred(first) {
		return first, err
	}

	alternates := answer.links("alternate")
	for i, url := range alternates[:min(len(alternates), maxAlternateChains)] {
		chain, err := s.post(ctx, url, nil).chain()
		switch {
		case err == nil && isPreferred(chain):
			return chain, nil
		case i == 0 && errors.Is(err, ErrOutOfTime):
			// The next sync will have time for at least one alternate. Later alternates are not worth holding up the certificate.
			return nil, err
		}
	}
	return first, nil
}

func (r response) chain() ([]*x509.Certificate, error) {
	if r.err != nil {
		return nil, r.err
	}
	chain, err := pki.ParseCertificates(r.body)
	if err != nil {
		return nil, fmt.Errorf("what the CA sent %w", err)
	}
	return chain, nil
}
