package command

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestInjectNeedsAnImageOnlyIfTheBuildKnowsNone(t *testing.T) {
	const pod = `{kind: Pod, metadata: {namespace: team, annotations: {certlet.io/identity: "true"}}, spec: {containers: [{name: app}]}}`
	inject := func() (string, error) {
		var out strings.Builder
		cmd := newInjectCommand(&connection{flags: pflag.NewFlagSet("certlet", pflag.ContinueOnError)})
		cmd.SetArgs([]string{"-"})
		cmd.SetIn(strings.NewReader(pod))
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		err := cmd.Execute()
		return out.String(), err
	}
	if _, err := inject(); err == nil || !strings.Contains(err.Error(), "--image") {
		t.Errorf("a build with no image gave %v", err)
	}

	releasedImage = "registry.example.com/certlet:v1"
	t.Cleanup(func() { releasedImage = "" })
	if out, err := inject(); err != nil || !strings.Contains(out, releasedImage) {
		t.Errorf("a released build gave %v:\n%s", err, out)
	}
}
