package command

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/diag"
)

// newDeleteCommand returns a hidden command that deletes nothing. It tells a user of create what to type instead.
func newDeleteCommand(c *connection) *cobra.Command {
	return &cobra.Command{
		Use:                "delete [KIND NAME]",
		Short:              "Print the kubectl command that deletes an object",
		Hidden:             true,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			configMap := "NAME.KIND (such as web.certificate)"
			if id := objects.ParseID(strings.Join(args, "/"), objects.Unknown); id.Kind != objects.Unknown && id.Name != "" {
				configMap = diag.ShellQuote(id.ConfigMapName())
			}
			kubectl := "kubectl delete"
			if c.flags.Changed("namespace") {
				kubectl += " -n " + diag.ShellQuote(c.namespace)
			}
			return fmt.Errorf("nothing was deleted; an object is a ConfigMap, so run: %s configmap %s\n"+
				"A Service's or an Ingress's Certificate goes with its annotation. For a tenant, use certlet tenant remove", kubectl, configMap)
		},
	}
}
