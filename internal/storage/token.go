package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/pkg/controllers"
)

// tokenSeconds is the least that the API server grants.
const tokenSeconds = 600

// RequestToken returns a token of a ServiceAccount that Issuers may use, and that lists every entry of sendTo.
func RequestToken(ctx context.Context, env controllers.Env, name string, sendTo, audiences []string) (string, error) {
	if !slices.Contains(env.IssuerServiceAccounts, name) {
		return "", controllers.Problemf("CredentialNotAllowed",
			"Issuers may not use ServiceAccount %s; if they should, install certlet with --issuer-service-accounts=%s",
			name, strings.Join(append(slices.Clone(env.IssuerServiceAccounts), name), ","))
	}
	accounts := env.Client.CoreV1().ServiceAccounts(env.Namespace)
	account, err := accounts.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", controllers.Problemf("CredentialNotFound", "there is no ServiceAccount %s; create it, or correct the reference", name)
	} else if err != nil {
		return "", fmt.Errorf("reading ServiceAccount %s: %w", name, err)
	}
	if err := CheckSendToAll("ServiceAccount", account, sendTo); err != nil {
		return "", err
	}
	granted, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: new(int64(tokenSeconds))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("requesting a token of ServiceAccount %s: %w", name, err)
	}
	return granted.Status.Token, nil
}

// CheckSendToAll returns a Problem unless a credential lists every one of entries.
func CheckSendToAll(kind string, credential metav1.Object, entries []string) error {
	listed := strings.Fields(strings.ReplaceAll(credential.GetAnnotations()[names.SendToAnnotation], ",", " "))
	missing := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
		return slices.ContainsFunc(listed, func(other string) bool {
			// Only a host's name is the same in any case, and with a final dot.
			return other == entry || strings.ToLower(strings.TrimSuffix(other, ".")) == entry
		})
	})
	if len(missing) == 0 {
		return nil
	}
	return controllers.Problemf("CredentialNotAllowed",
		"%s %s is not meant for %s; if it should be, run: kubectl annotate --overwrite -n %s %s %s %s",
		kind, credential.GetName(), strings.Join(missing, " with "), credential.GetNamespace(), strings.ToLower(kind), credential.GetName(),
		diag.ShellQuote(names.SendToAnnotation+"="+strings.Join(append(listed, missing...), ",")))
}
