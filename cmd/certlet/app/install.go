package app

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/cli/manifests"
	"github.com/certlet/certlet/internal/cli/permissions"
)

// withDaemonFlags returns a subcommand that takes the daemon's flags, and works from what they come to.
func withDaemonFlags(o *options, cmd *cobra.Command, run func(*cobra.Command, *plan) error) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.Flags().AddFlagSet(o.flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := o.asUser(); err != nil {
			return err
		}
		if o.once.flags.Changed("schedule") {
			// What a CronJob runs must exit.
			if err := o.once.flags.Set("once", "true"); err != nil {
				return err
			}
		}
		p, err := o.plan()
		if err != nil {
			return err
		}
		return run(cmd, p)
	}
	return cmd
}

func newRBACCommand(o *options) *cobra.Command {
	return withDaemonFlags(o, &cobra.Command{
		Use:     "rbac",
		Short:   "Print the ServiceAccount, Role and bindings for these flags",
		Example: "  certlet rbac -n team --controllers=issuers,certificates | kubectl apply -f -",
	}, func(cmd *cobra.Command, p *plan) error {
		return manifests.Print(cmd.OutOrStdout(), permissions.Objects(p.grant, p.Namespace, p.Name))
	})
}

func newManifestsCommand(o *options) *cobra.Command {
	var workload manifests.Workload
	cmd := withDaemonFlags(o, &cobra.Command{
		Use:     "manifests",
		Short:   "Print a whole installation for these flags",
		Example: "  certlet manifests -n team --image=registry.example.com/certlet:v1 | kubectl apply -f -",
	}, func(cmd *cobra.Command, p *plan) error {
		workload.Namespace, workload.Name, workload.Args, workload.HTTPAddress = p.Namespace, p.Name, o.arguments(), o.httpAddress
		workload.Args = append(workload.Args, o.installedLease()...)
		workload.Alone = !o.election.LeaderElect
		if slices.Contains(p.Controllers, "challenges") {
			workload.HTTP01Address = o.flags.Lookup("http01-address").Value.String()
		}
		if o.listens(p) {
			workload.SignerAddress = o.flags.Lookup("signer-address").Value.String()
		}
		objects, err := workload.Objects()
		if o.once.enabled {
			objects, err = workload.JobObjects(o.once.schedule.String(), o.once.timeout)
		}
		if err != nil {
			return err
		}
		return manifests.Print(cmd.OutOrStdout(), append(permissions.Objects(p.grant, p.Namespace, p.Name), objects...))
	})
	cmd.Flags().StringVar(&workload.Image, "image", "certlet", "The image to run.")
	cmd.Flags().BoolVar(&workload.NetworkPolicy, "network-policy", false,
		"Add a NetworkPolicy that admits traffic to certlet's ports alone, and lets it reach out.")
	cmd.Flags().StringVar(&workload.HTTP01ServiceType, "http01-service-type", "ClusterIP",
		"The type of the Service for HTTP-01 challenges: ClusterIP, or NodePort for a load balancer that needs one.")
	return cmd
}
