package issuer

import (
	"context"
	"crypto"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// orderSecret returns the Secret of the requester's order, or nil if there is none.
func (g *Gate) orderSecret(ctx context.Context, requester Requester) (*corev1.Secret, error) {
	owner, hasOrders := requester.OrderOwner()
	if !hasOrders {
		return nil, nil
	}
	return g.secrets.Get(ctx, owner.SecretName())
}

// PendingKey returns the private key of an object's order, or nil.
func (g *Gate) PendingKey(ctx context.Context, obj *objects.Object) (crypto.Signer, error) {
	secret, err := g.orderSecret(ctx, ObjectRequester{Object: obj})
	if secret == nil {
		return nil, err
	}
	// An order whose key cannot be read is of no use, and another takes its place.
	key, _ := pki.ParseKey(secret.Data[names.PendingKey])
	return key, nil
}

// CancelOrder deletes the order of a Certificate of this namespace, if it has one.
func (g *Gate) CancelOrder(ctx context.Context, certificate string) error {
	secret := g.secrets.Own().Get(ctx, storage.OwnCertificate(certificate).SecretName())
	return g.deleteOrder(ctx, daemon.AsLeader, secret)
}

// cancelOrderWith deletes the requester's order, because the named Issuer will not fulfil it.
// It leaves the order if that is with a Certificate's other Issuer.
func (g *Gate) cancelOrderWith(ctx context.Context, requester Requester, issuer string) error {
	owner, hasOrders := requester.OrderOwner()
	if !hasOrders {
		return nil
	}
	secret := g.secrets.Own().Get(ctx, owner.SecretName())
	order := storage.ReadOrder(secret)
	own, isOwn := requester.(ObjectRequester)
	if order != nil && isOwn && order.Request.Issuer != issuer && slices.Contains(own.Object.Issuers(), order.Request.Issuer) {
		return nil
	}
	return g.deleteOrder(ctx, requester.Authority(), secret)
}

// deleteOrder does nothing if the Secret is nil.
func (g *Gate) deleteOrder(ctx context.Context, authority daemon.Authority, secret *corev1.Secret) error {
	if secret == nil {
		return nil
	}
	if err := g.secrets.On(authority).Delete(ctx, secret); err != nil {
		return fmt.Errorf("deleting the order: %w", err)
	}
	return nil
}

// FallbackSince returns when a Certificate's order went to its fallback Issuer. It returns the zero time if the fallback Issuer has no
// order.
func (g *Gate) FallbackSince(ctx context.Context, certificate string) time.Time {
	secret := g.secrets.Own().Get(ctx, storage.OwnCertificate(certificate).SecretName())
	if secret == nil {
		return time.Time{}
	}
	since, _ := time.Parse(time.RFC3339, secret.Annotations[names.FallbackSinceAnnotation])
	return since
}

// storeOrder writes a new order over current, which may be nil. The key is nil if the order is a tenant's.
func (g *Gate) storeOrder(
	ctx context.Context, from *Named, r *Request, current *corev1.Secret, order *storage.Order, key crypto.Signer,
) error {
	next := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: order.Owner.SecretName()},
		Data:       map[string][]byte{names.StateKey: order.Encode()},
	}
	if current != nil {
		next.ObjectMeta = *current.ObjectMeta.DeepCopy()
	}
	if !r.Fallback {
		delete(next.Annotations, names.FallbackSinceAnnotation)
	} else if next.Annotations[names.FallbackSinceAnnotation] == "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, names.FallbackSinceAnnotation, r.Now.UTC().Format(time.RFC3339))
	}

	if tenant := order.Owner.Tenant; tenant != "" {
		if err := g.orders.begin(ctx, tenant, next.Name, r.Now); err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, names.OrderedAtAnnotation, dates.Format(r.Now))
	} else {
		encoded, err := pki.EncodeKey(key, true)
		if err != nil {
			return err
		}
		next.Data[names.PendingKey] = encoded
	}

	// The CA counts every order, whatever makes certlet place the same one again and again. Only a renewal is not a repeat.
	purpose := r.Requester.Version() + from.SpecHash
	if r.Renewal {
		purpose += pki.Fingerprint(r.Previous.Cert)
	}
	write := throttle.Write{Kind: "Secret", Name: next.Name, Content: []byte(purpose), Cost: throttle.Costly}
	return g.secrets.On(r.Requester.Authority()).Write(ctx, write, next)
}
