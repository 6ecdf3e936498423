package status

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pki"
)

// IssuerOf returns the name of the Issuer whose CA signed cert or, failing that, of the stored certificates that have its signer.
func (n *Namespace) IssuerOf(ctx context.Context, cert *x509.Certificate) (string, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return "", err
	}
	for _, obj := range all.Sorted() {
		if obj.Issuer.CASecret() == "" {
			continue
		}
		if secret, err := n.record(ctx, obj.Issuer.CASecret()); err != nil {
			return "", err
		} else if secret != nil && hasSignerOf(secret, cert) {
			return obj.ID.Name, nil
		}
	}
	secrets, err := n.Client.CoreV1().Secrets(n.Name).List(ctx, metav1.ListOptions{LabelSelector: names.ManagedLabel})
	if err != nil {
		return "", err
	}
	var issuers []string
	for _, secret := range secrets.Items {
		chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
		switch name := secret.Annotations[names.IssuerNameAnnotation]; {
		case err != nil || name == "":
		case chain[0].Equal(cert):
			return name, nil
		case bytes.Equal(chain[0].RawIssuer, cert.RawIssuer) && !slices.Contains(issuers, name):
			issuers = append(issuers, name)
		}
	}
	if len(issuers) != 1 {
		return "", errors.New("no one Issuer in this namespace is known to have signed it; check --namespace, or name one with --issuer")
	}
	return issuers[0], nil
}

// hasSignerOf looks at the CA in a Secret, and at that CA's own previous roots.
func hasSignerOf(secret *corev1.Secret, cert *x509.Certificate) bool {
	certs, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return false
	}
	if key, err := pki.ParseKey(secret.Data[corev1.TLSPrivateKeyKey]); err == nil {
		certs = slices.DeleteFunc(certs, func(c *x509.Certificate) bool { return !pki.SameKey(key.Public(), c.PublicKey) })
	}
	return len(certs) > 0 && slices.ContainsFunc(pki.ParseHistory(secret.Data[names.HistoryKey], certs[0]).Roots(certs[0]),
		func(ca *x509.Certificate) bool { return pki.SignedBy(cert, ca) })
}
