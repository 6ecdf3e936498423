package certificates

import (
	"cmp"
	"context"
	"crypto"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// issue returns a new certificate from the Issuer, or why there is none yet.
func (c *controller) issue(ctx context.Context, obj *objects.Object, s situation) (storage.TLS, error) {
	content := storage.TLS{Issuer: s.signer.Name, Signer: s.signer.ID}
	err := cmp.Or(c.checkCycle(ctx, obj), s.mayReplace())
	switch {
	case err != nil:
	case s.signer.CA != nil:
		err = c.signWithCA(ctx, obj, s, &content)
	case s.signer.Account != nil:
		content.Pair, err = c.order(ctx, obj, s)
	default:
		err = c.selfSign(ctx, obj, s, &content)
	}
	return content, err
}

func (c *controller) signWithCA(ctx context.Context, obj *objects.Object, s situation, content *storage.TLS) error {
	if until := s.holdUntil(); s.now.Before(until) {
		controllers.WakeAt(ctx, until)
		return controllers.Problemf("AwaitingPropagation", "the CA of Issuer %s was replaced, and the certificate moves to it at %s, once clients have the new root; to move it now, run certlet renew", s.signer.Name, dates.Format(until))
	}
	key, err := c.nextKey(ctx, obj, s)
	if err != nil {
		return err
	}
	if content.Pair, err = s.signer.CA.Issue(s.spec.Request(), key, s.signer.Spec.URLs(), c.clock.Now()); err != nil {
		return cannotSign(s, err)
	}
	content.Roots = s.signer.Trust.Roots()
	if s.spec.IsCA {
		content.Compromised = s.signer.CA.Compromised
	}
	return nil
}

func (c *controller) selfSign(ctx context.Context, obj *objects.Object, s situation, content *storage.TLS) error {
	request := storage.Requested(s.secret)
	if err := authority.MayRotate(ctx, s.stored, request, s.now); err != nil {
		return err
	}
	key, err := c.nextKey(ctx, obj, s)
	if err != nil {
		return err
	}
	if content.Pair, err = s.spec.Request().SelfSign(key, s.signer.Spec.URLs(), c.clock.Now()); err != nil {
		return cannotSign(s, err)
	}
	if s.spec.IsCA {
		return c.directory.Succeed(ctx, s.stored, content, request)
	}
	return nil
}

func cannotSign(s situation, err error) error {
	return controllers.Problemf("CannotSign", "Issuer %s cannot sign this spec: %v; change the spec, or use another Issuer", s.signer.Name, err)
}

// nextKey returns the key for the next certificate.
func (c *controller) nextKey(ctx context.Context, obj *objects.Object, s situation) (crypto.Signer, error) {
	if key, err := s.reusedKey(); key != nil || err != nil {
		return key, err
	}
	class := keyClass{s.spec.Request().Key, s.stored.Pair != nil}
	key, err := c.keys.get(ctx, obj.ID.Name, class)
	if key != nil && s.stored.Pair != nil && pki.SameKey(key.Public(), s.stored.Cert.PublicKey) {
		// It was stored by a write whose answer was lost.
		c.keys.forget(obj.ID.Name)
		key, err = c.keys.get(ctx, obj.ID.Name, class)
	}
	if key == nil && err == nil {
		return nil, objects.Busyf("GeneratingKey", "waiting for a processor to make the %s key; an ECDSA key would come at once", class.KeyType)
	}
	return key, err
}

// reusedKey returns the stored key if the next certificate must keep it, and else nil.
func (s situation) reusedKey() (crypto.Signer, error) {
	if request := storage.Requested(s.secret); s.secret == nil || request == names.RequestRotate || request == names.RequestCompromised {
		return nil, nil
	}
	// With its key, a CA whose certificate was damaged comes back as the same CA.
	_, damaged := pki.ParseCertificates(s.secret.Data[corev1.TLSCertKey])
	if !s.spec.PrivateKey.Reused() && (!s.spec.IsCA || damaged == nil) {
		return nil, nil
	}
	key, unreadable := pki.ParseKey(s.secret.Data[corev1.TLSPrivateKeyKey])
	switch wanted := s.spec.Request().Key; {
	case unreadable == nil && pki.TypeOf(key.Public()) == wanted:
		return key, nil
	case unreadable == nil && s.spec.PrivateKey.Reused():
		return nil, controllers.Problemf("KeyMismatch", "privateKey asks for %s, but rotationPolicy is Never and the stored key is %s; set rotationPolicy: Always to replace the key", wanted, pki.TypeOf(key.Public()))
	}
	return nil, nil
}
