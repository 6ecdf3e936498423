package command

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/storage"
)

// awaitRevocation waits until the daemon has carried out the request in the named Secret, and so has deleted the Secret.
// If the daemon has refused the request for good, awaitRevocation deletes the Secret and fails.
func (w waiter) awaitRevocation(ctx context.Context, name string) error {
	return w.await(ctx, func(ctx context.Context) (string, error) {
		secret, err := w.secret(ctx, name)
		if apierrors.IsNotFound(err) {
			return "", nil
		}

		stored := storage.ReadRevocationRequest(secret)
		switch {
		case err != nil || stored == nil || stored.Problem == nil:
			return fmt.Sprintf("the request is in Secret %s, and stays there until a running certlet has carried it out", name), err
		case stored.RetryAt.IsZero():
			notDeleted := w.Client.CoreV1().Secrets(w.Name).Delete(ctx, name, metav1.DeleteOptions{})
			return "", errors.Join(diag.CheckFailed("not revoked: "+stored.Problem.Message), notDeleted)
		default:
			return "not revoked yet: " + stored.Problem.Message, nil
		}
	})
}

// awaitBundles waits until the Bundles with the Issuer's CRLs name the certificate, and fails if one is stuck without it.
func (w waiter) awaitBundles(ctx context.Context, request *storage.RevocationRequest) error {
	return w.await(ctx, func(ctx context.Context) (string, error) {
		behind, err := w.BundlesWithout(ctx, request)
		if err != nil {
			return "", err
		}

		var stuck []error
		for _, bundle := range behind {
			if willCatchUp(bundle) {
				return fmt.Sprintf("%s has yet to publish the new CRL; see why with: certlet status %[1]s", bundle.ID), nil
			}
			stuck = append(stuck, diag.CheckFailed(fmt.Sprintf("whoever uses %s still accepts the certificate, since the Bundle is not ready: %s",
				bundle.ID, bundle.Status().Condition(objects.Ready).Message)))
		}
		return "", errors.Join(stuck...)
	})
}
