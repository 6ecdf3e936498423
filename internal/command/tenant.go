package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/create"
	"github.com/certlet/certlet/internal/cli/help"
	"github.com/certlet/certlet/internal/cli/tenant"
)

// editTries is how often a command reads and writes a policy, if others keep writing its credential.
const editTries = 5

func newTenantCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tenant",
		Short: "Let another namespace use an Issuer, list such tenants, or remove one",
		Long: "Share an Issuer with other namespaces, which are then its tenants. Run these commands in the Issuer's namespace,\n" +
			"whose certlet must run with --controllers='*,signer'. No private key leaves its namespace.",
		Example: `  # The platform team, in the Issuer's namespace:
  certlet tenant add shop -n pki --issuer=corp --dns-names='*.shop.example.com' > shop.yaml

  # The tenant:
  certlet manifests -n shop --issuer-service-accounts=signer-client | kubectl apply -f -
  kubectl apply -f shop.yaml`,
		// Without these, cobra would answer a misspelt subcommand with the help, and the exit status 0.
		Args:               cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("tenant takes one of add, list and remove; see %s --help", cmd.CommandPath())
		},
	}
	cmd.AddCommand(newTenantAddCommand(c), newTenantListCommand(c), newTenantRemoveCommand(c))
	return cmd
}

// tenantChoice is the tenant and the Issuer that a command line names.
type tenantChoice struct {
	namespace, issuer string
	alsoIssuers       []string
}

func (t *tenantChoice) addFlags(cmd *cobra.Command) {
	cmd.Args = cobra.ExactArgs(1)
	cmd.Flags().StringVar(&t.issuer, "issuer", "", "The shared `ISSUER`, by its name or that of its CA's Secret. It is required.")
	cmd.Flags().StringSliceVar(&t.alsoIssuers, "also-issuers", nil,
		"The other Issuers that use the same credential. They share its policy, so the change applies to them too.")
}

func (t *tenantChoice) parse(cmd *cobra.Command, args []string) (err error) {
	if err := checkNoFlagIsEmpty(cmd.Flags()); err != nil {
		return err
	}
	if t.issuer == "" {
		return errors.New("--issuer is required; certlet status lists the Issuers, and the built-in CA is certlet-ca")
	}
	t.namespace, err = tenant.ParseNamespace(args[0])
	return err
}

func newTenantAddCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAMESPACE",
		Short: "Add a rule for a namespace to an Issuer's policy, and print the file that the namespace applies",
		Long: "Add a rule for a namespace to an Issuer's policy, and print the file that the namespace applies. The file holds no secret.\n" +
			"The policy keeps its other rules and its comments. If the Issuer had no policy, its own namespace stays unrestricted.\n" +
			"For a namespace that the policy lists already, leave out the rule's flags to print just the file.",
		Example: `  certlet tenant add shop -n pki --issuer=corp --dns-names='*.shop.example.com' > shop.yaml

  # Certificates for the tenant's Services, of at most 30 days.
  certlet tenant add bank -n pki --issuer=corp --max-duration=30d \
    --dns-names='**.{namespace}.svc,**.{namespace}.svc.{clusterDomain}' > bank.yaml

  # Print a tenant's file again, with the signer's present roots.
  certlet tenant add shop -n pki --issuer=corp > shop.yaml`,
	}
	var chosen tenantChoice
	chosen.addFlags(cmd)
	var flags create.Rule
	var rule documents.Node
	var options tenant.FileOptions
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := chosen.parse(cmd, args); err != nil {
			return err
		}
		rule, err = flags.Node()
		return err
	}
	withTimeout(c, cmd, func(ctx context.Context, w waiter, _ []string) error {
		return w.addTenant(ctx, chosen, rule, options, cmd.OutOrStdout())
	})
	help.Group(cmd.Flags(), "Flags for the Issuer")

	flags.AddFlags(cmd.Flags(), "")
	cmd.Flags().Lookup("dns-names").Usage =
		"Host names, in quotes: * is one label, and a leading ** is one or more. '*.{namespace}.svc' allows the tenant's Services."
	cmd.Flags().Lookup("max-duration").Usage =
		"Cut each certificate's lifetime to this. The default is 90d, or the longest that the rules for this namespace allow, if that is less."
	help.Group(cmd.Flags(), "Flags for the rule. The tenant gets only what they allow")

	cmd.Flags().StringVar(&options.Server, "server", "",
		"The `URL` at which the tenant reaches the signer, if not that of its Service. The host must be in the signer's --signer-hosts.")
	cmd.Flags().StringVar(&options.Name, "name", "",
		"The Issuer's name in the tenant's namespace. The default is its name here or, for the built-in CA, the name of this namespace.")
	cmd.Flags().StringVar(&options.Account, "service-account", tenant.DefaultAccount, "The ServiceAccount whose token the tenant shows.")
	help.Group(cmd.Flags(), "Flags for the tenant's file")
	return cmd
}

