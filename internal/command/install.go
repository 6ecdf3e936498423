package command

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/certlet/certlet/internal/cli/manifests"
	"github.com/certlet/certlet/internal/cli/permissions"
	"github.com/certlet/certlet/internal/replica"
)

// placeholderImage stands in manifests for an image that is not known.
const placeholderImage = "certlet"

// withDaemonFlags returns a subcommand that takes the daemon's flags, and works from the Plan that they make.
func withDaemonFlags(c *connection, o *replica.Options, cmd *cobra.Command, run func(*cobra.Command, *replica.Plan) error) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.Flags().AddFlagSet(o.Flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := c.asUser(); err != nil {
			return err
		}
		if o.Flags.Changed("schedule") {
			// A certlet that a CronJob runs must exit.
			if err := o.Flags.Set("once", "true"); err != nil {
				return err
			}
		}
		p, err := o.Plan(c.namespace)
		if err != nil {
			return err
		}
		return run(cmd, p)
	}
	return cmd
}

func newRBACCommand(c *connection, o *replica.Options) *cobra.Command {
	return withDaemonFlags(c, o, &cobra.Command{
		Use:     "rbac",
		Short:   "Print the ServiceAccount, Role and bindings that certlet needs with the given flags",
		Example: "  certlet rbac -n team --controllers=issuers,certificates | kubectl apply -f -",
	}, func(cmd *cobra.Command, p *replica.Plan) error {
		return manifests.Print(cmd.OutOrStdout(), permissions.Objects(p.Grant, p.Namespace, p.Name))
	})
}

func newManifestsCommand(c *connection, o *replica.Options) *cobra.Command {
	var workload manifests.Workload
	cmd := withDaemonFlags(c, o, &cobra.Command{
		Use:     "manifests",
		Short:   "Print the manifests that install certlet with the given flags",
		Example: "  certlet manifests -n team --image=registry.example.com/certlet:v1 | kubectl apply -f -",
	}, func(cmd *cobra.Command, p *replica.Plan) error {
		workload.Image = strings.TrimSpace(workload.Image)
		// This is no error, because uninstalling needs no image, and a kustomize overlay replaces the placeholder.
		if workload.Image == "" {
			workload.Image = placeholderImage
			printNotes(cmd, []string{"this build of certlet knows no image, so pods would not start; to install, give --image"})
		}
		workload.Sidecar.Image = strings.TrimSpace(workload.Sidecar.Image)
		workload.Namespace = p.Namespace
		workload.Name = p.Name
		workload.Args = slices.Concat(p.Arguments, o.InstalledLease())
		workload.Alone = p.NoLeaderElection
		workload.HTTPAddress = p.HTTPAddress
		workload.SignerAddress = p.SignerAddress()
		if slices.Contains(p.Controllers, "challenges") {
			workload.HTTP01Address = o.Flags.Lookup("http01-address").Value.String()
		}

		var objects []runtime.Object
		var err error
		if p.Once != nil {
			objects, err = workload.JobObjects(p.Once.Schedule.String(), p.Once.Timeout)
		} else {
			objects, err = workload.Objects()
		}
		if err != nil {
			return err
		}
		return manifests.Print(cmd.OutOrStdout(), append(permissions.Objects(p.Grant, p.Namespace, p.Name), objects...))
	})
	cmd.Flags().StringVar(&workload.Image, "image", releasedImage, "The image to run. A released certlet knows its own.")
	cmd.Flags().BoolVar(&workload.NetworkPolicy, "network-policy", false,
		"Add a NetworkPolicy that admits traffic to certlet's ports alone, and lets it reach out.")
	cmd.Flags().StringVar(&workload.HTTP01ServiceType, "http01-service-type", "ClusterIP",
		"The type of the Service for HTTP-01 challenges: ClusterIP, or NodePort for a load balancer that needs one.")
	cmd.Flags().StringVar(&workload.Sidecar.Image, "sidecar-image", "",
		"The image of a second container in certlet's pod, such as a DNS provider on localhost. It gets no ServiceAccount token.")
	cmd.Flags().StringArrayVar(&workload.Sidecar.Args, "sidecar-arg", nil, "An argument for that container. Repeat the flag for more.")
	cmd.Flags().StringVar(&workload.Sidecar.EnvSecret, "sidecar-env-secret", "", "A Secret whose keys become that container's environment.")
	cmd.Flags().Int64Var(&workload.Sidecar.User, "sidecar-user", 0,
		"The user ID of that container, such as 65532. It is needed if the image runs as root, or gives its user by name.")
	return cmd
}
