package command

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/diag"
)

func newVersionCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of this program and of the leading daemon",
		Long: "Print the version of this program, and the version and controllers of the daemon that leads, which it reads from the Lease.\n" +
			"The exit status is 2 if no daemon leads.",
		Example: `  certlet version -n team
  certlet version --client`,
		Args: cobra.NoArgs,
	}
	clientOnly := cmd.Flags().Bool("client", false, "Print only this program's version, and do not connect.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), "Client:", release()); err != nil || *clientOnly {
			return err
		}
		return printLeaders(cmd, c)
	}
	return cmd
}

func printLeaders(cmd *cobra.Command, c *connection) error {
	namespace, err := c.inspect()
	if err != nil {
		return err
	}
	survey, err := namespace.Survey(cmd.Context())
	if err != nil {
		return err
	}
	leaders, err := survey.Leaders(cmd.Context())
	if err != nil {
		return fmt.Errorf("the daemon's version is in its Lease: %w", err)
	}
	if len(leaders) == 0 {
		return diag.CheckFailed(fmt.Sprintf("no certlet holds a Lease in namespace %s; check --namespace, or see its image with: "+
			"kubectl get -n %[1]s deployments,cronjobs -l %s -o wide", namespace.Name, names.Installed))
	}

	for _, leader := range leaders {
		version := cmp.Or(leader.Version, "an earlier release, which does not tell its version")
		line := fmt.Sprintf("Daemon: %s (Lease %s, held by %s, which runs %s)",
			version, leader.Lease, leader.Host, strings.Join(leader.Controllers, ", "))
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), diag.Plain(line)); err != nil {
			return err
		}
	}
	return nil
}
