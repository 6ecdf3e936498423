package command

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/certlet/certlet/internal/cli/permissions"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/replica"
)

func newCheckCommand(c *connection, o *replica.Options) *cobra.Command {
	var account string
	cmd := withDaemonFlags(c, o, &cobra.Command{
		Use:   "check",
		Short: "Compare the permissions that certlet holds with those that it needs",
		Long: "Compare the permissions that certlet's ServiceAccount holds with those that its flags need.\n" +
			"With no flags of the daemon's, or only --name, they are read from the installed Deployment or CronJob.\n" +
			"The exit status is 2 if a permission is missing or surplus.",
		Example: `  certlet check -n team

  # Would the Role do for other flags?
  certlet check -n team --controllers=issuers,certificates`,
	}, func(cmd *cobra.Command, p *replica.Plan) error {
		return checkPermissions(cmd, c, p, cmp.Or(account, p.Name))
	})
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		account, err = takeInstalledFlags(cmd, c, o.Flags)
		return err
	}
	return cmd
}

func checkPermissions(cmd *cobra.Command, c *connection, p *replica.Plan, account string) error {
	ctx := cmd.Context()
	client, err := asServiceAccount(ctx, c, account)
	if err != nil {
		return err
	}
	missing, err := permissions.Missing(ctx, client, p.Namespace, p.Grant)
	if err != nil {
		return err
	}
	surplus, err := permissions.Surplus(ctx, client, p.Namespace, p.Grant)
	if err != nil {
		return err
	}

	// certlet must hold each role that it may grant, so with such roles a surplus is no fault.
	grantsRoles := len(p.Grant.Roles) > 0
	var report string
	switch {
	case surplus != nil && grantsRoles:
		report = "certlet also holds these, some or all through --grantable-roles:\n" + permissions.List(*surplus)
	case surplus != nil:
		report = "these permissions are surplus:\n" + permissions.List(*surplus)
	case missing == nil:
		report = "certlet holds every permission that it needs, and no more\n"
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), report); err != nil {
		return err
	}

	if missing != nil {
		return diag.CheckFailed(p.ExplainMissing(*missing).Error())
	}
	if surplus != nil && !grantsRoles {
		return diag.CheckFailed("certlet holds more than these flags need; if they are those that it runs with, " +
			"apply what certlet rbac prints for them, and remove its other bindings")
	}
	return nil
}

// asServiceAccount returns a client that acts as certlet's ServiceAccount. Unless the user already is that ServiceAccount,
// the client impersonates it, which the admin role allows.
func asServiceAccount(ctx context.Context, c *connection, name string) (kubernetes.Interface, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}

	account := "system:serviceaccount:" + c.namespace + ":" + name
	me, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	if me.Status.UserInfo.Username == account {
		return client, nil
	}
	config.Impersonate.UserName = account
	return kubernetes.NewForConfig(config)
}
