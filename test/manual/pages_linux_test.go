package manual

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

var update = flag.Bool("update", false, "Write what the commands print into the pages, where it differs.")

const (
	// catchUp is how long certlet may take to reach the state that a page shows.
	catchUp = 90 * time.Second
	// catchUpForUpdate is shorter, since it is spent in full on each outdated command. It outlasts a status that is held back.
	catchUpForUpdate = 6 * time.Second
)

var (
	onlyLooks  = regexp.MustCompile(`^(certlet (status|inspect|check|version|tenant list)|kubectl( -n \S+)? (get|describe))\b`)
	thenWrites = regexp.MustCompile(`[|&;]\s*kubectl\b`)
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func inCheckout(path string) string { return filepath.Join(rig.Must(programs.Root()), path) }

// pagePaths returns every page that may have console blocks.
func pagePaths(t *testing.T) []string {
	paths := []string{"README.md"}
	for _, folder := range []string{"docs", "examples"} {
		rig.Check(t, fs.WalkDir(os.DirFS(inCheckout(".")), folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".md") && !strings.HasPrefix(path, needsPods) {
				paths = append(paths, path)
			}
			return err
		}))
	}
	return paths
}

func readPage(t *testing.T, path string) *Page {
	t.Helper()
	page, err := Read(path)
	rig.Check(t, err)
	return page
}

// TestPages has a subtest for each page, named as its file or its example's folder: -run Pages/rotation.
func TestPages(t *testing.T) {
	for _, path := range pagePaths(t) {
		page := readPage(t, path)
		if len(page.Commands()) == 0 {
			continue
		}
		name := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(path, "docs/"), "/README.md"), ".md")
		t.Run(strings.ReplaceAll(name, "/", "-"), func(t *testing.T) {
			t.Parallel()
			follow(t, page)
		})
	}
}

func TestEveryGuideShowsARun(t *testing.T) {
	for _, path := range slices.Sorted(maps.Keys(setUps)) {
		if !slices.ContainsFunc(readPage(t, path).Commands(), func(c *Command) bool { return len(c.Output) > 0 }) {
			t.Errorf("%s has no console block with a command and what it prints", path)
		}
	}
}

// follow does what a page says, from top to bottom.
func follow(t *testing.T, page *Page) {
	setUp := setUpOf(page.Path)
	r := newReader(t, setUp)
	folder, isExample := exampleFolder(page.Path)
	if isExample {
		r.must("cd " + folder)
	}

	before := page.String()
	for _, block := range page.Blocks {
		switch {
		case block.NotRun:
		case block.FileName() != "":
			r.save(block.FileName(), block.Text)
		case block.Language == Console:
			for _, command := range block.Commands {
				r.compare(page.Path, command)
			}
		case setUp.plainBlocks && block.Language == "sh":
			r.must("(set -e\n" + block.Text + ")")
			r.awaitReady()
		case setUp.plainBlocks && block.Language == "yaml":
			r.must("kubectl apply -f - <<'END'\n" + block.Text + "END")
			r.awaitReady()
		}
	}
	if isExample {
		r.awaitReady()
	}
	if after := page.String(); after != before {
		rig.Check(t, os.WriteFile(inCheckout(page.Path), []byte(after), 0o644))
	}
}

// compare runs a command, and holds it to the page. With -update it corrects the page's output instead.
func (r *reader) compare(path string, command *Command) {
	agrees := func(result Result) bool { return result.Status == command.Status && result.Matches(command.Output) }

	patience := func(result Result) time.Duration {
		if *update && result.Status == command.Status {
			return catchUpForUpdate
		}
		return catchUp
	}

	// A person types slowly enough for certlet to keep up. The test is faster, so it repeats a command that changes nothing.
	repeatable := onlyLooks.MatchString(command.Text) && !thenWrites.MatchString(command.Text)
	result := r.run(command.Text)
	start, pause := time.Now(), 100*time.Millisecond
	for repeatable && !agrees(result) && time.Since(start) < patience(result) {
		time.Sleep(pause)
		pause = min(2*pause, 2*time.Second)
		result = r.run(command.Text)
	}

	switch {
	case agrees(result):
	case result.Status != command.Status:
		r.Fatalf("%s:%d: $ %s\nexited with %d, not %d. If it should, add the comment \"# exits with %[4]d\". It printed:\n%[6]s%[7]s",
			path, command.Line, command.Text, result.Status, command.Status, result.Stdout, result.Stderr)
	case *update:
		command.Output = result.Lines()
	default:
		r.Fatalf("%s:%d: $ %s\nThe page shows:\n%s\nThe command printed:\n%s\nIf that is right, run this test with -update.",
			path, command.Line, command.Text, strings.Join(command.Output, "\n"), strings.Join(result.Lines(), "\n"))
	}
}
