// Package remote is the Issuer that asks the signer of another namespace. It follows what the signer says (this file,
// state.go, crls.go), tells the signer what it holds (holdings.go), signs (issuer.go) and reviews (review.go), and calls with a
// ServiceAccount's token (call.go).
package remote

import (
	"context"
	"crypto/x509"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// Type is the issuer.Type.
type Type struct {
	env      issuer.Env
	secrets  *storage.Secrets
	states   *storage.Parser[state]
	roots    issuer.LeafRoots
	census   *census
	rotator  *rotation.Rotator
	tokens   *cache.Expiring
	breakers *breakers
	// refused holds the requesters that a signer has refused lately.
	refused *cache.Expiring
	// crlBundles returns the Bundles that publish CRLs.
	crlBundles func(ctx context.Context, key string) []*objects.Object
}

// New returns the type.
func New(env issuer.Env, rotator *rotation.Rotator) *Type {
	parse := func(secret *corev1.Secret) (state, error) { return readState(secret), nil }
	return &Type{
		env:        env,
		secrets:    env.Secrets,
		states:     storage.NewParser(env.Secrets, parse),
		roots:      issuer.NewLeafRoots(env, "remote"),
		census:     newCensus(env),
		tokens:     cache.NewExpiring(),
		breakers:   newBreakers(),
		refused:    cache.NewExpiring(),
		rotator:    rotator,
		crlBundles: env.Objects.Index(withCRLs, ifPublishesCRLs),
	}
}

// Reconcile implements issuer.Type.
func (t *Type) Reconcile(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	record, err := t.secrets.Get(ctx, storage.StateName(obj.ID.Name))
	if err != nil {
		return err
	}
	config := obj.Issuer.Remote
	known := readState(record)
	controllers.WakeAt(ctx, t.env.Clock.Now().Add(t.env.PollPeriod))

	next, notReady := t.describe(ctx, obj, known)
	problem := controllers.AsProblem(notReady)
	if notReady != nil && problem == nil {
		return notReady
	}
	next.Problem = nil
	next.ProblemAt = ""
	if !next.describes(config) {
		// There is no earlier answer to go on with, so the Problem is stored for the Issuer's Certificates to show.
		next.Problem = problem
		next.ProblemAt = address(config)
	}
	t.handOver(ctx, known, &next)
	if err := storage.SaveState(ctx, t.secrets, record, obj.ID, next); err != nil {
		return err
	}
	// A signer that only asks for a pause is working.
	stillReady := objects.IsQueued(notReady) && obj.IsReady() && next.describes(config)
	if notReady != nil && !stillReady {
		return notReady
	}

	report.Ready("Ready", fmt.Sprintf("Issuer %s at %s signs for this namespace; roots published: %d",
		config.Issuer, config.URL(), len(next.Roots)))
	if lagging := next.Handover.Hold.Lagging; len(lagging) > 0 {
		report.Degraded("AwaitingPropagation", rotation.ExplainLagging(lagging, obj.ID.Name))
	}
	return nil
}

// describe returns known, with whatever the signer says now. The error is why the signer would not sign.
func (t *Type) describe(ctx context.Context, obj *objects.Object, known state) (state, error) {
	config := obj.Issuer.Remote
	request := signing.DescribeRequest{WantsNews: true, WantsCRLs: t.wantsCRLs(ctx), From: obj.ID.Name, Holdings: t.holdings(ctx, obj, known)}
	if known.CRLs != nil && known.isFrom(config) {
		request.HasCRLs = known.CRLs.Tag
	}
	answer, err := call[signing.Issuer](ctx, t, config, known, signing.Describe, request)
	if err != nil {
		return known, t.explain(ctx, config, err)
	}

	next, err := known.with(config, request, answer)
	if err != nil {
		return known, unusable(config, err)
	}
	if next.CRLs != nil && next.CRLs.Pending {
		t.retryAfter(ctx, t.retryUnreachable())
	}
	if answer.News != nil && answer.News.CannotSign != nil {
		return next, t.explainRefusal(ctx, config, answer.News.CannotSign)
	}
	return next, nil
}

// handOver notes in next that the signer has a new CA, and decides when this namespace's leaves move to it. The signer
// waits for its own Bundles, but knows nothing of those here, nor whether this certlet was running meanwhile.
func (t *Type) handOver(ctx context.Context, known state, next *state) {
	now := t.env.Clock.Now()
	isPublished := known.Signer == next.Signer
	if !isPublished {
		if change, awaitsAnything := known.changeTo(*next); awaitsAnything {
			next.Handover = handover{Change: change, Since: now.UTC(), Hold: rotation.Hold{Undecided: true}}
		}
	}
	if next.Handover.Hold.Undecided {
		next.Handover.Hold = t.rotator.Decide(ctx, next.Handover.Change, next.Handover.Since, isPublished)
	}
}

// Open implements issuer.Type. Only Sign needs the signer, so an outage leaves certificates that are not due alone.
func (t *Type) Open(ctx context.Context, obj *objects.Object) (issuer.Issuer, error) {
	return t.open(ctx, obj)
}

func (t *Type) open(ctx context.Context, obj *objects.Object) (*Issuer, error) {
	known, err := t.states.Get(ctx, storage.StateName(obj.ID.Name))
	switch {
	case err != nil:
		return nil, err
	case known.describes(obj.Issuer.Remote):
		return &Issuer{name: obj.ID.Name, config: obj.Issuer.Remote, state: known, shared: t}, nil
	case known.Problem != nil && known.ProblemAt == address(obj.Issuer.Remote):
		return nil, issuer.NotReady(obj.ID.Name, known.Problem)
	}
	return nil, issuer.NotReconciled(obj.ID.Name)
}

// Roots implements issuer.RootSource.
func (t *Type) Roots(ctx context.Context, obj *objects.Object) ([]*x509.Certificate, error) {
	ready, err := t.open(ctx, obj)
	if err != nil {
		return nil, err
	}
	isCA := storage.Signer(ready.state.Signer).IsCA()
	if len(ready.state.Roots) == 0 && !isCA {
		return nil, controllers.Problemf(issuer.HasNoRoots, "Issuer %s leads to a public CA, and has no roots of its own; use useDefaultCAs",
			obj.ID.Name)
	}

	roots := pki.FromDER(ready.state.Roots)
	// Only a ca Issuer keeps its previous roots published, and knows when to drop them.
	// For other types, the roots of this namespace's leaves are added.
	if !isCA {
		roots = t.roots(ctx, obj.ID.Name, roots)
	}
	return roots, nil
}

// PublishedRoots implements issuer.Archive.
func (t *Type) PublishedRoots(ctx context.Context, name string) ([]*x509.Certificate, error) {
	known, err := t.states.Get(ctx, storage.StateName(name))
	return pki.FromDER(known.Roots), err
}

// Revoke implements issuer.Revoker.
func (t *Type) Revoke(ctx context.Context, obj *objects.Object, revocation issuer.Revocation) error {
	ready, err := t.open(ctx, obj)
	if err != nil {
		return err
	}
	request := signing.RevokeRequest{Certificate: revocation.Certificate.Raw, Reason: int(revocation.Reason)}
	_, err = call[struct{}](ctx, t, ready.config, ready.state, signing.Revoke, request)
	return t.explain(ctx, ready.config, err)
}
