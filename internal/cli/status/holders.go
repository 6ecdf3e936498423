package status

import (
	"bytes"
	"context"
	"crypto/x509"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// Holder is a Secret or ConfigMap, and the object that writes one of its keys.
type Holder struct {
	Target string
	Writer objects.ID
	// IsRoots means that the key is ca.crt.
	IsRoots bool
}

// Holders returns each place where certlet has written one of roots.
func (n *Namespace) Holders(ctx context.Context, roots []*x509.Certificate) (holders []Holder, err error) {
	look := func(kind string, target metav1.Object, value func(key string) []byte) {
		for key, writer := range storage.Owners(target) {
			if containsAny(value(key), roots) {
				holders = append(holders, Holder{Target: kind + " " + target.GetName(), Writer: writer, IsRoots: key == names.CAKey})
				return
			}
		}
	}

	written := metav1.ListOptions{LabelSelector: names.ManagedLabel}
	configMaps, err := n.Client.CoreV1().ConfigMaps(n.Name).List(ctx, written)
	if err != nil {
		return nil, err
	}
	for _, cm := range configMaps.Items {
		look("ConfigMap", &cm, func(key string) []byte { return []byte(cm.Data[key]) })
	}

	secrets, err := n.Client.CoreV1().Secrets(n.Name).List(ctx, written)
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets.Items {
		look("Secret", &secret, func(key string) []byte { return secret.Data[key] })
	}
	return holders, nil
}

// containsAny reports whether PEM text has one of the certificates.
func containsAny(text []byte, certs []*x509.Certificate) bool {
	return slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return bytes.Contains(text, pki.EncodeCertificates(cert)) })
}
