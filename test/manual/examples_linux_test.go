package manual

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

// needsPods begins the path of each example that takes a kubelet. make e2e runs those.
const needsPods = "examples/identity-"

// exampleFolder returns the folder of an example's README, in which its commands run.
func exampleFolder(page string) (folder string, isExample bool) {
	folder = path.Dir(page)
	return folder, path.Dir(folder) == "examples"
}

func TestEveryExampleIsValidListedAndApplied(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	index := string(rig.Must(os.ReadFile(inCheckout("examples/README.md"))))
	for _, entry := range rig.Must(os.ReadDir(inCheckout("examples"))) {
		if !entry.IsDir() {
			continue
		}
		folder := "examples/" + entry.Name()
		if !strings.Contains(index, "]("+entry.Name()) {
			t.Errorf("examples/README.md has no link to %s", entry.Name())
		}
		manifests := rig.Must(filepath.Glob(inCheckout(folder + "/*.yaml")))
		if len(manifests) == 0 {
			// It is a Go program.
			continue
		}

		team.Certlet("validate", inCheckout(folder))
		commands := readPage(t, folder+"/README.md").Commands()
		if strings.HasPrefix(folder, needsPods) {
			continue
		}
		for _, manifest := range manifests {
			name := filepath.Base(manifest)
			if !slices.ContainsFunc(commands, func(c *Command) bool { return strings.Contains(c.Text, "-f "+name) }) {
				t.Errorf("no console block of %s/README.md applies %s", folder, name)
			}
		}
	}
}
