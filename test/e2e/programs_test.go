package e2e

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/programs"
)

// programsName is an image with nginx, PostgreSQL, Redis, OpenSSL and Java as this machine has them, since the node can pull none.
const programsName = "registry.example.com/programs:v1"

//go:embed programs.sh
var copyPrograms string

func programsImage(dir string) node.Image {
	return node.Image{Name: programsName, Layout: filepath.Join(dir, "programs", "image")}
}

func buildPrograms(ctx context.Context, to node.Image) error {
	var paths []string
	for _, p := range []programs.Program{programs.Nginx, programs.Postgres, programs.Redis, programs.OpenSSL, programs.Java} {
		path, err := p.Path(ctx)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}

	name := fmt.Sprintf("image-programs-%.6x", sha256.Sum256(fmt.Append(nil, copyPrograms, paths)))
	cached, err := programs.Cached(ctx, name, func(dir string) error {
		root := filepath.Join(dir, "root")
		args := append([]string{"-c", copyPrograms, "programs.sh", root}, paths...)
		if err := programs.Run(exec.CommandContext(ctx, "bash", args...)); err != nil {
			return err
		}
		return writeImage(ctx, root, node.Image{Name: to.Name, Layout: filepath.Join(dir, "image")})
	})
	if err != nil {
		return err
	}
	return os.CopyFS(to.Layout, os.DirFS(filepath.Join(cached, "image")))
}
