// Package e2e tests certlet's image as pods on a real node; make e2e runs it. Every test also
// fails on a 403, on a request outside the namespace, and on a key in a log, an Event or a status.
//
// A scenario takes a tenant from newTenant, installs certlet, and deploys modes of ./workload.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

const (
	// enableEnv keeps these tests out of go test ./...
	enableEnv = "CERTLET_E2E"
	// dirEnv names the folder of a run, for the process in the node's namespaces.
	dirEnv = "CERTLET_E2E_DIR"
)

var (
	cluster *node.Node
	// current is built from this checkout, and released from the last release.
	current, released build
)

func TestMain(m *testing.M) {
	var err error
	switch ctx, dir := context.Background(), os.Getenv(dirEnv); {
	case dir != "":
		if err = boot(ctx, dir); err == nil {
			os.Exit(m.Run())
		}
	case os.Getenv(enableEnv) != "":
		err = launch(ctx)
	default:
		fmt.Println("SKIP: make e2e runs these tests")
	}
	unavailable := errors.Is(err, node.ErrUnsupported) || errors.Is(err, programs.ErrNotInstalled)
	if unavailable && os.Getenv("CI") == "" {
		fmt.Println("SKIP:", err)
	} else if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// launch does all that needs the network, and then runs this program again in the node's namespaces.
func launch(ctx context.Context) error {
	if err := node.Prepare(ctx); err != nil {
		return err
	}
	for _, p := range []programs.Program{programs.Kubectl, programs.Helm, programs.Traefik, programs.Pebble} {
		if _, err := p.Path(ctx); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "certlet-e2e-")
	if err != nil {
		return err
	}
	if err := buildImages(ctx, dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	if err := node.Isolate(ctx, []string{dirEnv + "=" + dir}, os.Args...); err != nil {
		return fmt.Errorf("%w; the logs of the node and its pods are in %s/node", err, dir)
	}
	return os.RemoveAll(dir)
}

func boot(ctx context.Context, dir string) (err error) {
	current, released = currentBuild(dir), releasedBuild(dir)
	if cluster, err = node.Start(ctx, dir+"/node", workloadImage(dir), programsImage(dir), current.Image, released.Image); err != nil {
		return err
	}
	rig.Cluster = cluster.ControlPlane
	return nil
}
