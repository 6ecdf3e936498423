package main

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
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

// programs returns certlet for a platform, and on Linux its sidecar.
func (j *job) programs(ctx context.Context, p platform) (all []entry, _ error) {
	names := []string{"certlet"}
	if p.os == "linux" {
		names = append(names, "certlet-agent")
	}
	for _, name := range names {
		binary, err := j.compile(ctx, name, p)
		if err != nil {
			return nil, err
		}
		all = append(all, entry{name: name, mode: 0o755, content: binary})
	}
	return all, nil
}

// compile returns a program of cmd for a platform.
func (j *job) compile(ctx context.Context, name string, p platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "certlet-release-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, name)

	fmt.Fprintf(os.Stderr, "compiling %s %s for %s\n", name, j.version, p)
	// The tag leaves out gRPC's debugging pages, which are a fifth of the sidecar.
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, "-tags=grpcnotrace",
		"-ldflags=-s -w -X k8s.io/component-base/version.gitVersion="+j.version)
	cmd.Dir, cmd.Env = filepath.Join(j.root, "cmd", name), append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch)
	if !j.quick {
		cmd.Args, cmd.Env = append(cmd.Args, "-trimpath"), append(cmd.Env, "CGO_ENABLED=0")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling %s for %s: %w\n%s", name, p, err, output)
	}
	if p.os == "linux" && !j.quick {
		if err := checkStatic(path); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(path)
}

// checkStatic fails if a program needs a dynamic loader, which the image lacks.
func checkStatic(path string) error {
	program, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("the program is linked dynamically; take -buildmode out of GOFLAGS")
	}
	return nil
}
