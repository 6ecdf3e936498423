package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
)

// installation is a Deployment or CronJob that runs certlet.
type installation struct {
	kind, name string
	pod        corev1.PodSpec
}

// takeInstalledFlags sets the daemon's flags to those of the installed certlet, and returns the name of its ServiceAccount.
// It returns "" and sets nothing if the user has given any flag but --name, or if there is no installation to read.
func takeInstalledFlags(cmd *cobra.Command, c *connection, daemon *pflag.FlagSet) (account string, _ error) {
	var given bool
	daemon.VisitAll(func(flag *pflag.Flag) { given = given || (flag.Changed && flag.Name != "name") })
	if given {
		return "", nil
	}

	namespace, err := c.inspect()
	if err != nil {
		return "", err
	}
	all, err := installations(cmd.Context(), namespace)
	if apierrors.IsForbidden(err) {
		cmd.PrintErrln("note: you may not list Deployments and CronJobs, so the default flags are checked; give those that certlet runs with")
		return "", nil
	}
	if err != nil {
		return "", err
	}

	name := daemon.Lookup("name")
	i := slices.IndexFunc(all, func(found installation) bool { return found.name == name.Value.String() })
	switch {
	case i >= 0:
		return all[i].setFlags(cmd, daemon)
	case len(all) == 0 || name.Changed:
		cmd.PrintErrf("note: no Deployment or CronJob %s has the label %s, so the default flags are checked\n", name.Value, names.Installed)
		return "", nil
	case len(all) > 1:
		return "", fmt.Errorf("there are several installations, such as %s and %s; choose one with --name", all[0].name, all[1].name)
	}
	return all[0].setFlags(cmd, daemon)
}

func installations(ctx context.Context, n *status.Namespace) ([]installation, error) {
	labelled := metav1.ListOptions{LabelSelector: names.Installed}
	deployments, err := n.Client.AppsV1().Deployments(n.Name).List(ctx, labelled)
	if err != nil {
		return nil, err
	}
	cronJobs, err := n.Client.BatchV1().CronJobs(n.Name).List(ctx, labelled)
	if err != nil {
		return nil, err
	}

	var all []installation
	for _, deployment := range deployments.Items {
		all = append(all, installation{"Deployment", deployment.Name, deployment.Spec.Template.Spec})
	}
	for _, job := range cronJobs.Items {
		all = append(all, installation{"CronJob", job.Name, job.Spec.JobTemplate.Spec.Template.Spec})
	}
	return all, nil
}

// setFlags parses the installation's arguments into the daemon's flags, and returns the name of its ServiceAccount.
func (in installation) setFlags(cmd *cobra.Command, daemon *pflag.FlagSet) (account string, _ error) {
	i := slices.IndexFunc(in.pod.Containers, func(container corev1.Container) bool { return container.Name == "certlet" })
	if i < 0 {
		return "", fmt.Errorf("%s %s has no container called certlet; give the flags that certlet runs with", in.kind, in.name)
	}
	var args []string
	for _, arg := range slices.Concat(in.pod.Containers[i].Command, in.pod.Containers[i].Args) {
		// The kubelet turns $$ into $.
		args = append(args, strings.ReplaceAll(arg, "$$", "$"))
	}

	flags := pflag.NewFlagSet(in.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.AddFlagSet(daemon)
	// The pod's --namespace and --kubeconfig must not change how this command connects.
	flags.AddFlagSet(newConnection(nil).flags)
	if err := flags.Parse(args); err != nil {
		return "", fmt.Errorf("the arguments of %s %s: %w; use the release of certlet that it runs, or give the flags yourself",
			in.kind, in.name, err)
	}
	cmd.PrintErrf("checking the flags of %s %s: %s\n", in.kind, in.name, cmp.Or(diag.Plain(strings.Join(args, " ")), "it has none"))
	return in.pod.ServiceAccountName, nil
}
