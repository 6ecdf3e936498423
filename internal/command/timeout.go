package command

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
)

// timeoutFlag is a subcommand's --timeout.
type timeoutFlag struct {
	limit time.Duration
	// remedy is the advice for a user who gives 0.
	remedy string
}

func (t *timeoutFlag) addTo(cmd *cobra.Command, usage string) {
	cmd.Flags().DurationVar(&t.limit, "timeout", t.limit, usage)
}

// run calls work with a context that ends when the timeout is over.
func (t *timeoutFlag) run(ctx context.Context, work func(context.Context) error) error {
	if t.limit <= 0 {
		return fmt.Errorf("--timeout must be more than 0; %s", t.remedy)
	}
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return work(ctx)
}

// addWaitTimeout adds --timeout to a subcommand that waits for the daemon.
func addWaitTimeout(cmd *cobra.Command) *timeoutFlag {
	timeout := &timeoutFlag{limit: 5 * time.Minute, remedy: "to look just once, use status without --wait"}
	timeout.addTo(cmd, "How long to wait.")
	return timeout
}

// runWaiter connects to the namespace, and calls work within the timeout.
func (t *timeoutFlag) runWaiter(c *connection, cmd *cobra.Command, work func(context.Context, waiter) error) error {
	return t.run(cmd.Context(), func(ctx context.Context) error {
		namespace, err := c.inspect()
		if err != nil {
			return err
		}
		return work(ctx, waiter{Namespace: namespace, progress: cmd.ErrOrStderr(), said: sets.New[string]()})
	})
}

// withTimeout returns a subcommand that connects to the namespace, and runs within --timeout.
func withTimeout(c *connection, cmd *cobra.Command, run func(ctx context.Context, w waiter, args []string) error) *cobra.Command {
	timeout := addWaitTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return timeout.runWaiter(c, cmd, func(ctx context.Context, w waiter) error { return run(ctx, w, args) })
	}
	return cmd
}
