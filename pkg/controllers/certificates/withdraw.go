package certificates

import (
	"cmp"
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// orphanLoop takes compromised roots out of the Secrets that no Certificate's sync looks after, because the Certificate is
// deleted, is not valid, or names another Secret now. Pods may still mount them. Its keys are the names of Issuers.
func (c *controller) orphanLoop() controllers.Loop {
	signedBy := storage.IndexByIssuer(c.secrets)
	sync := func(ctx context.Context, issuer string) error {
		distrust := c.book.Distrust(ctx, issuer)
		if distrust.IsEmpty() {
			return nil
		}
		var failed error
		// Most of an Issuer's Secrets have the same roots.
		clean := sets.New[string]()
		for _, secret := range signedBy(ctx, issuer) {
			text := secret.Data[names.CAKey]
			if clean.Has(string(text)) {
				continue
			}
			if _, withdrawn := withoutCompromised(distrust, text); !withdrawn {
				clean.Insert(string(text))
			} else if len(c.writersOf(ctx, secret.Name)) == 0 {
				err := c.withdrawFrom(ctx, secret)
				failed = cmp.Or(failed, err)
			}
		}
		return failed
	}
	return controllers.Loop{Name: "orphans", Sources: []informers.Source{c.secrets.Own().Keys(storage.IssuerOf)}, Sync: sync}
}

// withdrawFrom takes the compromised roots out of what a Certificate has written to a Secret, which may be nil.
func (c *controller) withdrawFrom(ctx context.Context, secret *corev1.Secret) error {
	if secret == nil {
		return nil
	}
	distrust := c.distrustFor(ctx, secret)
	if distrust.IsEmpty() {
		return nil
	}
	owners := storage.Owners(secret)
	// A ca.crt that a restore has put back has no owner.
	writer := cmp.Or(owners[names.CAKey], owners[corev1.TLSPrivateKeyKey])
	kept, withdrawn := withoutCompromised(distrust, secret.Data[names.CAKey])
	if !withdrawn || writer.Kind != objects.Certificate {
		return nil
	}

	next := secret.DeepCopy()
	next.Data[names.CAKey] = kept
	// The trust stores have the same roots, and their passwords are not at hand.
	maps.DeleteFunc(next.Data, func(key string, _ []byte) bool {
		return owners[key] == writer && strings.HasPrefix(key, trustStorePrefix)
	})
	_, endsInCompromised := withoutCompromised(distrust, secret.Data[keyFullChainPEM])
	if endsInCompromised && owners[keyFullChainPEM] == writer {
		next.Data[keyFullChainPEM] = secret.Data[corev1.TLSCertKey]
	}
	_, err := c.secrets.Save(ctx, writer, secret, next)
	return err
}

func (c *controller) distrustFor(ctx context.Context, secret *corev1.Secret) trust.Distrust {
	if storage.Signer(secret.Annotations[names.SignerAnnotation]) == storage.SelfSigned {
		// A signer cannot revoke a root of this namespace.
		return c.book.Distrust(ctx)
	}
	return c.book.Distrust(ctx, storage.IssuerOf(secret)...)
}

// withoutCompromised returns PEM text without the compromised roots, and whether it had any.
func withoutCompromised(distrust trust.Distrust, text []byte) (kept []byte, withdrawn bool) {
	// Text that cannot be parsed makes no client trust anything.
	roots, _ := pki.ParseCertificates(text)
	good := distrust.Without(roots)
	return append([]byte{}, pki.EncodeCertificates(good...)...), len(good) < len(roots)
}
