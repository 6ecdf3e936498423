package signer

import (
	"context"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/pkg/controllers"
)

// Only the leader signs CRLs. A request looks for a new list this many times, with these pauses, before it answers without.
const crlLooks = 7

var crlBackoff = retry.Backoff{First: 50 * time.Millisecond, Longest: time.Second}

// describe tells a listed tenant what this namespace knows. A compromise or a revocation must reach the tenant even while
// the Issuer cannot sign. So if the tenant wants news, describe reports that failure inside the answer, and does not return it as an error.
func (c *controller) describe(ctx context.Context, call listener.Call[signing.DescribeRequest]) (none signing.Issuer, _ error) {
	name := call.Issuer
	if err := c.checkShared(ctx, name, call.Namespace); err != nil {
		return none, err
	}
	from, notReady := c.issuers.Get(ctx, name)
	if notReady != nil && (!call.Body.WantsNews || controllers.AsProblem(notReady) == nil || objects.IsWaiting(notReady)) {
		return none, notReady
	}
	serverRoots, err := c.issuers.Roots(ctx, records.BuiltinCA)
	if err != nil {
		return none, err
	}
	roots, err := c.issuers.Roots(ctx, name)
	if err != nil && notReady == nil && !controllers.HasReason(err, issuer.HasNoRoots) {
		return none, err
	}

	answer := signing.Issuer{Roots: string(pki.EncodeCertificates(roots...)), ServerRoots: string(pki.EncodeCertificates(serverRoots...))}
	if from != nil {
		answer.Signer = string(from.Signer())
		answer.CSR = string(from.Spec.CSRForm())
		answer.Orders = !from.Spec.SignsAtOnce()
		if rotating, ok := from.Issuer.(issuer.Rotating); ok {
			answer.Compromised = rotating.Compromised()
		}
	}
	if call.Body.WantsNews {
		answer.News = c.news(ctx, call, from)
		answer.News.CannotSign = asRefusal(notReady)
	}

	c.remember(ctx, call, signing.Holdings{Roots: pki.IDs(roots), ServerRoots: pki.IDs(serverRoots)})
	return answer, nil
}

// news returns the compromises, revocations and CRLs that a tenant must hear of. from is nil while the Issuer cannot sign.
func (c *controller) news(ctx context.Context, call listener.Call[signing.DescribeRequest], from *issuer.Named) *signing.News {
	heard := c.gate.NewsFor(ctx, call.Issuer, call.Namespace)
	news := &signing.News{Compromised: heard.Compromised, Revoked: heard.Revoked, Leaked: heard.Leaked}
	if from != nil && from.Spec.CA != nil {
		if chained, ok := from.Issuer.(issuer.Chained); ok {
			news.Chain = string(pki.EncodeCertificates(chained.Authorities(ctx)...))
		}
	}
	if call.Body.WantsCRLs {
		news.CRLs = c.crls(ctx, call.Issuer, call.Body.HasCRLs)
	}
	return news
}

// crls returns the lists of an Issuer's chain. It leaves them out if their tag is the one that the tenant has.
func (c *controller) crls(ctx context.Context, name, tag string) *signing.CRLs {
	var lists issuer.CRLs
	err := crlBackoff.Do(ctx, crlLooks, objects.IsWaiting, func() (err error) {
		lists, err = c.issuers.CRLs(ctx, name, daemon.ForCaller)
		return err
	})

	answer := &signing.CRLs{Gaps: lists.Gaps, Incomplete: asRefusal(err), Pending: objects.IsWaiting(err)}
	for _, list := range lists.Renewed {
		answer.Renewed = append(answer.Renewed, list.Raw)
	}
	for _, list := range lists.Final {
		answer.Final = append(answer.Final, list.Raw)
	}
	signatures := []byte{byte(len(lists.Final))}
	for _, list := range lists.All() {
		signatures = append(signatures, list.Signature...)
	}
	answer.Tag = names.Hash(signatures)
	if answer.Tag == tag {
		answer.Renewed = nil
		answer.Final = nil
	}
	return answer
}

// asRefusal returns nil for no error. The text of an error that is no Problem is not the tenant's business.
func asRefusal(err error) *signing.Refusal {
	if err == nil {
		return nil
	}
	if problem := controllers.AsProblem(err); problem != nil {
		return &signing.Refusal{Reason: problem.Reason, Message: problem.Message}
	}
	return &signing.Refusal{Reason: workloop.RequestFailed, Message: "a request to the API server or to the CA failed"}
}
