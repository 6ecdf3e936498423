package command

import (
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A subcommand that waits compares reasons as text. If the daemon renamed one, the wait would go on until its timeout.
func TestTheDaemonGivesEachReasonThatEndsAWait(t *testing.T) {
	var source strings.Builder
	repository := os.DirFS("../..")
	read := func(path string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{"internal/command", "internal/cli", "internal/testing"}, path):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(repository, path)
		source.Write(text)
		return err
	}
	for _, folder := range []string{"internal", "pkg"} {
		if err := fs.WalkDir(repository, folder, read); err != nil {
			t.Fatal(err)
		}
	}

	for _, reason := range slices.Concat(refusals, cannotWrite, []string{waitingForIssuer}) {
		if !strings.Contains(source.String(), strconv.Quote(reason)) {
			t.Errorf("nothing in the daemon gives the reason %s", reason)
		}
	}
}
