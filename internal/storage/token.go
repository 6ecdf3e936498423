package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/pkg/controllers"
)

// TokenLifetime is the least that the API server grants.
const TokenLifetime = 10 * time.Minute

// RequestToken returns a token of a ServiceAccount that Issuers may use, and that lists every entry of sendTo.
func RequestToken(ctx context.Context, env controllers.Env, name string, sendTo, audiences []string) (string, error) {
	if !slices.Contains(env.IssuerServiceAccounts, name) {
		return "", controllers.Problemf("CredentialNotAllowed",
			"Issuers may not use ServiceAccount %s; if they should, install certlet with --issuer-service-accounts=%s",
			name, strings.Join(append(slices.Clone(env.IssuerServiceAccounts), name), ","))
	}
	accounts := env.Client.CoreV1().ServiceAccounts(env.Namespace)
	failed := func(err error) (string, error) {
		if apierrors.IsNotFound(err) {
			return "", controllers.Problemf("CredentialNotFound", "there is no ServiceAccount %s; create it, or correct the reference", name)
		}
		return "", fmt.Errorf("requesting a token of ServiceAccount %s: %w", name, err)
	}
	if len(sendTo) > 0 {
		account, err := accounts.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return failed(err)
		} else if err := CheckSendToAll("ServiceAccount", account, sendTo); err != nil {
			return "", err
		}
	}
	granted, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: new(int64(TokenLifetime.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return failed(err)
	}
	return granted.Status.Token, nil
}
