// Command release builds certlet's image, or a whole release. The Makefile runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/certlet/certlet/test/programs"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

// job is one run of the command.
type job struct {
	// root is the checkout, and dist is where results go.
	root, dist string
	version    string
	platforms  string
	// image is nil if the image has no name.
	image *name.Tag
	push  bool
	// key is cosign's name for the key that signs a release, or "".
	key string
	out io.Writer
}

func run(ctx context.Context, args []string, out io.Writer) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	j := job{root: root, out: out}
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	flags.StringVar(&j.dist, "dist", filepath.Join(root, "dist"), "The folder for the results.")
	flags.StringVar(&j.version, "version", "", "The version to stamp in. The default comes from git.")
	flags.StringVar(&j.platforms, "platforms", "", "What to build for, as os/arch,os/arch.")
	image := flags.String("image", "", "The image's name. Its tag defaults to the version.")
	flags.BoolVar(&j.push, "push", false, "Push the image, with Docker's credentials.")
	flags.StringVar(&j.key, "key", "", "The key that signs a release, as for cosign --key. A file's path is relative to the checkout.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := j.settleVersion(ctx); err != nil {
		return err
	}
	if err := j.settleImage(*image); err != nil {
		return err
	}
	switch {
	case flags.NArg() == 1 && flags.Arg(0) == "image":
		return j.makeImage(ctx)
	case flags.NArg() == 1 && flags.Arg(0) == "release":
		return j.makeRelease(ctx)
	}
	return errors.New("usage: release [flags] image|release")
}
