package orders

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// usualOrder is how long a CA may take over an order before certlet reports OrderStalled.
	usualOrder = time.Hour
	// longestPoll caps the Retry-After on work under way. ZeroSSL asks for a day, and takes minutes.
	longestPoll = 10 * time.Minute
)

// advance takes the order as far as it goes without waiting. Each step starts from
// what the CA says, so a crash anywhere resumes the same order.
func (r *run) advance(ctx context.Context, session *protocol.Session) error {
	order, err := r.fetch(ctx, session)
	if err != nil {
		return err
	}
	if earlier, ok := r.unfinished.Get(r.URL); ok {
		r.unfinished.Remove(r.URL)
		r.authorizations = earlier.(protocol.Authorizations)
		r.readEarlier = len(r.authorizations)
	}
	// The counts of failures stay until there is a certificate, or a failing order would never slow down.
	r.Backoff = storage.Backoff{Refusals: r.Backoff.Refusals, Failures: r.Backoff.Failures, Config: r.settings}

	if order.Status == protocol.Pending {
		return r.validate(ctx, session, order)
	}
	if order.Status == protocol.Ready {
		if order, err = session.Finalize(ctx, order, r.CSR); err != nil {
			r.Challenges = nil
			return err
		}
	}

	switch order.Status {
	case protocol.Pending, protocol.Ready, protocol.Processing:
		r.poll(ctx, session.RetryAfter(), order)
		return nil
	case protocol.Valid:
		r.Challenges = nil
		return r.download(ctx, session, order)
	}
	r.abandon()
	return r.whyInvalid(ctx, session, order)
}

// whyInvalid returns the most detailed reason that the CA gives for an order that ended without a certificate.
func (r *run) whyInvalid(ctx context.Context, session *protocol.Session, order protocol.Order) error {
	clear(r.authorizations)
	// The authorizations only add detail, so a failure to fetch them is ignored.
	_ = session.Fetch(ctx, order, r.authorizations)
	if failure, _ := r.authorizations.Failure(); failure != nil {
		return failure
	}
	return protocol.OrderFailure(order)
}

// fetch returns the order, after placing it if need be.
func (r *run) fetch(ctx context.Context, session *protocol.Session) (protocol.Order, error) {
	if err := r.findURL(ctx, session); err != nil {
		return protocol.Order{}, err
	}
	if r.URL == "" {
		return r.place(ctx, session)
	}

	// Two Certificates that ordered at the same moment can hold the same order. The record whose name sorts first keeps it.
	if err := r.yield(ctx, func(other string) bool { return other < r.record.Name }); err != nil {
		return protocol.Order{}, err
	}
	order, err := session.Order(ctx, r.URL)
	if isFinal(err) {
		// step-ca answers "malformed" for the URL of an order that it has lost.
		r.abandon()
	}
	return order, err
}

// findURL leaves r.URL set if this account has already placed the order, and empty if the order must be placed.
func (r *run) findURL(ctx context.Context, session *protocol.Session) error {
	if r.Account != r.account.URL {
		// The account is stored first, so that after a crash the next leader looks for an order whose URL was never stored.
		r.abandon()
		r.Account = r.account.URL
		return r.save(ctx)
	}
	if r.URL != "" {
		return nil
	}

	taken := func(url string) bool { return len(r.placedAs(ctx, url)) > 0 }
	url, err := session.FindOrder(ctx, r.account.Orders, r.Request, taken)
	if err != nil {
		// The list may be broken, or too long to search. A second order is better than none.
		r.abandon()
		return err
	}
	r.URL = url
	return nil
}

func (r *run) place(ctx context.Context, session *protocol.Session) (protocol.Order, error) {
	// A leader that was frozen here would place an order that no one follows.
	if err := r.mayWrite(); err != nil {
		return protocol.Order{}, storeError{err}
	}
	order, err := session.NewOrder(ctx, nextRequest(r.Order), r.clock.Now())
	failure, answered := errors.AsType[*protocol.Failure](err)
	rejected := answered && failure.Type != ""
	if rejected || errors.Is(err, protocol.ErrOutOfTime) {
		// No order was made, so there is none to look for.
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
	// The URL is stored at once, because an order whose names are already validated is finalized next.
	err = r.save(ctx)
	return order, err
}

// yield gives up an order that another Certificate holds too, and waits for that Certificate to finish.
// This happens because Let's Encrypt returns the open order when it is asked for the same names again.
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

// abandon forgets the order at the CA, so that the next try places a new one.
func (r *run) abandon() {
	*r.Order = storage.Order{Owner: r.Owner, Request: r.Request, CSR: r.CSR, Backoff: r.Backoff}
}

// poll schedules the next look at the order: soon, or when the CA asked for it.
func (r *run) poll(ctx context.Context, retryAfter time.Duration, order protocol.Order) {
	now := r.clock.Now()
	if r.Accepted.IsZero() {
		r.Accepted = now.UTC()
	}
	if retryAfter > 0 {
		r.Backoff.Until = now.Add(min(retryAfter, longestPoll)).UTC()
	}
	controllers.WakeAt(ctx, dates.Latest(r.Backoff.Until, acme.NextPoll(r.Accepted, now)))

	if now.Sub(r.Accepted) > usualOrder {
		// The order is not given up, because some CAs wait for a person to approve.
		r.Backoff.Problem = &controllers.Problem{Reason: "OrderStalled", Message: fmt.Sprintf(
			"the order has been %s since %s; see whether the CA awaits an approval, or begin again: kubectl delete -n %s secret %s",
			order.Status, dates.Format(r.Accepted), r.record.Namespace, r.record.Name)}
	}
}

// download takes the certificate, if it is what was asked for.
func (r *run) download(ctx context.Context, session *protocol.Session, order protocol.Order) error {
	chain, err := session.Download(ctx, order, r.account.Config.PreferredChain)
	if err != nil {
		return err
	}
	csr, err := x509.ParseCertificateRequest(r.CSR)
	if err != nil {
		return err
	}

	asked := pki.Request{DNSNames: r.Request.DNSNames, IPAddresses: r.Request.IPAddresses, Key: pki.TypeOf(csr.PublicKey)}
	leaf := chain[0]
	asAsked := pki.SameKey(csr.PublicKey, leaf.PublicKey) && asked.DiffersInNamesOrKey(leaf) == ""
	expired := !r.clock.Now().Before(leaf.NotAfter)
	if !asAsked || expired {
		r.abandon()
		return &protocol.Failure{
			Type:   "that the order is done",
			Detail: "but its certificate has expired, or has another key or other names than were asked for",
		}
	}
	r.Chain = pki.AsDER(chain)
	return nil
}
