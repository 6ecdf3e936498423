package issuer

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

// CheckAccountListed returns a Problem unless --issuer-service-accounts has the ServiceAccount.
func CheckAccountListed(instance controllers.Instance, account string) error {
	if slices.Contains(instance.IssuerServiceAccounts, account) {
		return nil
	}
	return controllers.Problemf("CredentialNotAllowed",
		"Issuers may not use ServiceAccount %s; if they should, install certlet with --issuer-service-accounts=%s",
		account, strings.Join(append(slices.Clone(instance.IssuerServiceAccounts), account), ","))
}

// RequestToken returns a token of a ServiceAccount. The caller has seen to it that the audiences are safe.
func RequestToken(ctx context.Context, env controllers.Env, account string, audiences ...string) (string, error) {
	if err := CheckAccountListed(env.Instance, account); err != nil {
		return "", err
	}
	granted, err := env.Client.CoreV1().ServiceAccounts(env.Namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: new(int64(TokenLifetime.Seconds()))},
	}, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return "", controllers.Problemf("CredentialNotFound", "there is no ServiceAccount %s; create it, or correct the reference", account)
	} else if err != nil {
		return "", fmt.Errorf("requesting a token of ServiceAccount %s: %w", account, err)
	}
	return granted.Status.Token, nil
}
