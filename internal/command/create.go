package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/cli/create"
	"github.com/certlet/certlet/internal/cli/help"
	"github.com/certlet/certlet/internal/cli/manifests"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
)

const aboutCreate = "It checks the flags as the daemon would, writes the object, and waits until that is Ready.\n" +
	"For a field that has no flag, or for GitOps, print the manifests with --dry-run -o yaml."

func newCreateCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a Certificate, an Issuer (a CA), a Bundle or a Kubeconfig from flags",
		Long:  "Make one of certlet's objects from flags, which are named after the fields of its spec.\n" + aboutCreate,
		Example: `  certlet create issuer corp --root --allow-dns-names='*.example.com'
  certlet create certificate web --issuer=corp --dns-names=web.example.com
  certlet create bundle corp-roots --issuer=corp

  # A Service needs only an annotation.
  kubectl annotate service web certlet.io/serving-cert-secret=web-tls`,
		// Without these, cobra would answer a misspelt kind with the help, and the exit status 0.
		Args:               cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("create makes a certificate, an issuer (such as a CA, with its policy), a bundle or a kubeconfig; "+
				"name one, or see %s --help", cmd.CommandPath())
		},
	}
	cmd.AddCommand(
		withForm(c, new(create.Certificate), &cobra.Command{
			Use:     "certificate NAME",
			Aliases: []string{"cert"},
			Short:   "Make a key and a certificate in a Secret, and keep them renewed",
			Long:    "Make a key and a certificate in a Secret, and keep them renewed.\n" + aboutCreate,
			Example: `  # From the built-in CA, into the Secret web-tls. Clients trust the ConfigMap certlet-ca-bundle.
  certlet create certificate web --dns-names=web.example.com,www.example.com

  # A client certificate from another Issuer.
  certlet create certificate app --issuer=corp --common-name=app --usages='client auth' --duration=30d

  # For a Service, annotate it instead. certlet then finds its names, and certlet.io/issuer=corp picks an Issuer.
  kubectl annotate service web certlet.io/serving-cert-secret=web-tls
  certlet status service/web --wait`,
		}),
		withForm(c, new(create.Issuer), &cobra.Command{
			Use:     "issuer NAME",
			Aliases: []string{"ca"},
			Short:   "Make a private CA, with or without a policy, or connect to Let's Encrypt or Vault",
			Long: "Make an Issuer, which signs Certificates. A new CA also gets the Certificate NAME-ca, which makes and renews its key.\n" +
				"With no policy, whoever can write a ConfigMap here gets any name. A policy is in place before the CA has a key.\n" +
				"The --allow flags and --max-duration limit this namespace. Each tenant gets a rule of its own, from certlet tenant add.\n" +
				"--root also makes a second Issuer, NAME-selfsigned, which signs the root certificate.\n" + aboutCreate,
			Example: `  # A private CA whose policy allows the names below example.com, and this namespace's Services.
  certlet create issuer corp --root --allow-dns-names='*.example.com,*.{namespace}.svc' --max-duration=90d

  # A root, and an intermediate below it.
  certlet create issuer top --root
  certlet create issuer team --parent=top

  certlet create issuer letsencrypt --lets-encrypt=staging --ingress-class-name=traefik

  certlet create issuer vault --vault-server=https://vault.example.com:8200 --vault-path=pki/sign/web \
    --vault-role=shop --vault-service-account=vault`,
		}),
		withForm(c, new(create.Bundle), &cobra.Command{
			Use:   "bundle NAME",
			Short: "Keep the roots that clients should trust in a ConfigMap or Secret",
			Long:  "Keep the roots that clients should trust in a ConfigMap or Secret, through every rotation.\n" + aboutCreate,
			Example: `  certlet create bundle corp-roots --issuer=corp
  certlet create bundle java --issuer=corp,certlet-ca --use-default-cas --pkcs12=truststore.p12`,
		}),
		withForm(c, new(create.Kubeconfig), &cobra.Command{
			Use:   "kubeconfig NAME",
			Short: "Keep a kubeconfig with roles in this namespace in a Secret",
			Long: "Keep a kubeconfig with roles in this namespace in a Secret, and renew it.\n" +
				"The daemon must run the kubeconfigs controller, with each role in --grantable-roles.\n" + aboutCreate,
			Example: "  certlet create kubeconfig ci --roles=edit --validity=8h --server=https://api.example.com:6443",
		}),
	)
	return cmd
}

