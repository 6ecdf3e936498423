package rig

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/test/controlplane"
)

// InstalledArgs returns the flags of the Deployment that certlet manifests prints for these.
func (t *Team) InstalledArgs(args ...string) []string {
	t.Helper()
	for document := range strings.SplitSeq(t.Certlet(append([]string{"manifests"}, args...)...), "---\n") {
		if strings.Contains(document, "\nkind: Deployment\n") {
			var deployment appsv1.Deployment
			t.Check(yaml.Unmarshal([]byte(document), &deployment))
			return deployment.Spec.Template.Spec.Containers[0].Args
		}
	}
	t.Fatal("certlet manifests printed no Deployment")
	return nil
}

// Watches returns those that the instance has open.
func (i *Instance) Watches() []controlplane.Request {
	return slices.DeleteFunc(i.Requests(), func(r controlplane.Request) bool { return !r.Open })
}
