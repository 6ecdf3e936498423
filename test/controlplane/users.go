package controlplane

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const mastersGroup = "system:masters"

// User returns a config that authenticates with a client certificate. It grants
// the user nothing.
func (cp *ControlPlane) User(name string, groups ...string) (*rest.Config, error) {
	return cp.withCertificate(cp.Admin, name, groups...)
}

func (cp *ControlPlane) withCertificate(base *rest.Config, name string, groups ...string) (*rest.Config, error) {
	pair, err := cp.ca.issueClient(name, groups...)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate for user %s: %w", name, err)
	}
	config := rest.AnonymousClientConfig(base)
	config.CertData, config.KeyData = pair.certPEM, pair.keyPEM
	return config, nil
}

// ServiceAccount returns a config with a token of two days for a ServiceAccount,
// which must exist.
func (cp *ControlPlane) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request, err := cp.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(2 * 24 * 3600))},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	config := rest.AnonymousClientConfig(cp.Admin)
	config.BearerToken = request.Status.Token
	return config, nil
}

// Team creates a namespace at the restricted Pod Security level. It returns a
// config for the user <namespace>-admin, who holds the built-in admin role
// there and nothing else.
func (cp *ControlPlane) Team(ctx context.Context, namespace string) (*rest.Config, error) {
	_, err := cp.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace,
		Labels: map[string]string{
			"pod-security.kubernetes.io/enforce": "restricted",
			"pod-security.kubernetes.io/warn":    "restricted",
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("creating namespace %s: %w", namespace, err)
	}

	user := namespace + "-admin"
	_, err = cp.Client.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("binding admin to %s: %w", user, err)
	}
	if err := cp.awaitAdmin(ctx, user, namespace); err != nil {
		return nil, fmt.Errorf("waiting for %s to become admin: %w", user, err)
	}
	return cp.User(user)
}

// awaitAdmin waits for the authorizer's cache to see the binding. It asks as
// Admin, which keeps the polling out of the user's audit trail.
func (cp *ControlPlane) awaitAdmin(ctx context.Context, user, namespace string) error {
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               user,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "get", Resource: "configmaps"},
	}}
	return wait.PollUntilContextTimeout(ctx, pollInterval, readyTimeout, true, func(ctx context.Context) (bool, error) {
		answer, err := cp.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	})
}
