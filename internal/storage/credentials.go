package storage

import (
	"context"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// ReadCredential returns a key of a Secret. If a spec names the host that gets it, sendTo
// is that host, and the Secret must list it.
func ReadCredential(ctx context.Context, secrets *informers.Store[*corev1.Secret], ref spec.KeyRef, sendTo string) ([]byte, error) {
	secret, err := secrets.Get(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	if secret == nil || len(secret.Data[ref.Key]) == 0 {
		return nil, controllers.Problemf("CredentialNotFound", "there is no Secret %s with a key %s; create it, or correct the reference",
			ref.Name, ref.Key)
	}
	if sendTo != "" {
		if err := CheckSendTo(secret, sendTo); err != nil {
			return nil, err
		}
	}
	return secret.Data[ref.Key], nil
}

// CheckSendTo returns a Problem unless the Secret lists host.
func CheckSendTo(secret *corev1.Secret, host string) error {
	hosts := strings.FieldsFunc(secret.Annotations[names.SendToAnnotation], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if slices.ContainsFunc(hosts, func(listed string) bool {
		return strings.EqualFold(strings.TrimSuffix(listed, "."), strings.TrimSuffix(host, "."))
	}) {
		return nil
	}
	return controllers.Problemf("CredentialNotAllowed",
		"Secret %s is not meant for %s; if it should be, run: kubectl annotate --overwrite -n %s secret %s %s",
		secret.Name, host, secret.Namespace, secret.Name, diag.ShellQuote(names.SendToAnnotation+"="+strings.Join(append(hosts, host), ",")))
}

// HasPolicy reports whether a Secret has one, even one that cannot be read.
func HasPolicy(secret *corev1.Secret) bool {
	_, found := secret.Annotations[names.PolicyAnnotation]
	return found
}
