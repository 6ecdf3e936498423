package programs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// toolsModule pins the programs that are built from source.
const toolsModule = "test/tools"

// Root returns the root of the repository that holds the working directory.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, toolsModule, "go.mod")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not in a checkout of certlet", start)
}

// Build builds the main package in dir, which is relative to Root, with the
// given flags of go build. The same arguments always yield the same path under
// bin, so an unchanged program is not linked again.
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir = filepath.Clean(dir)
	pkg := filepath.Join(root, dir)
	variant := digest(fmt.Appendf(nil, "%q %q", dir, flags))
	path := filepath.Join(root, "bin", "test", variant, filepath.Base(pkg))
	if err := withLock(ctx, path, func() error { return Run(goBuild(ctx, pkg, ".", path, flags...)) }); err != nil {
		return "", err
	}
	return path, nil
}

// goTool builds a tool of toolsModule, or of a module in a folder below it, once for each state of its go.sum.
func goTool(folder, pkg string, flags ...string) source {
	return func(ctx context.Context, p Program) (string, error) {
		root, err := Root()
		if err != nil {
			return "", err
		}
		module := filepath.Join(root, toolsModule, folder)
		sums, err := os.ReadFile(filepath.Join(module, "go.sum"))
		if err != nil {
			return "", err
		}
		dir, err := cacheEntry(string(p) + "-" + digest(sums))
		if err != nil {
			return "", err
		}
		path := dir.path(string(p))
		err = dir.ensure(ctx, func() error {
			progress("building " + pkg)
			return Run(goBuild(ctx, module, pkg, path, flags...))
		})
		if err != nil {
			return "", err
		}
		return path, nil
	}
}

// goBuild compiles as a release does, so that all programs share Go's build cache. With cgo, step-ca would also want the
// headers of a smart card library.
func goBuild(ctx context.Context, dir, pkg, output string, flags ...string) *exec.Cmd {
	cgo := "CGO_ENABLED=0"
	if slices.Contains(flags, "-race") {
		cgo = "CGO_ENABLED=1"
	}
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-trimpath", "-o", output}, flags, []string{pkg})...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), cgo)
	return cmd
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:6])
}