// addTenant makes the file before it changes the policy, so that a mistake in a flag leaves nothing behind.
func (w waiter) addTenant(ctx context.Context, chosen tenantChoice, rule documents.Node, o tenant.FileOptions, out io.Writer) error {
	issuer, err := w.sharedIssuer(ctx, chosen.issuer)
	if err != nil {
		return err
	}
	signer, err := w.awaitSigner(ctx)
	if err != nil {
		return err
	}
	file, err := signer.File(chosen.namespace, issuer.ID.Name, o)
	if err != nil {
		return err
	}

	issuers := tenant.Issuers{Shared: issuer, Also: chosen.alsoIssuers}
	add := func() ([]string, error) { return tenant.Add(ctx, w.Namespace, issuers, chosen.namespace, rule) }
	if err := editPolicies(ctx, w.progress, add); err != nil {
		return err
	}
	if _, err := io.WriteString(out, file.Text); err != nil {
		return err
	}
	if file.Warning != "" {
		if _, err := fmt.Fprintln(w.progress, "warning:", file.Warning); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(w.progress, "next, the tenant installs certlet, or adds this flag to its own, and applies the file:\n  %s\n",
		strings.Join(file.Steps, "\n  "))
	return err
}

func (w waiter) sharedIssuer(ctx context.Context, name string) (*objects.Object, error) {
	issuer, err := w.Named(ctx, name, objects.Issuer)
	if err != nil {
		return nil, err
	}
	if err := issuer.Issuer.CheckShareable(); err != nil {
		return nil, fmt.Errorf("%s cannot sign for other namespaces: %w", issuer.ID, err)
	}
	return issuer, nil
}

func (w waiter) awaitSigner(ctx context.Context) (*tenant.Signer, error) {
	var signer *tenant.Signer
	err := w.await(ctx, func(ctx context.Context) (_ string, err error) {
		if signer, err = tenant.FindSigner(ctx, w.Namespace); signer != nil || err != nil {
			return "", err
		}
		return fmt.Sprintf("namespace %s has no signer with a certificate yet; see certlet status, or %s", w.Name, tenant.EnableSigner), nil
	})
	return signer, err
}

// editPolicies runs an edit, again if someone else has written a credential meanwhile, and prints what the edit has done.
func editPolicies(ctx context.Context, out io.Writer, edit func() (done []string, _ error)) error {
	return pollBackoff.Do(ctx, editTries, apierrors.IsConflict, func() error {
		done, failed := edit()
		for _, sentence := range done {
			if _, err := fmt.Fprintln(out, sentence); err != nil {
				return err
			}
		}
		return failed
	})
}

const tenantColumnsHelp = `Columns:
  REMOTE ISSUER                 The Issuer's name in the tenant's namespace.
  LAST SEEN                     The last day on which the tenant asked the signer. "(removed)" means that no rule lists it any more.
  ROOTS HELD                    Whether the tenant trusts the Issuer's current root, and how many old roots it trusts.
  CERTIFICATES ON AN OLD ROOT   How many of the tenant's certificates have yet to follow a rotation.
  MAX DURATION, ALLOWED NAMES   The longest lifetime, and the names, that the policy gives the tenant.`

func newTenantListCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the tenants, what they may get, and whether they have followed a rotation",
		Long: "List the namespaces that the Issuers' policies name, and those that have asked the signer in the last 30 days.\n" +
			"For JSON, use certlet status issuer/NAME -o json.\n\n" + tenantColumnsHelp,
		Example: `  certlet tenant list -n pki
  certlet tenant list -n pki --issuer=corp`,
		Args: cobra.NoArgs,
	}
	name := cmd.Flags().String("issuer", "", "List only the tenants of this `ISSUER`.")
	return withTimeout(c, cmd, func(ctx context.Context, w waiter, _ []string) error {
		issuers, err := w.sharedIssuers(ctx, *name)
		if err != nil {
			return err
		}
		count, err := tenant.List(ctx, w.Namespace, issuers, cmd.OutOrStdout())
		if count == 0 && err == nil {
			cmd.PrintErrf("no tenants in namespace %s; check --namespace, or see certlet tenant add --help\n", w.Name)
		}
		return err
	})
}

// sharedIssuers returns the named Issuer or, for no name, all that could have tenants.
func (w waiter) sharedIssuers(ctx context.Context, name string) ([]*objects.Object, error) {
	if name != "" {
		issuer, err := w.sharedIssuer(ctx, name)
		return []*objects.Object{issuer}, err
	}
	all, err := w.Objects(ctx)
	cannotBeShared := func(obj *objects.Object) bool { return obj.Issuer == nil || obj.Issuer.CheckShareable() != nil }
	return slices.DeleteFunc(all.Sorted(), cannotBeShared), err
}

func newTenantRemoveCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAMESPACE",
		Short: "Take a namespace out of an Issuer's policy",
		Long: "Take a namespace out of an Issuer's policy, so that it gets no more certificates. The policy keeps its other rules.\n" +
			"The certificates that the namespace has stay valid until they expire, or until you revoke them.",
		Example: "  certlet tenant remove shop -n pki --issuer=corp",
	}
	var chosen tenantChoice
	chosen.addFlags(cmd)
	cmd.PreRunE = chosen.parse
	return withTimeout(c, cmd, func(ctx context.Context, w waiter, _ []string) error {
		issuer, err := w.Named(ctx, chosen.issuer, objects.Issuer)
		if err != nil {
			return err
		}
		issuers := tenant.Issuers{Shared: issuer, Also: chosen.alsoIssuers}
		remove := func() ([]string, error) { return tenant.Remove(ctx, w.Namespace, issuers, chosen.namespace) }
		if err := editPolicies(ctx, cmd.OutOrStdout(), remove); err != nil {
			return err
		}
		printNotes(cmd, []string{"its certificates stay valid until they expire; to end one sooner, find its serial number in " +
			"certlet's log, and revoke it:\n" +
			fmt.Sprintf("  %s | grep %s\n", auditLinesCommand(w.Name), chosen.namespace) +
			fmt.Sprintf("  certlet revoke -n %s --serial=HEX --issuer=%s", w.Name, issuer.ID.Name)})
		return nil
	})
}
