package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/certlet/certlet/test/rig"
)

// assignedUser is from a range such as OpenShift gives each namespace. The image knows nothing of it.
const assignedUser = 1000680000

// assignUser does to a Deployment's pods what OpenShift's restricted-v2 does, and checks that they run so.
func (t tenant) assignUser(deployment string) {
	t.Helper()
	t.Kubectl("patch", "deployment/"+deployment, fmt.Sprintf(
		`--patch={"spec": {"template": {"spec": {"securityContext": {"runAsUser": %d, "runAsGroup": 0, "fsGroup": %[1]d}}}}}`, assignedUser))
	t.awaitRollout(deployment)
	var running int
	for _, path := range rig.Must(filepath.Glob("/proc/[0-9]*/status")) {
		// A process may have ended since.
		status, _ := os.ReadFile(path)
		if strings.HasPrefix(string(status), "Name:\tcertlet\n") && strings.Contains(string(status), fmt.Sprintf("Uid:\t%d\t", assignedUser)) {
			running++
		}
	}
	if want := len(t.pods(deployment)); running != want {
		t.Errorf("%d of %d pods run as user %d", running, want, assignedUser)
	}
}
