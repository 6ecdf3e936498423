// Package app is certlet's command line. Another main can call [Main] to run
// certlet with more controllers.
package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/component-base/logs"
	"k8s.io/component-base/version"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/pkg/controllers"
)

// Config is what a main can change. The zero value is certlet as released.
type Config struct {
	// Controllers are offered beside the built-in ones.
	Controllers []controllers.Descriptor
	// Clock dates certificates and times their renewal. The default is the real one.
	Clock clock.WithTicker
}

// Main runs the process's command line, and returns its exit status.
func Main(config Config) int {
	defer logs.FlushLogs()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	if err := newCommand(config).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "certlet:", err)
		if errors.As(err, new(checkFailed)) {
			return 2
		}
		return 1
	}
	return 0
}

// checkFailed is a command's answer "no", which scripts can tell from a failure to answer by the exit status 2.
type checkFailed string

func (f checkFailed) Error() string { return string(f) }

func newCommand(config Config) *cobra.Command {
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	o := newOptions(config.Controllers)
	root := &cobra.Command{
		Use:   "certlet",
		Short: "Certificates, trust bundles and kubeconfigs for one namespace",
		Long:  "certlet gives one Kubernetes namespace its certificates, trust bundles and kubeconfigs.\nWith no subcommand it runs the daemon.",
		Example: `  certlet rbac --namespace=team | kubectl apply -f -
  certlet --namespace=team`,
		Version:       release(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(cmd *cobra.Command, _ []string) error { return runDaemon(cmd.Context(), o, config.Clock) },
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		// No one means to start a daemon by typing kubectl certlet.
		root.Annotations, root.RunE = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl certlet"}, nil
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.PersistentFlags().AddFlagSet(o.connection.flags)
	root.Flags().AddFlagSet(o.flags)
	root.AddCommand(newRBACCommand(o), newManifestsCommand(o), newCheckCommand(o), newValidateCommand(),
		asKRMFunction(newConvertCommand(o.connection)), newSchemaCommand(), newStatusCommand(o.connection),
		newRenewCommand(o.connection), newRevokeCommand(o.connection), newRotateCommand(o.connection), newExplainCommand(o.connection),
		newCSRCommand(o.connection), newInjectCommand(o.connection), newBackupCommand(o.connection), newPurgeCommand(o.connection))
	return root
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
