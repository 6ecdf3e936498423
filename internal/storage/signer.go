package storage

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
)

// Signer identifies what signed a certificate. When it changes, the certificate is reissued.
type Signer string

// SelfSigned is the Signer of a certificate that its own key signed.
const SelfSigned Signer = "selfSigned"

// ByCA is the Signer for the CA with this pki.ID.
func ByCA(id string) Signer { return Signer("ca:" + id) }

// ByACME is the Signer for an ACME directory.
func ByACME(server string) Signer { return Signer("acme:" + server) }

// Type is the type of Issuer, as a spec spells it.
func (s Signer) Type() string {
	issuerType, _, _ := strings.Cut(string(s), ":")
	return issuerType
}

// IsCA reports whether s came from ByCA.
func (s Signer) IsCA() bool { return strings.HasPrefix(string(s), "ca:") }

// CAID is the reverse of ByCA.
func (s Signer) CAID() string { return strings.TrimPrefix(string(s), "ca:") }

// FromCA reports whether s is that of a ca Issuer, in this namespace or behind a signer.
func (s Signer) FromCA() bool { return s.IsCA() || strings.Contains(string(s), " ca:") }

// IsACME reports whether s came from ByACME.
func (s Signer) IsACME() bool { return strings.HasPrefix(string(s), "acme:") }

// FromACME reports whether s is that of an ACME CA, in this namespace or behind a signer.
func (s Signer) FromACME() bool { return s.IsACME() || strings.Contains(string(s), " acme:") }

// IndexByIssuer returns a look-up of the Secrets whose certificates came from an Issuer.
func IndexByIssuer(secrets *Secrets) func(ctx context.Context, issuer string) []*corev1.Secret {
	return secrets.Own().Index(names.IssuerNameAnnotation, IssuerOf)
}

// IssuerOf returns the Issuer that last signed for a Secret, or nothing. It suits an index.
func IssuerOf(secret *corev1.Secret) []string {
	if issuer := secret.Annotations[names.IssuerNameAnnotation]; issuer != "" {
		return []string{issuer}
	}
	return nil
}
