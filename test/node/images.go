package node

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/certlet/certlet/test/programs"
)

// Image is an image on disk. The node can pull none.
type Image struct {
	// Name is what the layout calls it, and pods too.
	Name string
	// Layout is a folder in the OCI image layout.
	Layout string
}

func load(ctx context.Context, image Image) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.AddFS(os.DirFS(image.Layout)), w.Close()); err != nil {
		return err
	}
	cmd, err := ctr(ctx, "images", "import", "-")
	if err != nil {
		return err
	}
	cmd.Stdin = &archive
	return programs.Run(cmd)
}

func containerdReady(ctx context.Context) error {
	cmd, err := ctr(ctx, "version")
	if err != nil {
		return err
	}
	return programs.Run(cmd)
}

// ctr is containerd's client, for the images and containers that the kubelet sees.
func ctr(ctx context.Context, args ...string) (*exec.Cmd, error) {
	containerd, err := programs.Containerd.Path(ctx)
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(ctx, filepath.Join(filepath.Dir(containerd), "ctr"), append([]string{"--namespace=k8s.io"}, args...)...), nil
}
