package command

import (
	"context"
	"fmt"
	"io"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
)

// checkNoTenantCutOff fails if dropping an Issuer's previous roots would harm a tenant. With force it only names the tenants.
func (w waiter) checkNoTenantCutOff(ctx context.Context, issuer *objects.Object, force bool) error {
	followers, err := w.FollowersOf(ctx, issuer)
	if err != nil {
		return err
	}
	cutOff := followers.CutOff()
	switch {
	case len(cutOff) == 0:
		return nil
	case force:
		_, err = fmt.Fprintf(w.progress, "warning: these tenants may be cut off:%s\n", cutOff)
		return err
	}
	return fmt.Errorf("nothing was dropped, since that could cut off these tenants:%s\n"+
		"wait until they have followed, which certlet status %s shows; or, to drop the roots all the same, add --force", cutOff, issuer.ID)
}

// awaitTenants waits until lagging finds no tenant, and returns the tenants as they then are.
func (w waiter) awaitTenants(
	ctx context.Context, issuer *objects.Object, lagging func(*status.Followers) status.Laggards,
) (*status.Followers, error) {
	var followers *status.Followers
	var behind status.Laggards
	err := w.await(ctx, func(ctx context.Context) (string, error) {
		found, err := w.FollowersOf(ctx, issuer)
		if err != nil {
			return "", err
		}
		followers, behind = found, lagging(found)
		if len(behind) == 0 {
			return "", nil
		}
		total := followers.Count()
		return fmt.Sprintf("tenants that have followed: %d of %d; %s %s", total-len(behind), total, behind[0].Namespace, behind[0].Why), nil
	})
	if ctx.Err() != nil && len(behind) > 0 {
		return nil, diag.CheckFailed(fmt.Sprintf("the CA is rotated, so do not run this again, but these tenants have not followed:%s\n"+
			"see certlet status in their namespaces, and follow them here with: certlet status %s", behind, issuer.ID))
	}
	return followers, err
}

// followTenants waits until the tenants' certificates come from the Issuer's new CA, and counts the tenants.
func (w waiter) followTenants(ctx context.Context, issuer *objects.Object, request string, out io.Writer) error {
	followers, err := w.FollowersOf(ctx, issuer)
	if err != nil || followers.Count() == 0 {
		return err
	}
	if stranded := followers.Callers(); request == names.RequestCompromised && len(stranded) > 0 {
		// They no longer reach the signer, so it is of no use to wait for them.
		_, err = fmt.Fprintf(w.progress, "warning: these tenants hear no news, and go on trusting the roots that they have, "+
			"until their remote.caBundle has the new certlet-ca-bundle:%s\n", stranded)
		return err
	}

	if followers, err = w.awaitTenants(ctx, issuer, (*status.Followers).Behind); err != nil {
		return err
	}
	silent := followers.Silent()
	if _, err := fmt.Fprintf(out, "tenants that have followed: %d of %d\n", followers.Count()-len(silent), followers.Count()); err != nil {
		return err
	}
	if len(silent) > 0 {
		_, err = fmt.Fprintf(w.progress, "note: ask these tenants whether their certificates have followed:%s\n", silent)
	}
	return err
}
