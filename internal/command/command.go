// Package command is certlet's command line: the daemon, and one file for each subcommand. It takes all that it needs from
// the process as a parameter, so that a test can run several commands side by side.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/version"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/replica"
	"github.com/certlet/certlet/pkg/controllers"
)

// Process is what one run of certlet takes from the process around it.
type Process struct {
	// Program is the path by which certlet was started, and Args are the arguments after it.
	Program        string
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// APIServer, if set, is used in place of a kubeconfig or the pod's ServiceAccount.
	APIServer *rest.Config
	// Outside are controllers that are offered beside the built-in ones.
	Outside []controllers.Descriptor

	// The rest is only for the daemon.
	Host replica.Host
	// StartLogging applies the flags for logging, and returns the daemon's logger.
	StartLogging func(*logsapi.LoggingConfiguration) (klog.Logger, error)
	// TuneCollector is told whether the daemon will sign for tenants, which leaves much more garbage.
	TuneCollector func(signsForTenants bool)
}

// Run runs a command line, and returns its exit status.
func Run(ctx context.Context, process Process) int {
	err := execute(ctx, process)
	if err == nil {
		return 0
	}
	// There is no other place to report a failure of stderr.
	_, _ = fmt.Fprintln(process.Stderr, "certlet:", err)
	if isCheckFailed(err) {
		return 2
	}
	return 1
}

// isCheckFailed reports whether a command did its work and the answer is no, as opposed to having failed.
func isCheckFailed(err error) bool {
	_, failed := errors.AsType[diag.CheckFailed](err)
	return failed
}

func execute(ctx context.Context, process Process) error {
	root, err := New(process)
	if err != nil {
		return err
	}
	return root.ExecuteContext(ctx)
}

// New returns the root command. It fails if an outside controller has the name or a flag of a built-in one.
func New(process Process) (*cobra.Command, error) {
	known := Controllers()
	for _, outside := range process.Outside {
		known = append(known, builtin.FromOutside(outside))
	}
	options, err := replica.NewOptions(known)
	if err != nil {
		return nil, err
	}
	c := newConnection(process.APIServer)

	root := &cobra.Command{
		Use:   "certlet",
		Short: "Certificates, trust bundles and kubeconfigs for one namespace",
		Long: "certlet gives one Kubernetes namespace its certificates, trust bundles and kubeconfigs.\n" +
			"With no subcommand it runs the daemon.",
		Example:       rootExample,
		Version:       release(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if strings.HasPrefix(filepath.Base(process.Program), "kubectl-") {
		// No one means to start a daemon by typing kubectl certlet.
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl certlet"}
	} else {
		root.RunE = func(cmd *cobra.Command, _ []string) error { return runDaemon(cmd, process, c, options) }
	}

	// Given nil, cobra would read the arguments of the process.
	root.SetArgs(append([]string{}, process.Args...))
	root.SetIn(process.Stdin)
	root.SetOut(process.Stdout)
	root.SetErr(process.Stderr)

	root.PersistentFlags().AddFlagSet(c.flags)
	root.Flags().AddFlagSet(options.Flags)
	root.AddCommand(
		newRBACCommand(c, options),
		newManifestsCommand(c, options),
		newCheckCommand(c, options),
		newValidateCommand(),
		asKRMFunction(newConvertCommand(c)),
		newSchemaCommand(),
		newCreateCommand(c),
		newDeleteCommand(c),
		newStatusCommand(c),
		newInspectCommand(c, process.Host.Network.Dial),
		newRenewCommand(c),
		newRevokeCommand(c),
		newRotateCommand(c),
		newTenantCommand(c),
		newExplainCommand(c),
		newCSRCommand(c),
		newInjectCommand(c),
		newBackupCommand(c),
		newPurgeCommand(c),
		newVersionCommand(c),
	)
	arrangeHelp(root)
	return root, nil
}

// release is the version stamped in by the linker, or else by go install.
func release() string {
	stamped := version.Get().GitVersion
	if !strings.HasPrefix(stamped, "v0.0.0-master") {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "v0.0.0-dev"
}
