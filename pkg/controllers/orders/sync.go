package orders

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// run is one sync of one order.
type run struct {
	*controller
	*storage.Order
	record  *corev1.Secret
	account *acme.Account
	// owner is the Certificate, if that still exists.
	owner *objects.Object
	// authorizations are the order's authorizations that have been read so far.
	authorizations protocol.Authorizations
	// readEarlier is how many of them an earlier sync has read.
	readEarlier int
	// settings identifies the Issuer's spec and account. When it changes, a back-off ends and the solvers are chosen again.
	settings string
}

func (c *controller) sync(ctx context.Context, name string) error {
	workloop.BePatient(ctx, workloop.ForCA)
	record := c.secrets.Own().Get(ctx, name)
	order := storage.ReadOrder(record)
	if order == nil || len(order.Chain) > 0 {
		return nil
	}

	r := &run{controller: c, Order: order, record: record, authorizations: protocol.Authorizations{}}
	if r.Owner.Tenant == "" {
		// This read is not observed, because a change to the Certificate is no reason to ask the CA again.
		r.owner = c.objects.Get(observe.Ignore(ctx), r.ownerID())
	}
	if r.owner != nil {
		workloop.SetSubject(ctx, r.owner.Ref())
	}
	if r.Follows != "" && len(c.placedAs(ctx, r.Follows)) > 0 {
		return nil
	}

	account, err := c.issuers.Account(ctx, r.Request.Issuer)
	if err != nil {
		return err
	}
	if account == nil || account.Server != r.Request.Server {
		// The Issuer has another type or server. The certificates controller will replace the order.
		return nil
	}
	r.account = account
	r.settings = account.SpecHash + names.Hash([]byte(account.URL))

	err = r.checkPolicies(ctx)
	if policy.Refused(err) {
		// The Certificate reports the refusal.
		return nil
	}
	if err != nil {
		return err
	}

	if r.Backoff.Holds(ctx, c.clock.Now(), r.settings) {
		return nil
	}
	if r.Config == r.settings && r.awaitsChallenges(ctx) {
		return nil
	}
	return r.askCA(ctx)
}

// askCA advances the order, and stores the outcome.
func (r *run) askCA(ctx context.Context) error {
	session, err := r.servers.Open(ctx, r.account.Config, r.account.Key, r.account.URL)
	if err != nil {
		return r.storeFailure(ctx, err)
	}
	// The session stays open until the outcome is stored, so that the next order in line sees a rate limit.
	defer session.Close()

	if limit, found := r.accountRateLimit(ctx); found {
		r.Backoff.Problem = limit.Problem
		r.Backoff.Until = limit.Until
		r.Backoff.Config = ""
		r.Backoff.Account = ""
		return r.save(ctx)
	}

	if err := r.advance(ctx, session); err != nil {
		return r.storeFailure(ctx, err)
	}
	if ctx.Err() != nil {
		// The replica is stopping. Its successor resumes from what the CA says.
		return nil
	}
	return r.save(ctx)
}

// storeFailure stores why the order is held up, and when to try again. An error from the API server is returned unchanged instead.
func (r *run) storeFailure(ctx context.Context, cause error) error {
	_, fromAPIServer := errors.AsType[storeError](cause)
	if fromAPIServer || ctx.Err() != nil {
		return cause
	}

	if keepsProgress(cause) && len(r.authorizations) > 0 {
		r.unfinished.Add(r.URL, r.authorizations)
		if len(r.authorizations) > r.readEarlier && len(r.Challenges) == 0 {
			// The order is getting somewhere, so the waits must not grow.
			r.Backoff.Failures = 0
		}
	}

	next := afterError(r.Order, cause, r.account.URL, r.clock.Now(), r.settings)
	r.Backoff = next.backoff
	if next.abandon {
		r.abandon()
	}
	if next.register {
		if err := r.registerAgain(ctx); err != nil {
			return err
		}
	}
	klog.FromContext(ctx).Info("The order is held up", "certificate", r.Owner.String(), "cause", r.Backoff.Err())
	return r.save(ctx)
}

// checkPolicies applies the policies again, since the Issuer may have been given a guarded credential after the order passed the gate.
func (r *run) checkPolicies(ctx context.Context) error {
	tenant := r.Owner.Tenant
	if tenant != "" {
		if err := r.account.Issuer.CheckShareable(); err != nil {
			return controllers.Problemf(policy.Denied, "%v", err)
		}
	}

	policies, err := r.policies.For(ctx, r.account.Issuer, tenant)
	if err != nil {
		return err
	}
	ordered := &pki.Request{DNSNames: r.Request.DNSNames, IPAddresses: r.Request.IPAddresses}
	_, err = policy.Admit(policies, policy.Request{Request: ordered, Issuer: r.account.Issuer})
	return err
}

// accountRateLimit returns a wait that the CA, in answer to some order, imposed on the whole account.
func (r *run) accountRateLimit(ctx context.Context) (limit storage.Backoff, found bool) {
	for _, record := range r.rateLimited(ctx, r.account.URL) {
		limit := storage.ReadOrder(record).Backoff
		if isHeldBy(r.Order, limit) && limit.Holds(ctx, r.clock.Now(), "") {
			return limit, true
		}
	}
	return storage.Backoff{}, false
}

// awaitsChallenges reports whether there is no need to ask the CA, since a challenge is not ready.
func (r *run) awaitsChallenges(ctx context.Context) bool {
	waiting := false
	for _, name := range r.Challenges {
		challenge := acme.ReadChallenge(r.secrets.Own().Get(ctx, name))
		if challenge == nil {
			return false
		}
		waiting = waiting || !challenge.Ready
	}
	if !waiting || !r.clock.Now().Before(r.Expires) {
		return false
	}
	controllers.WakeAt(ctx, r.Expires)
	return true
}

// ownerID identifies the order's Certificate to the throttle.
func (r *run) ownerID() objects.ID {
	return objects.ID{Kind: objects.Certificate, Name: r.Owner.Certificate}
}

func (r *run) announce(ctx context.Context, reason, message string) {
	if r.owner != nil {
		r.events.Normal(ctx, r.owner.Ref(), reason, message)
	}
}

// storeError is a failure to write to the API server, which is no reason to back off from the CA.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func (r *run) save(ctx context.Context) (err error) {
	if r.record, err = acme.Save(ctx, r.secrets, r.record, r.Order); err != nil {
		return storeError{fmt.Errorf("storing the order of Certificate %s: %w", r.Owner.String(), err)}
	}
	return nil
}

// registerAgain tells the issuers controller that the CA may no longer accept the account.
func (r *run) registerAgain(ctx context.Context) error {
	state := r.secrets.Own().Get(ctx, storage.StateName(r.Request.Issuer))
	if state == nil {
		return nil
	}
	next := state.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, names.RequestAnnotation, names.RequestRenew)
	_, err := r.secrets.Save(ctx, r.ownerID(), state, next)
	return err
}
