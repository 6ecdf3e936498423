package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/certlet/certlet/pkg/controllers"
)

// TokenLifetime is the shortest that the API server grants.
const TokenLifetime = 10 * time.Minute

// Accounts are the ServiceAccounts that Issuers may use as credentials.
type Accounts struct {
	// Allowed is --issuer-service-accounts.
	Allowed []string
	// Client works on a standby too, because a request for a token stores nothing.
	Client typedcorev1.ServiceAccountInterface
}

// Allows reports whether Issuers may use the named ServiceAccount.
func (a Accounts) Allows(name string) bool { return slices.Contains(a.Allowed, name) }

// Get reads a ServiceAccount from the API server. The Role cannot watch them.
func (a Accounts) Get(ctx context.Context, name string) (*corev1.ServiceAccount, error) {
	return a.Client.Get(ctx, name, metav1.GetOptions{})
}

// RequestToken returns a token of a ServiceAccount, if Issuers may use that and it lists every entry of sendTo.
func (a Accounts) RequestToken(ctx context.Context, name string, sendTo, audiences []string) (string, error) {
	if !a.Allows(name) {
		return "", controllers.Problemf("CredentialNotAllowed",
			"Issuers may not use ServiceAccount %s; if they should, install certlet with --issuer-service-accounts=%s",
			name, strings.Join(append(slices.Clone(a.Allowed), name), ","))
	}
	if len(sendTo) > 0 {
		account, err := a.Get(ctx, name)
		if err != nil {
			return "", noToken(name, err)
		}
		if err := CheckSendToAll("ServiceAccount", account, sendTo); err != nil {
			return "", err
		}
	}

	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: new(int64(TokenLifetime.Seconds()))},
	}
	granted, err := a.Client.CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", noToken(name, err)
	}
	return granted.Status.Token, nil
}

func noToken(account string, err error) error {
	if apierrors.IsNotFound(err) {
		return controllers.Problemf("CredentialNotFound", "there is no ServiceAccount %s; create it, or correct the reference", account)
	}
	return fmt.Errorf("requesting a token of ServiceAccount %s: %w", account, err)
}
