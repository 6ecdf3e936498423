package issuer

import (
	"context"
	"crypto/x509"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// LeafRoots returns the given roots, together with the roots that an Issuer's stored certificates still chain to.
// It is for a CA that certlet does not rotate, since such a CA names only its current root.
type LeafRoots func(ctx context.Context, issuer string, roots []*x509.Certificate) []*x509.Certificate

// NewLeafRoots returns the LeafRoots for the Issuers of one type.
func NewLeafRoots(env Env, issuerType string) LeafRoots {
	leaves := env.Secrets.Own().Index(names.Prefix+issuerType+"Issuer", func(secret *corev1.Secret) []string {
		if storage.Signer(secret.Annotations[names.SignerAnnotation]).Type() != issuerType {
			return nil
		}
		return []string{secret.Annotations[names.IssuerNameAnnotation]}
	})
	// kept reports whether a Certificate keeps the Secret's ca.crt current.
	kept := func(ctx context.Context, secret *corev1.Secret) bool {
		id := storage.Owners(secret)[names.CAKey]
		return env.Objects.Get(ctx, id).IsCertificateFor(secret.Name)
	}
	return func(ctx context.Context, issuer string, roots []*x509.Certificate) []*x509.Certificate {
		seen := sets.New[string]()
		for _, secret := range leaves(ctx, issuer) {
			text := secret.Data[names.CAKey]
			if !seen.Has(string(text)) && kept(ctx, secret) {
				seen.Insert(string(text))
				given, _ := pki.ParseCertificates(text)
				roots = append(roots, given...)
			}
		}
		return pki.Canonical(roots)
	}
}

// SecretsByOrigin returns a look-up of the Secrets whose certificates came from an Issuer, or from a storage.Signer.
func SecretsByOrigin(env Env) func(ctx context.Context, issuerOrSigner string) []*corev1.Secret {
	return env.Secrets.Own().Index(names.Prefix+"issuerOrSigner", func(secret *corev1.Secret) []string {
		return []string{secret.Annotations[names.IssuerNameAnnotation], secret.Annotations[names.SignerAnnotation]}
	})
}
