package storage

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/pkg/controllers"
)

// ReadCredential returns a key of a Secret. If a spec names the host that gets it, sendTo
// is that host, and the Secret must list it.
func ReadCredential(ctx context.Context, secrets *Secrets, ref spec.KeyRef, sendTo string) ([]byte, error) {
	if sendTo == "" {
		return ReadCredentialFor(ctx, secrets, ref, nil)
	}
	return ReadCredentialFor(ctx, secrets, ref, []string{plainHost(sendTo)})
}

// ReadCredentialFor returns a key of a Secret, provided that its annotation certlet.io/send-to lists every one of entries.
func ReadCredentialFor(ctx context.Context, secrets *Secrets, ref spec.KeyRef, entries []string) ([]byte, error) {
	secret, err := secrets.Get(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	if secret == nil || len(secret.Data[ref.Key]) == 0 {
		return nil, controllers.Problemf("CredentialNotFound", "there is no Secret %s with a key %s; create it, or correct the reference",
			ref.Name, ref.Key)
	}
	if err := CheckSendToAll("Secret", secret, entries); err != nil {
		return nil, err
	}
	return secret.Data[ref.Key], nil
}

// CheckSendTo returns a Problem unless the Secret lists host.
func CheckSendTo(secret *corev1.Secret, host string) error {
	return CheckSendToAll("Secret", secret, []string{plainHost(host)})
}

// CheckSendToAll returns a Problem unless a credential lists every one of entries.
func CheckSendToAll(kind string, credential metav1.Object, entries []string) error {
	listed := strings.Fields(strings.ReplaceAll(credential.GetAnnotations()[names.SendToAnnotation], ",", " "))
	missing := Unlisted(listed, entries)
	if len(missing) == 0 {
		return nil
	}
	return controllers.Problemf("CredentialNotAllowed",
		"%s %s is not meant for %s; if it should be, run: kubectl annotate --overwrite -n %s %s %s %s",
		kind, credential.GetName(), strings.Join(missing, " with "), credential.GetNamespace(), strings.ToLower(kind), credential.GetName(),
		diag.ShellQuote(names.SendToAnnotation+"="+strings.Join(append(listed, missing...), ",")))
}

// Unlisted returns the entries that are not in listed, a list in the form of certlet.io/send-to.
func Unlisted(listed, entries []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
		return slices.ContainsFunc(listed, func(other string) bool {
			// A host name matches in any case, and with a final dot. Any other entry must match exactly.
			return other == entry || plainHost(other) == entry
		})
	})
}

func plainHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