type createOptions struct {
	dryRun, output string
	wait           bool
}

// withForm returns the subcommand of create for one kind.
func withForm(c *connection, form create.Form, cmd *cobra.Command) *cobra.Command {
	form.AddFlags(cmd.Flags())
	var o createOptions
	cmd.Flags().StringVar(&o.dryRun, "dry-run", "none", "Print the manifests, and do not connect. As in kubectl, it may be client or none.")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "client"
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "With --dry-run, the format, which is yaml.")
	cmd.Flags().BoolVar(&o.wait, "wait", true, "Wait until it is Ready.")
	cmd.Args = cobra.ExactArgs(1)

	timeout := addWaitTimeout(cmd)
	help.Group(cmd.Flags(), "Flags for printing and waiting")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.check(cmd.Flags()); err != nil {
			return err
		}
		plan, err := form.Plan(strings.TrimSpace(args[0]))
		if err != nil {
			return err
		}
		for _, warning := range plan.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		if o.dryRun == "none" {
			return timeout.runWaiter(c, cmd, func(ctx context.Context, w waiter) error {
				if err := plan.Write(ctx, w.Namespace, cmd.OutOrStdout()); err != nil || !o.wait {
					return err
				}
				return w.awaitCreated(ctx, plan, cmd.OutOrStdout())
			})
		}
		if c.flags.Changed("namespace") {
			if err := c.checkNamespace(); err != nil {
				return err
			}
		}
		return manifests.Print(cmd.OutOrStdout(), plan.Manifests(c.namespace))
	}
	return cmd
}

// checkNoFlagIsEmpty keeps an unset variable in a script from turning into a default, such as the built-in CA or no policy.
func checkNoFlagIsEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if strings.Trim(flag.Value.String(), "[] ") == "" && flag.Name != "namespace" {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

func (o createOptions) check(flags *pflag.FlagSet) error {
	if err := checkNoFlagIsEmpty(flags); err != nil {
		return err
	}
	switch {
	case o.dryRun != "none" && o.dryRun != "client":
		return fmt.Errorf("--dry-run: %q is not one of client and none", o.dryRun)
	case o.output != "" && o.output != "yaml":
		return fmt.Errorf("--output: %q is not yaml", o.output)
	case o.output != "" && o.dryRun == "none":
		return errors.New("--output has no effect without --dry-run; add that")
	}
	return nil
}

// refusals are the reasons that last until the user acts, so that there is no point in waiting.
var refusals = []string{
	"PolicyDenied", "InvalidPolicy", "NamespaceNotListed", "SecretInUse", "SecretIsCA", "TargetInUse", "TargetNotOurs", "TargetImmutable",
	"CredentialNotFound", "CredentialNotAllowed", "CredentialChanged", "NotGrantable", "UsernameInUse",
}

// awaitCreated waits until a new object is Ready or is refused, and shows its page.
func (w waiter) awaitCreated(ctx context.Context, plan *create.Plan, out io.Writer) error {
	query := &statusQuery{namespace: w.Namespace, name: plan.ID.String()}
	var refused refusalTimer
	result := w.await(ctx, func(ctx context.Context) (string, error) {
		notReady, err := query.look(ctx)
		if !refused.stands(w, notReady, notReady != "" && slices.ContainsFunc(query.entries, isRefused)) {
			return notReady, err
		}
		return "", diag.CheckFailed(fmt.Sprintf("%s is created, but not Ready; it goes on by itself once you have removed the cause. "+
			"To take it back: kubectl delete -n %s configmap %s", plan.ID, w.Name, strings.Join(plan.ConfigMapNames(), " ")))
	})
	if query.entries == nil {
		return result
	}

	entry := query.entries[0]
	if result != nil {
		_, err := io.WriteString(out, entry.Tree(time.Now()))
		return errors.Join(err, result)
	}
	if _, err := fmt.Fprintln(out, entry.Summary()); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w.progress, "next, in namespace %s:\n  %s\n", w.Name, strings.Join(plan.Next, "\n  "))
	return err
}

func isRefused(e status.Entry) bool {
	return !e.Ready && (slices.Contains(refusals, e.Reason) || slices.ContainsFunc(e.DependsOn, isRefused))
}
