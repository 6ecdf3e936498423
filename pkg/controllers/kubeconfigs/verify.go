package kubeconfigs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/pkg/controllers"
)

// bindingDelay is how long a new binding may take to reach the API server's authorizer.
const bindingDelay = 3 * time.Second

// verify uses the credential itself, at the API server that certlet already talks to.
func (c *controller) verify(ctx context.Context, obj *objects.Object, cred *credential, who identity) error {
	config := rest.CopyConfig(c.env.Server)
	config.BearerToken, config.CertData, config.KeyData = string(cred.token), cred.cert, cred.key
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	if len(cred.cert) > 0 {
		// Each certificate has a connection of its own.
		defer utilnet.CloseIdleConnectionsFor(httpClient.Transport)
	}
	client, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return err
	}
	if err := verifyIdentity(ctx, client, obj, who); err != nil {
		return err
	}
	// The last try's error says more than the time-out.
	_ = wait.PollUntilContextTimeout(ctx, bindingDelay/30, bindingDelay, true, func(context.Context) (bool, error) {
		err = verifyPermissions(ctx, client, obj, who)
		return err == nil, nil
	})
	return err
}

func verifyIdentity(ctx context.Context, client kubernetes.Interface, obj *objects.Object, who identity) error {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	// A server that ignores client certificates takes the caller for anonymous, who is forbidden.
	refused := apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
	switch certificate := obj.Kubeconfig.ClientCertificate; {
	case refused && certificate != nil:
		return controllers.Problemf("NotTrusted", "the API server does not trust client certificates from Issuer %s; "+
			"use a CA of its --client-ca-file, or remove clientCertificate to get a token", certificate.IssuerRef.Name)
	case err != nil:
		return fmt.Errorf("asking the API server who the new credential is: %w", err)
	}
	if user := review.Status.UserInfo; user.Username != who.username || !sets.New(user.Groups...).HasAll(who.groups...) {
		return controllers.Problemf("WrongIdentity",
			"the API server takes the credential for %q in the groups %q; see whether a proxy stands in front of it", user.Username, user.Groups)
	}
	return nil
}

func verifyPermissions(ctx context.Context, client kubernetes.Interface, obj *objects.Object, who identity) error {
	review, err := client.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: obj.Namespace},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("asking the API server for the credential's permissions: %w", err)
	}
	for _, role := range obj.Kubeconfig.RoleRefs() {
		if strings.Contains(review.Status.EvaluationError,
			fmt.Sprintf("%s.%s %q not found", strings.ToLower(role.Kind), role.APIGroup, role.Name)) {
			return noRole(role)
		}
	}
	if !slices.ContainsFunc(review.Status.ResourceRules,
		func(rule authorizationv1.ResourceRule) bool { return slices.Contains(rule.ResourceNames, who.receipt) }) {
		return controllers.Problemf("RightsPending", "the API server does not show the new bindings among the permissions of %s; "+
			"certlet will look again. If this lasts, see that the cluster uses RBAC", who.username)
	}
	return nil
}
