package programs

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPathWithoutConda(t *testing.T) {
	useEmptyCache(t)
	onPath, preferred := t.TempDir(), t.TempDir()
	t.Setenv("PATH", onPath)
	t.Setenv(binEnv, preferred)

	if _, err := Helm.Path(t.Context()); !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "Helm 4") {
		t.Errorf("got %v, want ErrNotInstalled and what to install", err)
	}
	for _, dir := range []string{onPath, preferred} {
		want := filepath.Join(dir, "helm")
		if err := os.WriteFile(want, nil, 0o755); err != nil {
			t.Fatal(err)
		}
		if got, err := Helm.Path(t.Context()); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
