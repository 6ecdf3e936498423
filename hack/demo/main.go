// Command demo shows certlet at work on a real control plane on 127.0.0.1.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/certlet/certlet/test/controlplane"
)

const namespace = "team"

func main() {
	keep := flag.Bool("keep", false, "Leave everything running for kubectl, until Ctrl-C.")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) error {
	dir, err := os.MkdirTemp("", "certlet-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	heading("Starting etcd, kube-apiserver and kube-controller-manager")
	cluster, err := controlplane.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	user, err := newUser(ctx, cluster)
	if err != nil {
		return err
	}
	defer user.stopAll()

	for _, step := range []func(context.Context, *terminal) error{install, serve, order, identify, share, audit} {
		if err := step(ctx, user); err != nil {
			return err
		}
	}
	if keep {
		heading("Running until Ctrl-C. In another terminal:")
		fmt.Printf("export KUBECONFIG=%s PATH=%s:$PATH\n", user.kubeconfig, user.path)
		<-ctx.Done()
	}
	return nil
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }
