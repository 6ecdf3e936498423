package status

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// checkResult says what is missing from an object's Secret or ConfigMap. It returns "" if nothing is.
func (s *Survey) checkResult(ctx context.Context, obj *objects.Object) (missing string, err error) {
	if obj.Bundle != nil && obj.Bundle.Target.ConfigMap != nil {
		return s.checkConfigMap(ctx, obj.Bundle.Target)
	}

	name := obj.SecretName()
	if name == "" {
		return "", nil
	}
	secret := s.secrets[name]
	if secret == nil {
		secret, err = s.Client.CoreV1().Secrets(s.Name).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return s.unreadable("Secret "+name, err)
		}
	}
	return s.lacks(ctx, obj, secret), nil
}

func (s *Survey) checkConfigMap(ctx context.Context, target spec.BundleTarget) (missing string, err error) {
	ref := target.ConfigMap
	cm, err := s.Client.CoreV1().ConfigMaps(s.Name).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return s.unreadable(target.String(), err)
	}
	if cm.Data[ref.Key] == "" {
		return target.String() + " has no " + ref.Key, nil
	}
	return "", nil
}

// unreadable interprets the error from reading a target such as "Secret web". A lack of permission is only noted.
func (s *Survey) unreadable(target string, err error) (missing string, _ error) {
	switch {
	case apierrors.IsNotFound(err):
		return target + " does not exist", nil
	case apierrors.IsForbidden(err):
		kind, _, _ := strings.Cut(target, " ")
		s.unchecked.Insert(fmt.Sprintf("you may not read %ss, so they were not checked", kind))
		return "", nil
	}
	return "", err
}

// lacks says what obj should have written to secret, but is not there. It returns "" if nothing is missing.
func (s *Survey) lacks(ctx context.Context, obj *objects.Object, secret *corev1.Secret) string {
	switch {
	case obj.Certificate != nil:
		return s.lacksCertificate(ctx, secret)
	case obj.Bundle != nil:
		return lacksKey(secret, obj.Bundle.Target.Secret.Key)
	case obj.Kubeconfig != nil:
		return lacksKey(secret, names.KubeconfigKey)
	}
	return ""
}

// lacksCertificate gives the same verdict as the daemon, which may not have run since its last status.
func (s *Survey) lacksCertificate(ctx context.Context, secret *corev1.Secret) string {
	stored := storage.ReadTLS(secret)
	if stored.Pair == nil {
		return fmt.Sprintf("in Secret %s, %v", secret.Name, stored.Unusable)
	}
	verdict := s.book.Distrust(ctx).Judge(ctx, stored.Cert, stored.Chain, trust.AnchorsFor(stored.Signer, stored.Roots), s.now)
	switch {
	case verdict.Works():
		return ""
	case !s.now.Before(stored.Cert.NotAfter):
		return fmt.Sprintf("the certificate in Secret %s has expired", secret.Name)
	}
	return fmt.Sprintf("clients refuse what Secret %s holds, since %s", secret.Name, verdict.Why)
}

func lacksKey(secret *corev1.Secret, key string) string {
	if len(secret.Data[key]) == 0 {
		return fmt.Sprintf("Secret %s has no %s", secret.Name, key)
	}
	return ""
}
