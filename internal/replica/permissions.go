package replica

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/cli/permissions"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/pkg/rbac"
)

const (
	// grantDelay is how long a Role that was applied along with the pod may take to reach the API server's authorizer.
	grantDelay    = 3 * time.Second
	reviewTimeout = 15 * time.Second
	reviewTries   = 4
)

// awaitPermissions fails, with the remedy, if the daemon lacks a permission that it needs. It returns nil if ctx ends.
func awaitPermissions(ctx context.Context, plan *Plan, server *rest.Config) error {
	server = rest.CopyConfig(server)
	server.Timeout = reviewTimeout
	client, err := kubernetes.NewForConfig(server)
	if err != nil {
		return err
	}

	unconfirmed := plan.required
	began := time.Now()
	failures := 0
	for {
		missing, err := permissions.Missing(ctx, client, plan.Namespace, unconfirmed)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			// Failures are counted as well as timed, since on a busy server one round of reviews can outlast grantDelay.
			failures++
			if failures == reviewTries || time.Since(began) > reviewTimeout {
				return fmt.Errorf("%w; check --kubeconfig, and that %s can be reached", err, server.Host)
			}
		case missing == nil:
			warnOfOptional(ctx, plan, client)
			return nil
		case time.Since(began) > grantDelay:
			return plan.ExplainMissing(*missing)
		default:
			unconfirmed = *missing
		}
		retry.Sleep(ctx, grantDelay/reviewTries)
	}
}

// warnOfOptional logs the permissions that the daemon runs without, as it must under the Role of an earlier release.
func warnOfOptional(ctx context.Context, plan *Plan, client kubernetes.Interface) {
	// If the review fails, each controller still says what it lacks when a request is refused.
	missing, _ := permissions.Missing(ctx, client, plan.Namespace, rbac.Grant{Rules: plan.required.Optional})
	if missing != nil {
		klog.FromContext(ctx).Info("Warning: starting without some permissions, so the features that need them will not work",
			"cause", plan.ExplainMissing(*missing).Error())
	}
}

// ExplainMissing returns an error that lists the missing permissions, and says who can grant them with which command.
func (p *Plan) ExplainMissing(missing rbac.Grant) error {
	// The admin role knows nothing of other projects' CRDs.
	forCRD := func(rule rbacv1.PolicyRule) bool {
		return rule.APIGroups[0] == certmanager.Group || strings.HasPrefix(rule.APIGroups[0], "gateway.")
	}
	who := "Anyone with the admin role in the namespace"
	if len(missing.ClusterRules) > 0 || slices.ContainsFunc(missing.Rules, forCRD) {
		who = "A cluster admin"
	}

	words := []string{"certlet", "rbac", "--namespace=" + p.Namespace}
	for _, arg := range p.Arguments {
		words = append(words, diag.ShellQuote(arg))
	}
	return fmt.Errorf(
		"these permissions are missing in namespace %s:\n%s%s can grant them to the ServiceAccount %s with:\n  %s | kubectl apply -f -",
		p.Namespace, permissions.List(missing), who, p.Name, strings.Join(words, " "))
}
