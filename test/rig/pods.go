package rig

import "strings"

// InPods returns the installation that has this ServiceAccount and runs as pods, whose output logs returns.
// When the test ends, its requests and logs are checked as those of a Replica are.
func (t *Team) InPods(name string, logs func() string) *Instance {
	i := t.Installed(name)
	t.Cleanup(func() {
		log := logs()
		if log == "" || len(i.Requests()) == 0 {
			t.Errorf("%s left no log or no request, so there is nothing to check", name)
		}
		for _, symptom := range []string{"a bug in certlet", "panic:", "fatal error:"} {
			if strings.Contains(log, symptom) {
				t.Errorf("a log holds %q", symptom)
			}
		}
		i.checkRequests()
		t.Public(log)
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, log[max(len(log)-4000, 0):])
		}
	})
	return i
}
