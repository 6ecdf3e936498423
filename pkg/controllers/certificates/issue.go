package certificates

import (
	"context"
	"crypto"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// issue returns a new certificate from the Issuer, or why there is none yet.
func (c *controller) issue(ctx context.Context, obj *objects.Object, s state, why cause) (issuer.Response, error) {
	if s.notReady != nil {
		return issuer.Response{}, s.notReady
	}
	if err := c.checkCycle(ctx, obj); err != nil {
		return issuer.Response{}, err
	}
	if err := s.mayReplace(); err != nil {
		return issuer.Response{}, err
	}
	if err := c.checkGuards(ctx, obj, s); err != nil {
		return issuer.Response{}, err
	}

	key, err := c.nextKey(ctx, obj, s)
	if err != nil {
		return issuer.Response{}, err
	}
	issued, err := c.gate.Issue(ctx, s.issuer, issuer.Request{
		Requester:   issuer.ObjectRequester{Object: obj},
		Template:    obj.Certificate.Request(),
		Previous:    s.stored,
		PreviousEnd: s.worksUntil(),
		Renewal:     why.isRenewal(),
		Fallback:    s.onFallback(),
	}, key)
	if err != nil {
		return issuer.Response{}, err
	}
	issued.SuppliedKey = s.isSupplied(key)
	return issued, nil
}

// isSupplied reports whether key comes from the Secret, and is not known to be one that certlet made.
func (s state) isSupplied(key crypto.Signer) bool {
	if s.stored.Pair != nil {
		return s.holdsKey(key) && !s.stored.KeyWasMade()
	}
	if s.secret == nil || s.stored.IsPlaceholder() {
		return false
	}
	found, err := pki.ParseKey(s.secret.Data[corev1.TLSPrivateKeyKey])
	return err == nil && pki.SameKey(found.Public(), key.Public())
}

// nextKey returns the key for the next certificate: the stored key, the key of the pending order, or a new key.
func (c *controller) nextKey(ctx context.Context, obj *objects.Object, s state) (crypto.Signer, error) {
	if key, err := s.reusedKey(ctx); key != nil || err != nil {
		return key, err
	}
	class := keyClass{KeyType: s.spec.Request().Key, renewal: s.stored.Pair != nil}

	pending, err := c.gate.PendingKey(ctx, obj)
	if err != nil {
		c.keys.forget(obj.ID.Name)
		return nil, err
	}
	// An order can still exist after its result was stored, and its key is then not new.
	isUnused := pending != nil && !s.holdsKey(pending) && !s.distrust.Leaked(ctx, pending.Public())
	if isUnused && pki.TypeOf(pending.Public()) == class.KeyType {
		c.keys.forget(obj.ID.Name)
		return pending, nil
	}
	return c.newKey(ctx, obj, s, class)
}

// newKey returns a key from the generator, or an error that says to wait for it.
func (c *controller) newKey(ctx context.Context, obj *objects.Object, s state, class keyClass) (crypto.Signer, error) {
	if err := class.CheckFIPS(); err != nil {
		return nil, controllers.Problemf("NotAllowedInFIPS", "privateKey.size: %v; use 2048, 3072 or 4096", err)
	}
	key, err := c.keys.get(ctx, obj.ID.Name, class)
	if key != nil && s.holdsKey(key) {
		// An earlier write stored this key, but its answer was lost, so the generator was not told.
		c.keys.forget(obj.ID.Name)
		key, err = c.keys.get(ctx, obj.ID.Name, class)
	}
	if key == nil && err == nil {
		return nil, objects.Busyf("GeneratingKey", "waiting for a processor to make the %s key; an ECDSA key would come at once", class.KeyType)
	}
	return key, err
}

// holdsKey reports whether key is the key of the stored certificate.
func (s state) holdsKey(key crypto.Signer) bool {
	return s.stored.Pair != nil && pki.SameKey(key.Public(), s.stored.Cert.PublicKey)
}

// reusedKey returns the stored key if the next certificate must keep it, and nil otherwise.
func (s state) reusedKey(ctx context.Context) (crypto.Signer, error) {
	request := storage.Requested(s.secret)
	mustChange := s.verdict.KeyIsLost() || request == names.RequestRotate || request == names.RequestCompromised
	if s.secret == nil || mustChange {
		return nil, nil
	}

	// A CA whose certificate was damaged keeps its key, so that it comes back as the same CA.
	_, certErr := pki.ParseCertificates(s.secret.Data[corev1.TLSCertKey])
	isDamagedCA := s.spec.IsCA && certErr != nil
	if !s.spec.PrivateKey.Reused() && !isDamagedCA {
		return nil, nil
	}

	key, keyErr := pki.ParseKey(s.secret.Data[corev1.TLSPrivateKeyKey])
	wanted := s.spec.Request().Key
	switch {
	case keyErr == nil && s.distrust.Leaked(ctx, key.Public()):
		return nil, nil
	case keyErr == nil && pki.TypeOf(key.Public()) == wanted:
		return key, nil
	case keyErr == nil && s.spec.PrivateKey.Reused():
		return nil, controllers.Problemf("KeyMismatch", "privateKey asks for %s, but rotationPolicy is Never and the stored key is %s; "+
			"set rotationPolicy: Always to replace the key", wanted, pki.TypeOf(key.Public()))
	}
	return nil, nil
}
