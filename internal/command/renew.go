package command

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
)

func newRenewCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "renew NAME",
		Short:             "Reissue a Certificate now, and wait for the new certificate",
		Example:           "  certlet renew web -n team\n  certlet renew service/orders",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeObjects(c, objects.Certificate),
	}
	return withTimeout(c, cmd, func(ctx context.Context, w waiter, args []string) error {
		obj, secret, err := w.issued(ctx, args[0])
		if err != nil {
			return err
		}
		w.stopsIfRefused = true
		if secret, err = w.request(ctx, secret, names.RequestRenew, obj.ID); err != nil {
			return err
		}

		renewed := storage.ReadTLS(secret)
		if renewed.Pair == nil {
			return fmt.Errorf("in Secret %s, %w", secret.Name, renewed.Unusable)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is renewed, and valid until %s\n", obj.ID, dates.Format(renewed.Cert.NotAfter))
		return err
	})
}
