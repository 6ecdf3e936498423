package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

// target is the platform as GoReleaser and the names of files spell it.
func (p platform) target() string { return p.os + "_" + p.arch }

// targets returns the platforms that were asked for, each of which must be on one of systems.
func (j *job) targets(defaults string, systems ...string) (all []platform, err error) {
	for text := range strings.SplitSeq(cmp.Or(j.platforms, defaults), ",") {
		system, arch, _ := strings.Cut(strings.TrimSpace(text), "/")
		if !slices.Contains(systems, system) || arch == "" {
			return nil, fmt.Errorf("PLATFORMS: %q is not OS/ARCH with %s for OS", text, strings.Join(systems, " or "))
		}
		if p := (platform{system, arch}); !slices.Contains(all, p) {
			all = append(all, p)
		}
	}
	return all, nil
}

func (j *job) settleVersion(ctx context.Context) error {
	describe := func(how ...string) string {
		out, _ := exec.CommandContext(ctx, "git", append([]string{"-C", j.root, "describe", "--dirty"}, how...)...).Output()
		return strings.TrimSpace(string(out))
	}
	if j.version == "" {
		j.version = describe("--tags", "--match=v[0-9]*")
	}
	if j.version == "" {
		j.version = "v0.0.0-dev"
		if commit := describe("--always", "--exclude=*"); commit != "" {
			j.version = "v0.0.0-g" + commit
		}
	}
	// component-base panics at start-up on any other form, and a tag cannot hold a "+".
	if _, err := version.ParseSemantic(j.version); err != nil || j.version[0] != 'v' || strings.ContainsAny(j.version, "+ ") {
		return fmt.Errorf("VERSION: %q must look like v1.2.3 or v1.2.3-rc.1", j.version)
	}
	return nil
}

// ldflags stamp in the version, and the image that certlet manifests and certlet inject use by default.
func (j *job) ldflags() string {
	flags := "-s -w -X k8s.io/component-base/version.gitVersion=" + j.version
	if j.image != nil {
		flags += " -X github.com/certlet/certlet/internal/command.releasedImage=" + j.image.Name()
	}
	return flags
}

// buildEnv is the environment of go build. It replaces the user's GOFLAGS, which could make a program that needs a dynamic loader,
// or one that another machine would not reproduce. The tag leaves out gRPC's debugging pages, which are a fifth of the sidecar.
func buildEnv() []string {
	return append(os.Environ(), "GOFLAGS=-buildvcs=false -tags=grpcnotrace -trimpath", "CGO_ENABLED=0")
}

// compile writes a program of cmd to the platform's folder in work, and returns it as an entry of the image.
func (j *job) compile(ctx context.Context, name string, p platform, work string) (entry, error) {
	path := filepath.Join(work, p.target(), name)
	fmt.Fprintf(os.Stderr, "compiling %s %s for %s\n", name, j.version, p)
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, "-ldflags="+j.ldflags(), "./cmd/"+name)
	cmd.Dir = j.root
	cmd.Env = append(buildEnv(), "GOOS="+p.os, "GOARCH="+p.arch)
	if output, err := cmd.CombinedOutput(); err != nil {
		return entry{}, fmt.Errorf("compiling %s for %s: %w\n%s", name, p, err, output)
	}
	program, err := os.ReadFile(path)
	return entry{name: name, mode: 0o755, content: program}, err
}
