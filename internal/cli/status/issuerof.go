package status

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
)

// IssuerOf returns the name of the Issuer whose CA signed cert. If no Issuer holds that CA, it goes by the records
// of earlier CAs, and then by the certificates that certlet has stored.
func (n *Namespace) IssuerOf(ctx context.Context, cert *x509.Certificate) (string, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return "", err
	}

	for _, obj := range all.Sorted() {
		name := obj.Issuer.CASecret()
		if name == "" {
			continue
		}
		secret, err := n.SecretIfReadable(ctx, name)
		if err != nil {
			return "", err
		}
		if secret != nil && hasSignerOf(secret, cert) {
			return obj.ID.Name, nil
		}
	}

	book, err := n.Book(ctx)
	if err != nil {
		return "", err
	}
	if name := issuerByRecords(book, cert); name != "" {
		return name, nil
	}
	return n.issuerByStoredCertificates(ctx, cert)
}

// issuerByRecords returns the Issuer that last began to sign with the CA of cert, or "".
func issuerByRecords(book *trust.Book, cert *x509.Certificate) string {
	for _, ca := range book.CAs.All() {
		if ca.Certificate.Certificate != nil && len(ca.Terms) > 0 && pki.SignedBy(cert, ca.Certificate.Certificate) {
			return slices.MaxFunc(ca.Terms, func(a, b trust.Term) int { return a.Since.Compare(b.Since) }).Issuer
		}
	}
	return ""
}

// issuerByStoredCertificates returns the Issuer that is recorded for cert itself. If cert is not stored, it returns the
// Issuer of the certificates that have the same issuer name as cert, provided that they all came from one Issuer.
func (n *Namespace) issuerByStoredCertificates(ctx context.Context, cert *x509.Certificate) (string, error) {
	secrets, err := n.Client.CoreV1().Secrets(n.Name).List(ctx, metav1.ListOptions{LabelSelector: names.ManagedLabel})
	if err != nil {
		return "", err
	}

	var issuers []string
	for _, secret := range secrets.Items {
		name := secret.Annotations[names.IssuerNameAnnotation]
		chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
		if err != nil || name == "" {
			continue
		}

		leaf := chain[0]
		if leaf.Equal(cert) {
			return name, nil
		}
		if bytes.Equal(leaf.RawIssuer, cert.RawIssuer) && !slices.Contains(issuers, name) {
			issuers = append(issuers, name)
		}
	}

	if len(issuers) != 1 {
		return "", errors.New("no one Issuer in this namespace is known to have signed it; check --namespace, or name one with --issuer")
	}
	return issuers[0], nil
}

// hasSignerOf reports whether cert was signed by the CA in a Secret, or by one of that CA's previous roots.
func hasSignerOf(secret *corev1.Secret, cert *x509.Certificate) bool {
	certs, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return false
	}
	// tls.crt may hold a whole chain. The CA is the certificate that matches the key.
	if key, err := pki.ParseKey(secret.Data[corev1.TLSPrivateKeyKey]); err == nil {
		certs = slices.DeleteFunc(certs, func(c *x509.Certificate) bool { return !pki.SameKey(key.Public(), c.PublicKey) })
	}
	if len(certs) == 0 {
		return false
	}

	current := certs[0]
	signers := pki.ParseHistory(secret.Data[names.HistoryKey], current).Roots(current)
	return slices.ContainsFunc(signers, func(ca *x509.Certificate) bool { return pki.SignedBy(cert, ca) })
}

// StoredWithSerial returns the certificate with a serial number that certlet has stored, or nil, and the Issuer that signed it.
// If several certificates have the number, it prefers the one from the named Issuer.
func (n *Namespace) StoredWithSerial(ctx context.Context, named string, serial *big.Int) (found *x509.Certificate, issuer string, _ error) {
	err := n.EachSecret(ctx, names.ManagedLabel, func(secret *corev1.Secret) {
		from := secret.Annotations[names.IssuerNameAnnotation]
		if from == "" || issuer == named {
			return
		}
		if chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey]); err == nil && chain[0].SerialNumber.Cmp(serial) == 0 {
			found, issuer = chain[0], from
		}
	})
	return found, issuer, err
}
