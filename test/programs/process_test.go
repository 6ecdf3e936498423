package programs

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestLogIsOfOneRun(t *testing.T) {
	logFile := filepath.Join(t.TempDir(), "log")
	for range 2 {
		p, err := Start(exec.Command("sh", "-c", "echo out; echo err >&2"), logFile)
		if err != nil {
			t.Fatal(err)
		}
		if err := p.Wait(); err != nil {
			t.Fatal(err)
		}
		if got, want := p.Log(), "out\nerr\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStopCanBeRepeated(t *testing.T) {
	p, err := Start(exec.Command("sleep", "60"), filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	p.Stop()
	p.Stop()
	if err := p.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("got %v, want an end by SIGTERM", err)
	}
}
