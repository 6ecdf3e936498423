package command

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/storage"
)

// dropPrevious stops an Issuer from publishing the roots that certlet has rotated out, which the CA's Secret records, and
// the roots that a user has replaced, which the Issuer's state records.
func (w waiter) dropPrevious(ctx context.Context, issuer *objects.Object, ca *corev1.Secret, force bool) (*corev1.Secret, error) {
	stored := readCertificates(issuer, ca)
	if stored.Recorded && !stored.IsRoot() && len(stored.Roots) > 1 {
		return nil, fmt.Errorf("the CA in Secret %s is an intermediate, whose roots are its own Issuer's; "+
			"run: certlet rotate-ca --drop-previous %s", ca.Name, stored.Issuer)
	}
	if err := w.checkNoTenantCutOff(ctx, issuer, force); err != nil {
		return nil, err
	}
	if len(stored.History) > 0 {
		if _, err := w.request(ctx, ca, names.RequestDropPrevious, storage.Owners(ca)[corev1.TLSCertKey]); err != nil {
			return nil, err
		}
	}

	state, err := w.secret(ctx, storage.StateName(issuer.ID.Name))
	if err != nil {
		return nil, err
	}
	if _, err := w.request(ctx, state, names.RequestDropPrevious, issuer.ID); err != nil {
		return nil, err
	}
	return w.secret(ctx, issuer.Issuer.CASecret())
}

// dropVaultsPrevious stops a vault Issuer from publishing the roots that Vault has replaced.
func (w waiter) dropVaultsPrevious(ctx context.Context, issuer *objects.Object, force bool, out io.Writer) error {
	if err := w.checkNoTenantCutOff(ctx, issuer, force); err != nil {
		return err
	}
	state, err := w.secret(ctx, storage.StateName(issuer.ID.Name))
	if err != nil {
		return err
	}
	if _, err := w.request(ctx, state, names.RequestDropPrevious, issuer.ID); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s publishes a previous root only while one of this namespace's Certificates has it\n", issuer.ID)
	return err
}
