package status

import (
	"context"
	"crypto/x509"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// BundlesWithout returns the Bundles that publish an Issuer's CRLs, and whose published CRLs do not list a revocation yet.
func (n *Namespace) BundlesWithout(ctx context.Context, request *storage.RevocationRequest) (behind []*objects.Object, err error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}

	for _, obj := range all.Sorted() {
		if !publishesCRLsOf(obj, request.Issuer) {
			continue
		}
		text, err := n.publishedCRLs(ctx, obj.Bundle.Target)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}

		lists := pki.DecodeCRLs(text)
		if lists != nil && !slices.ContainsFunc(lists, request.IsOn) {
			behind = append(behind, obj)
		}
	}
	return behind, nil
}

func publishesCRLsOf(obj *objects.Object, issuer string) bool {
	if obj.Bundle == nil || obj.Bundle.Target.AdditionalFormats.CRL == nil {
		return false
	}
	return slices.ContainsFunc(obj.Bundle.Sources, func(source spec.BundleSource) bool { return source.Issuer == issuer })
}

func (n *Namespace) publishedCRLs(ctx context.Context, target spec.BundleTarget) ([]byte, error) {
	key := target.AdditionalFormats.CRL.Key
	if target.Secret != nil {
		secret, err := n.Client.CoreV1().Secrets(n.Name).Get(ctx, target.Secret.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data[key], nil
	}

	cm, err := n.Client.CoreV1().ConfigMaps(n.Name).Get(ctx, target.ConfigMap.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return []byte(cm.Data[key]), nil
}

// UsersOfKey returns the names of the Certificates that have another certificate for the key of cert.
func (n *Namespace) UsersOfKey(ctx context.Context, cert *x509.Certificate) (users []string, err error) {
	err = n.EachSecret(ctx, names.ManagedLabel, func(secret *corev1.Secret) {
		name := secret.Annotations[names.CertificateNameAnnotation]
		chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
		if err != nil || name == "" {
			return
		}
		if leaf := chain[0]; !leaf.Equal(cert) && pki.SameKey(leaf.PublicKey, cert.PublicKey) {
			users = append(users, name)
		}
	})
	return users, err
}
