package status

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// explain describes an object and all that it depends on, down to its ACME challenges.
// above lists the objects through which the explanation has reached obj.
func (s *Survey) explain(ctx context.Context, obj *objects.Object, above ...objects.ID) (Entry, error) {
	e, err := s.describe(ctx, obj)
	if err != nil {
		return e, err
	}
	// Issuers can sign each other in a circle.
	if slices.Contains(above, obj.ID) {
		return e, nil
	}

	for _, id := range s.all.dependencies(obj) {
		below := Entry{Kind: string(id.Kind), Name: id.Name, Reason: "NotFound", Message: "it does not exist"}
		if dependency := s.all[id]; dependency != nil {
			below, err = s.explain(ctx, dependency, append(above, obj.ID)...)
			if err != nil {
				return e, err
			}
		}
		e.DependsOn = append(e.DependsOn, below)
	}

	if obj.Issuer != nil && len(above) == 0 {
		e.Policies = s.policiesOf(ctx, obj)
		e.Tenants, err = s.TenantsOf(ctx, s.book, obj)
		return e, err
	}
	if obj.Certificate == nil {
		return e, nil
	}
	order, err := s.order(ctx, obj.ID.Name)
	if order != nil {
		e.DependsOn = append(e.DependsOn, *order)
	}
	return e, err
}

// explainBelow adds the objects that e depends on to e, which is then Ready only if they are.
func (s *Survey) explainBelow(ctx context.Context, e Entry, dependencies []*objects.Object) (Entry, error) {
	for _, obj := range dependencies {
		below, err := s.explain(ctx, obj)
		if err != nil {
			return e, err
		}
		e.DependsOn = append(e.DependsOn, below)
		if e.Ready && !below.Ready {
			e.setNotReady(below.Reason, below.Summary())
		}
	}
	return e, nil
}

// dependencies returns the Issuers that obj names and, for a ca Issuer, the Certificates that write its CA.
func (all Objects) dependencies(obj *objects.Object) (ids []objects.ID) {
	for _, name := range obj.Issuers() {
		ids = append(ids, objects.ID{Kind: objects.Issuer, Name: name})
	}
	if secret := obj.Issuer.CASecret(); secret != "" {
		for _, other := range all.Sorted() {
			if other.IsCertificateFor(secret) {
				ids = append(ids, other.ID)
			}
		}
	}
	return ids
}

// SecretIfReadable returns a Secret, or nil if it is missing or the user may not read it. Such a user can still write objects, and
// see the cause of a problem in their status.
func (n *Namespace) SecretIfReadable(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := n.Client.CoreV1().Secrets(n.Name).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return secret, err
}

// order describes a Certificate's pending ACME order and its challenges. It returns nil if there is no order.
func (n *Namespace) order(ctx context.Context, certificate string) (*Entry, error) {
	secret, err := n.SecretIfReadable(ctx, storage.OwnCertificate(certificate).SecretName())
	if err != nil {
		return nil, err
	}
	order := storage.ReadOrder(secret)
	if order == nil {
		return nil, nil
	}

	e := step("Order", secret.Name, len(order.Chain) > 0, order.Backoff, cmp.Or(order.URL, "it has not been placed yet"))
	for _, name := range order.Challenges {
		secret, err := n.SecretIfReadable(ctx, name)
		if err != nil {
			return nil, err
		}
		if challenge := acme.ReadChallenge(secret); challenge != nil {
			state := cmp.Or(challenge.Unseen, "it is being presented")
			if challenge.Ready {
				state = "it is presented"
			}
			e.DependsOn = append(e.DependsOn, step("Challenge", challenge.Name, challenge.Ready, challenge.Backoff, state))
		}
	}
	return &e, nil
}

// step describes an order or a challenge.
func step(kind, name string, done bool, backoff storage.Backoff, state string) Entry {
	e := Entry{Kind: kind, Name: name, Ready: done, Reason: "Pending", Message: state}
	if problem := controllers.AsProblem(backoff.Err()); problem != nil {
		e.Reason, e.Message = problem.Reason, problem.Message
	} else if done {
		e.Reason = objects.Ready
	}
	return e
}
