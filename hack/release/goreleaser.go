package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/certlet/certlet/test/programs"
)

// targetsLine is where .goreleaser.yaml lists the platforms. GoReleaser takes no template there.
var targetsLine = regexp.MustCompile(`(?m)targets: .*$`)

// goReleaser makes the archives, their SBOMs, the krew manifest, and the checksums with their signature.
func (j *job) goReleaser(ctx context.Context, platforms []platform) error {
	var targets []string
	for _, p := range platforms {
		if err := prepareExtras(j.work(p.target())); err != nil {
			return err
		}
		targets = append(targets, p.target())
	}
	config, err := os.ReadFile(filepath.Join(j.root, ".goreleaser.yaml"))
	if err != nil {
		return err
	}
	config = targetsLine.ReplaceAllLiteral(config, fmt.Appendf(nil, "targets: [%s]", strings.Join(targets, ", ")))

	args := []string{"release", "--snapshot", "--config=-"}
	tools := []programs.Program{programs.Syft}
	if j.key == "" {
		args = append(args, "--skip=sign")
	} else {
		tools = append(tools, programs.Cosign)
	}
	path, err := j.pathWith(ctx, tools)
	if err != nil {
		return err
	}

	cmd, err := j.command(ctx, programs.GoReleaser, args...)
	if err != nil {
		return err
	}
	cmd.Stdin = bytes.NewReader(config)
	cmd.Env = append(buildEnv(), "PATH="+path, "VERSION="+j.version, "LDFLAGS="+j.ldflags(), "KEY="+j.key)
	// GoReleaser would otherwise parse the checkout's latest tag, which may be no version.
	cmd.Env = append(cmd.Env, "GORELEASER_CURRENT_TAG="+j.version)
	fmt.Fprintln(os.Stderr, "running GoReleaser for", platforms)
	return programs.Run(cmd)
}

// prepareExtras leaves in a platform's folder what its archive holds beside certlet, which GoReleaser compiles itself.
func prepareExtras(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, "certlet")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Symlink("certlet", filepath.Join(dir, "kubectl-certlet"))
}

// pathWith returns a $PATH on which GoReleaser finds these tools.
func (j *job) pathWith(ctx context.Context, tools []programs.Program) (string, error) {
	bin := j.work("bin")
	if err := os.Mkdir(bin, 0o755); err != nil {
		return "", err
	}
	for _, tool := range tools {
		path, err := tool.Path(ctx)
		if err != nil {
			return "", err
		}
		if err := os.Symlink(path, filepath.Join(bin, string(tool))); err != nil {
			return "", err
		}
	}
	return bin + string(os.PathListSeparator) + os.Getenv("PATH"), nil
}

// collect copies the files of the release to dist, and prints their paths. It leaves out GoReleaser's own records.
func (j *job) collect() error {
	if err := os.MkdirAll(j.dist, 0o755); err != nil {
		return err
	}
	for _, pattern := range []string{"goreleaser/*.tar.gz*", "goreleaser/krew/*", "files/*", "goreleaser/SHA256SUMS*"} {
		paths, err := fs.Glob(os.DirFS(j.work()), pattern)
		if err != nil {
			return err
		}
		for _, path := range paths {
			content, err := os.ReadFile(j.work(path))
			if err != nil {
				return err
			}
			if err := j.save(filepath.Base(path), content); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) save(name string, content []byte) error {
	path := filepath.Join(j.dist, name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	_, err := fmt.Fprintln(j.out, path)
	return err
}
