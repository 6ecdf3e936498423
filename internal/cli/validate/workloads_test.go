package validate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
)

func TestAnnotationsOfWorkloads(t *testing.T) {
	const (
		identity   = `certlet.io/identity: "true", `
		containers = "spec: {containers: [{name: app}]}"
		valid      = "<nil>"
	)
	pod := func(annotations string) string {
		return "metadata: {annotations: {" + annotations + "}}, " + containers
	}
	deployment := func(own, ofPods string) string {
		return "{kind: Deployment, metadata: {annotations: {" + own + "}}, spec: {template: {" + pod(ofPods) + "}}}"
	}
	patch := func(ofPods string) string {
		return "{kind: Deployment, spec: {template: {metadata: {annotations: {" + ofPods + "}}}}}"
	}

	for _, c := range []struct {
		input, want    string
		foreign, notes bool
	}{
		{input: deployment("", ""), want: valid, foreign: true},
		{input: `{kind: HelmRelease, spec: {values: {podAnnotations: {certlet.io/identity: "true"}}}}`, want: valid, foreign: true},
		{input: deployment(`certlet.io/restart-on-renewal: " If-Stale"`, ""), want: valid},
		{input: deployment("certlet.io/restart-on-renewal: yes please", ""), want: `must be "true", "false" or if-stale`},
		{input: deployment("", "certlet.io/restart-on-renewal: always"), want: `must be "true", "false" or if-stale`},
		{input: deployment(`certlet.io/restart-on-renewal: "${RESTART}"`, ""), want: valid, notes: true},
		{input: deployment("", `certlet.io/restarted-at: "2026-01-02T03:04:05Z"`), want: valid},
		{input: deployment("", identity+"certlet.io/identity-duration: 1d, certlet.io/reload: SIGHUP"), want: valid},
		{input: deployment("", identity+"certlet.io/identity-duration: 5s"), want: "write 1m or more"},
		{input: deployment("", identity+`certlet.io/identity-duration: "${LIFE}"`), want: valid, notes: true},
		{input: deployment("", identity+"certlet.io/reload: SIGKILL"), want: "one of the signals"},
		{input: deployment("", identity+"certlet.io/relaod: SIGHUP"), want: "did you mean certlet.io/reload?"},
		{input: deployment("", "certlet.io/identity: please"), want: `write "true" or "false"`},
		{input: deployment("", "certlet.io/reload: SIGHUP"), want: "is for a pod's identity"},
		{input: deployment(identity, ""), want: "has no effect here"},
		{input: "{kind: Pod, " + pod(identity) + "}", want: valid},
		{input: "{kind: CronJob, spec: {jobTemplate: {spec: {template: {" + pod(identity+"certlet.io/identity-formats: doc") + "}}}}}",
			want: "certlet.io/identity-formats: "},
		{input: patch("certlet.io/reload: SIGHUP"), want: valid},
		{input: patch("certlet.io/identity-duration: 5s"), want: "write 1m or more"},
	} {
		all, err := documents.Read(strings.NewReader(c.input))
		if err != nil {
			t.Fatal(err)
		}
		result, err := NewChecker(all).Check(all[0])
		if !strings.Contains(fmt.Sprint(err), c.want) || result.Ours == c.foreign || (len(result.Notes) > 0) != c.notes {
			t.Errorf("%s\ngave %+v, %v; want %q", c.input, result, err, c.want)
		}
	}
}
