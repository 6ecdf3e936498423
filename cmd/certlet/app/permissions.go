package app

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
	"github.com/certlet/certlet/pkg/rbac"
)

const (
	// grantDelay is how long a Role that was applied along with the pod may take to count.
	grantDelay    = 3 * time.Second
	reviewTimeout = 15 * time.Second
	reviewTries   = 4
)

// awaitPermissions fails once, with the remedy, if the daemon lacks a permission that it needs.
func awaitPermissions(ctx context.Context, o *options, p *plan, server *rest.Config) error {
	server = rest.CopyConfig(server)
	server.Timeout = reviewTimeout
	client, err := kubernetes.NewForConfig(server)
	if err != nil {
		return err
	}
	missing, start := &p.grant, time.Now()
	for failures := 0; ; {
		still, err := permissions.Missing(ctx, client, p.Namespace, *missing)
		switch {
		case ctx.Err() != nil || err == nil && still == nil:
			return nil
		case err != nil:
			// Counted, since on a busy server one round of reviews can outlast grantDelay.
			if failures++; failures == reviewTries || time.Since(start) > reviewTimeout {
				return fmt.Errorf("%w; check --kubeconfig, and that %s can be reached", err, server.Host)
			}
		case o.lacksOnlyLeaseWatch(still):
			klog.InfoS(pollingNote, "lease", o.election.ResourceName)
			o.pollLease = true
			return nil
		case time.Since(start) > grantDelay:
			return missingPermissions(o, still)
		default:
			missing = still
		}
		time.Sleep(grantDelay / reviewTries)
	}
}

func missingPermissions(o *options, missing *rbac.Grant) error {
	who := "Anyone with the admin role in the namespace"
	// The admin role knows nothing of other projects' CRDs.
	if len(missing.ClusterRules) > 0 || slices.ContainsFunc(missing.Rules, func(rule rbacv1.PolicyRule) bool {
		return rule.APIGroups[0] == certmanager.Group || strings.HasPrefix(rule.APIGroups[0], "gateway.")
	}) {
		who = "A cluster admin"
	}
	words := []string{"certlet", "rbac", "--namespace=" + o.namespace}
	for _, arg := range o.arguments() {
		words = append(words, diag.ShellQuote(arg))
	}
	return fmt.Errorf(
		"these permissions are missing in namespace %s:\n%s%s can grant them to the ServiceAccount %s with:\n  %s | kubectl apply -f -",
		o.namespace, permissions.List(*missing), who, o.name, strings.Join(words, " "))
}
