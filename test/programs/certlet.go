package programs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// ReleaseCommit is the last release of certlet, from which an upgrade must work.
const ReleaseCommit = "207cd40"

// ExportRelease writes the source of ReleaseCommit into a folder.
func ExportRelease(ctx context.Context, folder string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	const export = `set -o pipefail; git -C "$0" archive "$1" | tar -xC "$2"`
	if err := Run(exec.CommandContext(ctx, "bash", "-c", export, root, ReleaseCommit, folder)); err != nil {
		return fmt.Errorf("the checkout needs its history back to the release %s (git fetch --unshallow): %w", ReleaseCommit, err)
	}
	return nil
}

// BuildRelease returns the path of the certlet of ReleaseCommit. It is built once on each machine.
func BuildRelease(ctx context.Context) (string, error) {
	dir, err := Cached(ctx, "certlet-"+ReleaseCommit, func(checkout string) error {
		if err := ExportRelease(ctx, checkout); err != nil {
			return err
		}
		return Run(goBuild(ctx, checkout, "./cmd/certlet", "certlet", "-buildvcs=false", "-ldflags=-s -w"))
	})
	return filepath.Join(dir, "certlet"), err
}
