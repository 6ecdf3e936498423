package inspect

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// FromCluster returns what a Secret or ConfigMap holds. The argument names it, or the object that writes it.
func FromCluster(ctx context.Context, n *status.Namespace, argument string, passwords []string) (Subject, error) {
	all, err := n.Objects(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return Subject{}, err
	}
	target, owner := all.Target(argument)
	kind, name, _ := strings.Cut(target, "/")
	switch {
	case target == "" && owner != nil:
		return Subject{}, fmt.Errorf("%s has no Secret or ConfigMap to inspect; see: certlet status %[1]s", owner.ID)
	case target == "":
		return Subject{}, fmt.Errorf("%s names no file and no object; see the objects with: certlet status", argument)
	}

	data, err := dataIn(ctx, n, kind, name)
	switch {
	case apierrors.IsNotFound(err) && owner != nil:
		return Subject{}, fmt.Errorf("%s %s does not exist yet; see why with: certlet status %s", kind, name, owner.ID)
	case apierrors.IsNotFound(err) && !strings.Contains(argument, "/"):
		return Subject{}, fmt.Errorf("%s names no file, and no object or Secret in namespace %s; a server needs a port, as in %[1]s:443",
			argument, n.Name)
	case apierrors.IsNotFound(err):
		return Subject{}, fmt.Errorf("there is no %s %s in namespace %s; %s", kind, name, n.Name, adviceOnAbsent(all, name))
	case err != nil:
		return Subject{}, err
	}

	s := FromData(kind+" "+name, data, append(passwordsOf(ctx, n, owner), passwords...))
	if s.IsEmpty() {
		return s, fmt.Errorf("%s holds no certificate, private key or CRL", s.Title)
	}
	return s, nil
}

// adviceOnAbsent is for a user who may have given an object's name in place of the name of its Secret or ConfigMap.
func adviceOnAbsent(all status.Objects, name string) string {
	if target, owner := all.Target(name); owner != nil && target != "" {
		return fmt.Sprintf("did you mean %s, of %s?", strings.ToLower(target), owner.ID)
	}
	return "check --namespace"
}

func dataIn(ctx context.Context, n *status.Namespace, kind, name string) (map[string][]byte, error) {
	if kind == "Secret" {
		secret, err := n.Client.CoreV1().Secrets(n.Name).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}

	cm, err := n.Client.CoreV1().ConfigMaps(n.Name).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return storage.DataOf(cm), nil
}

// passwordsOf returns the password with which an object, which may be nil, writes PKCS#12.
func passwordsOf(ctx context.Context, n *status.Namespace, owner *objects.Object) []string {
	var store spec.PKCS12Keystore
	switch {
	case owner == nil:
	case owner.Bundle != nil && owner.Bundle.Target.AdditionalFormats.PKCS12 != nil:
		store.Password = owner.Bundle.Target.AdditionalFormats.PKCS12.Password
	case owner.Certificate != nil && owner.Certificate.Keystores.PKCS12 != nil:
		store = *owner.Certificate.Keystores.PKCS12
	}
	if store.PasswordSecretRef == nil {
		return []string{string(store.Password)}
	}
	// If the password cannot be read, the store is shown as locked.
	data, _ := dataIn(ctx, n, "Secret", store.PasswordSecretRef.Name)
	return []string{string(data[store.PasswordSecretRef.Key])}
}

// LearnFrom adds the roots that certlet has published in a namespace, and what its records and signers say is revoked.
func (j *Judge) LearnFrom(ctx context.Context, n *status.Namespace) error {
	book := trust.NewOfflineBook(clock.RealClock{})
	err := n.EachSecret(ctx, names.ManagedLabel, func(secret *corev1.Secret) {
		book.Read(secret)
		if issuer := records.IssuerState.Trim(secret.Name); records.IssuerState.Matches(secret.Name) && book.HasHeard(ctx, issuer) {
			j.told = append(j.told, issuer)
		}
		// A Secret with no ca.crt has no roots to add.
		roots, _ := pki.ParseCertificates(secret.Data[names.CAKey])
		j.published = pki.Canonical(append(j.published, roots...))
	})
	if err != nil {
		return err
	}
	j.book = book
	j.namespace = n.Name
	return nil
}
