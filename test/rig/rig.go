// Package rig lets a test act as a team: a namespace of its own on a shared
// control plane, kubectl, and certlet as a process under its own Role.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/programs"
)

// Cluster is the control plane that Main started.
var Cluster *controlplane.ControlPlane

// Main runs a test binary's tests against one control plane.
func Main(m *testing.M) int {
	// The AWS SDK would otherwise call the metadata address.
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "certlet-test-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		Cluster, err = controlplane.Start(context.Background(), dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer Cluster.Stop()
	return m.Run()
}

// Binary is a main package that is built when first needed.
type Binary func() (string, error)

// Build returns the Binary for a folder of the repository.
func Build(dir string, flags ...string) Binary {
	// Symbols take most of the time to link.
	flags = append([]string{"-ldflags=-s -w"}, flags...)
	return sync.OnceValues(func() (string, error) { return programs.Build(context.Background(), dir, flags...) })
}

var (
	// Released is certlet itself.
	Released = Build("cmd/certlet")
	// Testbed is certlet with a clock that Team.Advance moves.
	Testbed = Build("test/testbed")
	// LastRelease is the certlet of programs.ReleaseCommit.
	LastRelease Binary = sync.OnceValues(func() (string, error) { return programs.BuildRelease(context.Background()) })
)

// Program returns the path of p. Without it the test is skipped or, in CI, fails.
func Program(t testing.TB, p programs.Program) string {
	t.Helper()
	path, err := p.Path(t.Context())
	if errors.Is(err, programs.ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	Check(t, err)
	return path
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns value, and panics on an error that no test expects.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
