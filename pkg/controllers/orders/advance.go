package orders

import (
	"context"
	"crypto/x509"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/acme"
	"github.com/certlet/certlet/internal/acmestate"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// usualValidation is how long a CA may take before certlet asks what is wrong.
const usualValidation = 10 * time.Second

// advance takes the order as far as it goes without waiting. Each step starts from
// what the CA says, so a crash anywhere resumes the same order.
func (r *run) advance(ctx context.Context, session *acme.Session, config string) error {
	order, err := r.fetch(ctx, session)
	if err != nil {
		return err
	}
	// The count stays until there is a certificate, or a failing order would never slow down.
	r.Backoff = acmestate.Backoff{Refusals: r.Backoff.Refusals, Failures: r.Backoff.Failures, Config: config}
	if order.Status == acme.Pending && (r.Accepted.IsZero() || r.Config != config) {
		r.Accepted = time.Time{}
		r.Config, r.Expires = config, dates.Latest(order.Expires, r.clock.Now().Add(time.Minute)).Truncate(time.Second).UTC()
		return r.authorize(ctx, session, order)
	}
	if order.Status == acme.Ready {
		if order, err = session.Finalize(order, r.CSR); err != nil {
			r.Challenges = nil
			return err
		}
	}
	switch order.Status {
	case acme.Pending, acme.Processing:
		r.poll(ctx, session)
		if order.Status == acme.Pending && r.clock.Now().Sub(r.Accepted) > usualValidation {
			if failure := session.ChallengeFailure(order); failure != nil {
				r.Backoff.Problem = &controllers.Problem{Reason: "ValidationFailing", Message: failure.Error() + "; the CA is still trying"}
			}
		}
		return nil
	case acme.Valid:
		r.Challenges = nil
		return r.download(session, order)
	}
	r.abandon()
	return session.Verdict(order)
}

// fetch returns the order, after placing it if need be.
func (r *run) fetch(ctx context.Context, session *acme.Session) (order acme.Placed, err error) {
	account := r.signer.Account
	switch {
	case r.Account != account.URL:
		// Noted first, so that a successor knows to look for an order whose URL was never stored.
		r.abandon()
		r.Account = account.URL
		err = r.save(ctx)
	case r.URL == "":
		r.URL, err = session.Recover(account.Orders, r.Request, func(url string) bool { return len(r.placedAs(ctx, url)) > 0 })
	}
	if err != nil {
		return order, err
	}
	if r.URL == "" {
		return r.place(ctx, session)
	}
	// Two that were placed at the same moment have not seen each other.
	if err := r.yield(ctx, func(other string) bool { return other < r.record.Name }); err != nil {
		return order, err
	}
	if order, err = session.Order(r.URL); errors.Is(err, acme.ErrNotFound) {
		r.abandon()
	}
	return order, err
}

func (r *run) place(ctx context.Context, session *acme.Session) (acme.Placed, error) {
	// A leader that was frozen here would place an order that no one follows.
	if err := r.mayWrite(); err != nil {
		return acme.Placed{}, storeError{err}
	}
	request := r.Request
	if r.Backoff.Failures >= 3 {
		// Some CAs answer a replacement that they dislike with a server error.
		request.Replaces = ""
	}
	order, err := session.Place(request, r.clock.Now())
	if failure, refused := errors.AsType[*acme.Failure](err); refused && failure.Type != "" {
		r.abandon()
	}
	if err != nil {
		return order, err
	}
	r.URL = order.Location
	if err := r.yield(ctx, func(other string) bool { return other != r.record.Name }); err != nil {
		return order, err
	}
	r.announce(ctx, "OrderPlaced", "placed the ACME order "+r.URL)
	// At once, since an order whose names are already validated is finalized next.
	return order, r.save(ctx)
}

// yield gives up an order that another Certificate holds, until that is done.
// Let's Encrypt answers a request for the same names with the order that is open.
func (r *run) yield(ctx context.Context, goesFirst func(record string) bool) error {
	for _, other := range r.placedAs(ctx, r.URL) {
		if goesFirst(other.Name) {
			shared := r.URL
			r.abandon()
			r.Follows = shared
			return controllers.Problemf("SameNames", "the CA takes one order at a time for these names, so this one follows %s", other.Name)
		}
	}
	return nil
}

// abandon has the next try place a new order.
func (r *run) abandon() {
	*r.Order = acmestate.Order{Certificate: r.Certificate, Request: r.Request, CSR: r.CSR, Backoff: r.Backoff}
}

// poll looks again soon, or when the CA said to.
func (r *run) poll(ctx context.Context, session *acme.Session) {
	now := r.clock.Now()
	if r.Accepted.IsZero() {
		r.Accepted = now.UTC()
	}
	if session.RetryAfter > 0 {
		r.Backoff.Until = now.Add(session.RetryAfter).UTC()
	}
	controllers.WakeAt(ctx, dates.Latest(r.Backoff.Until, acmestate.NextPoll(r.Accepted, now)))
}

// authorize hands out the challenges and, once all are ready, has the CA validate them.
func (r *run) authorize(ctx context.Context, session *acme.Session, order acme.Placed) error {
	authorizations, err := session.Authorizations(order)
	if err != nil {
		return err
	}
	var offers []acme.Offer
	tasks := map[string]*acmestate.Challenge{}
	r.Challenges = nil
	for _, authorization := range authorizations {
		if authorization.Status != acme.Pending {
			continue
		}
		offer, task, err := r.choose(authorization)
		if err != nil {
			r.Challenges = nil
			return err
		}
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

// download takes the certificate, if it is what was asked for.
func (r *run) download(session *acme.Session, order acme.Placed) error {
	chain, err := session.Download(order, r.signer.Spec.ACME.PreferredChain)
	if err != nil {
		return err
	}
	csr, err := x509.ParseCertificateRequest(r.CSR)
	if err != nil {
		return err
	}
	asked := pki.Request{DNSNames: r.Request.DNSNames, IPAddresses: r.Request.IPAddresses, Key: pki.TypeOf(csr.PublicKey)}
	if leaf := chain[0]; !pki.SameKey(csr.PublicKey, leaf.PublicKey) || asked.DiffersForACME(leaf) != "" || !r.clock.Now().Before(leaf.NotAfter) {
		r.abandon()
		return &acme.Failure{Type: "that the order is done", Detail: "but its certificate has expired, or has another key or other names than were asked for"}
	}
	for _, cert := range chain {
		r.Chain = append(r.Chain, pki.DER{Certificate: cert})
	}
	return nil
}
