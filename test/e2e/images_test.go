package e2e

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/programs"
)

const (
	workloadName = "registry.example.com/workload:v1"
)

// A build is an image of certlet, and the program taken out of it to be the CLI.
type build struct {
	node.Image
	cli string
}

func newBuild(dir, tag string) build {
	image := node.Image{Name: "registry.example.com/certlet:" + tag, Layout: filepath.Join(dir, tag, "image")}
	return build{Image: image, cli: filepath.Join(dir, tag, "certlet")}
}

func currentBuild(dir string) build  { return newBuild(dir, "current") }
func releasedBuild(dir string) build { return newBuild(dir, "released") }

func workloadImage(dir string) node.Image {
	return node.Image{Name: workloadName, Layout: filepath.Join(dir, "workload", "image")}
}

// binary is a rig.Binary.
func (b build) binary() (string, error) { return b.cli, nil }

// buildImages puts the images in dir.
func buildImages(ctx context.Context, dir string) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	if err := makeImage(ctx, root, currentBuild(dir).Name); err != nil {
		return err
	}
	release, err := programs.Cached(ctx, "image-"+programs.ReleaseCommit, func(checkout string) error {
		if err := programs.ExportRelease(ctx, checkout); err != nil {
			return err
		}
		return makeImage(ctx, checkout, releasedBuild(dir).Name, "VERSION=v0.0.0-g"+programs.ReleaseCommit)
	})
	if err != nil {
		return err
	}
	if err := currentBuild(dir).copyFrom(root); err != nil {
		return err
	}
	if err := releasedBuild(dir).copyFrom(release); err != nil {
		return err
	}
	if err := buildWorkload(ctx, root, workloadImage(dir)); err != nil {
		return err
	}
	return buildPrograms(ctx, programsImage(dir))
}

func makeImage(ctx context.Context, checkout, name string, more ...string) error {
	fmt.Println("make image:", name)
	args := []string{"-C", checkout, "image", "IMAGE=" + name, "PLATFORMS=linux/" + runtime.GOARCH, "PUSH=0"}
	return programs.Run(exec.CommandContext(ctx, "make", append(args, more...)...))
}

// copyFrom takes what make image left in a checkout.
func (b build) copyFrom(checkout string) error {
	if err := os.CopyFS(b.Layout, os.DirFS(filepath.Join(checkout, "dist", "image"))); err != nil {
		return err
	}
	index, err := layout.ImageIndexFromPath(b.Layout)
	if err != nil {
		return err
	}
	image, err := firstImage(index)
	if err != nil {
		return err
	}
	content := mutate.Extract(image)
	defer func() { _ = content.Close() }()
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if err != nil {
			return fmt.Errorf("looking for /certlet in %s: %w", b.Name, err)
		}
		if header.Name == "certlet" {
			program, err := io.ReadAll(files)
			return errors.Join(err, os.WriteFile(b.cli, program, 0o755))
		}
	}
}

func firstImage(index v1.ImageIndex) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	first := manifest.Manifests[0]
	if first.MediaType.IsImage() {
		return index.Image(first.Digest)
	}
	if index, err = index.ImageIndex(first.Digest); err != nil {
		return nil, err
	}
	return firstImage(index)
}

func buildWorkload(ctx context.Context, root string, to node.Image) error {
	dir := filepath.Join(filepath.Dir(to.Layout), "root")
	// The flags are those of make image, to share its build cache.
	compile := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", filepath.Join(dir, "workload"), ".")
	compile.Dir, compile.Env = filepath.Join(root, "test", "e2e", "workload"), append(os.Environ(), "CGO_ENABLED=0")
	if err := programs.Run(compile); err != nil {
		return err
	}
	return writeImage(ctx, dir, to, "/workload")
}

// writeImage makes an image of the files in a folder. With no arguments, its entry point gets "pause".
func writeImage(ctx context.Context, dir string, to node.Image, entrypoint ...string) error {
	archive := dir + ".tar"
	if err := programs.Run(exec.CommandContext(ctx, "tar", "--mode=a+rx", "-cf", archive, "-C", dir, ".")); err != nil {
		return err
	}
	layer, err := tarball.LayerFromFile(archive)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Env: []string{"PATH=/bin"}, Entrypoint: entrypoint, Cmd: []string{"pause"}},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	saved, err := layout.Write(to.Layout, empty.Index)
	if err != nil {
		return err
	}
	return saved.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": to.Name}))
}
