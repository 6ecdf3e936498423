package rollouts

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

func TestWhatCountsAsAChange(t *testing.T) {
	const all, crt, key = "secret/s/", "secret/s/crt", "secret/s/key"
	whole, item := use{Kind: pods.Secret, Name: "s"}, use{Kind: pods.Secret, Name: "s", Key: "crt"}
	optional := use{Kind: pods.Secret, Name: "s", Optional: true}
	old, current := names.Hash([]byte("old")), names.Hash([]byte("new"))
	pair, both := storage.Data{"crt": []byte("new"), "key": []byte("new")}, digests{crt: current, key: current}
	for name, c := range map[string]struct {
		use     use
		running digests
		// data is nil if the Secret does not exist.
		data    storage.Data
		want    digests
		changed string
	}{
		"first sight":            {whole, nil, pair, both, ""},
		"no change":              {whole, both, pair, both, ""},
		"renewed":                {whole, digests{crt: old, key: current}, pair, both, crt},
		"a key that is not used": {item, digests{crt: current, key: old}, pair, digests{crt: current}, ""},
		"a key more":             {whole, digests{crt: current}, pair, both, key},
		"deleted":                {whole, both, nil, both, ""},
		"awaited":                {whole, nil, nil, nil, ""},
		"optional and absent":    {optional, nil, nil, digests{all: unwritten}, ""},
		"made by hand":           {whole, nil, storage.Data{}, digests{all: unwritten}, ""},
		"then deleted":           {whole, digests{all: unwritten}, nil, digests{all: unwritten}, ""},
		"then written":           {whole, digests{all: unwritten}, pair, both, crt + " " + key},
		"one key by hand":        {item, nil, storage.Data{}, digests{crt: unwritten}, ""},
		"then that written":      {item, digests{crt: unwritten}, pair, digests{crt: current}, crt},
		"newly mounted":          {whole, digests{"secret/other/crt": old}, pair, both, ""},
	} {
		w := workload{uses: []use{c.use}, running: c.running}
		got, changed := w.compare(t.Context(), time.Now(), func(use) (storage.Data, bool) { return c.data, c.data != nil })
		if !maps.Equal(got, c.want) || strings.Join(changed, " ") != c.changed {
			t.Errorf("%s: got %v, with changes in %v", name, got, changed)
		}
	}
}

func TestWhatPodsUse(t *testing.T) {
	for _, c := range []struct {
		enabled, pod string
		want         []use
	}{
		{"false", "volumes: [secret: {secretName: s}]", nil},
		{" True", "volumes: [secret: {secretName: s}, emptyDir: {}]",
			[]use{{Kind: pods.Secret, Name: "s"}}},
		{"true", "volumes: [configMap: {name: c, optional: true, items: [key: a]}]",
			[]use{{Kind: pods.ConfigMap, Name: "c", Key: "a", Optional: true}}},
		{"true", "volumes: [projected: {sources: [secret: {name: s}]}]",
			[]use{{Kind: pods.Secret, Name: "s"}}},
		{"true", "initContainers: [envFrom: [configMapRef: {name: c}]]",
			[]use{{Kind: pods.ConfigMap, Name: "c"}}},
		{"true", "containers: [env: [value: a, valueFrom: {secretKeyRef: {name: s, key: a}}]]",
			[]use{{Kind: pods.Secret, Name: "s", Key: "a"}}},
	} {
		var d appsv1.Deployment
		if err := yaml.UnmarshalStrict([]byte(c.pod), &d.Spec.Template.Spec); err != nil {
			t.Fatal(err)
		}
		d.Annotations = map[string]string{names.RestartAnnotation: c.enabled}
		if got := fromDeployment(&d).uses; !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.pod, got, c.want)
		}
	}
}

func TestARestartWaitsForTheEndOfABurst(t *testing.T) {
	start := time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)
	clock := clocktesting.NewFakeClock(start)
	c := controller{env: builtin.Env{Env: controllers.Env{Clock: clock}}, bursts: map[string]burst{}}
	for _, step := range []struct {
		at, due time.Duration
		digest  string
	}{{0, 10, "a"}, {5, 10, "a"}, {8, 18, "b"}, {115, 120, "c"}} {
		clock.SetTime(start.Add(step.at * time.Second))
		if got := c.due("web", digests{"key": step.digest}).Sub(start); got != step.due*time.Second {
			t.Errorf("%+v: due after %v", step, got)
		}
	}
}
