package issuers

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// dropSpentList deletes a list that has lapsed, and whose certificates have all expired. The Secret may be nil.
func (r *revoker) dropSpentList(ctx context.Context, secret *corev1.Secret) error {
	if secret == nil || !records.CRL.Matches(secret.Name) {
		return nil
	}
	list, err := storage.ReadRevocationList(secret)
	if err != nil {
		// The status of the CA's Issuer tells the user that the list is damaged.
		return err
	}
	// The extra month lets a CA that is still in use renew its list first, even if certlet was stopped for a while.
	end := list.End.Add(issuer.CRLLifetime)
	if r.clock.Now().Before(end) {
		controllers.WakeAt(ctx, end)
		return nil
	}
	return r.secrets.Delete(ctx, secret)
}
