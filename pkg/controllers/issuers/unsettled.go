package issuers

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// anyIssuer is the key under which the index has all requests. No Issuer has this name.
const anyIssuer = "*"

// unsettled shows the revocations that have failed so far, in the status of their Issuers and in a metric.
type unsettled struct {
	namespace string
	// requestsTo returns the Secrets with the requests to an Issuer.
	requestsTo func(ctx context.Context, issuer string) []*corev1.Secret
}

func newUnsettled(env builtin.Env) *unsettled {
	u := &unsettled{namespace: env.Namespace}
	u.requestsTo = env.Secrets.Own().Index(names.Prefix+"revocations", func(secret *corev1.Secret) []string {
		if request := storage.ReadRevocationRequest(secret); request != nil {
			return []string{request.Issuer, anyIssuer}
		}
		return nil
	})
	env.Metrics.TrackRevocations(func() (all []metrics.Revocation) {
		for _, request := range u.failed(context.Background(), anyIssuer) {
			all = append(all, metrics.Revocation{Issuer: request.Issuer, Refused: request.RetryAt.IsZero()})
		}
		return all
	})
	return u
}

// failed returns the requests to an Issuer that have been tried, in the order of their serial numbers.
func (u *unsettled) failed(ctx context.Context, issuer string) []*storage.RevocationRequest {
	var failed []*storage.RevocationRequest
	for _, secret := range u.requestsTo(ctx, issuer) {
		if request := storage.ReadRevocationRequest(secret); request != nil && request.Problem != nil {
			failed = append(failed, request)
		}
	}
	slices.SortFunc(failed, func(a, b *storage.RevocationRequest) int {
		return a.SerialNumber().Cmp(b.SerialNumber())
	})
	return failed
}

// report names the first of an Issuer's revocations that have failed, and counts the others.
func (u *unsettled) report(ctx context.Context, obj *objects.Object, report *objects.Report) {
	failed := u.failed(ctx, obj.ID.Name)
	if len(failed) == 0 {
		return
	}
	first := failed[0]
	reason, next := "RevocationPending", "certlet keeps trying"
	if first.RetryAt.IsZero() {
		reason = "RevocationRefused"
		next = fmt.Sprintf("Then revoke it again or, to give up: kubectl delete -n %s secret %s", u.namespace, first.Name())
	}
	report.Degraded(reason, fmt.Sprintf("serial %s is not revoked: %s. %s. Revocations that are not settled: %d",
		pki.SerialText(first.SerialNumber()), first.Problem.Message, next, len(failed)))
}
