package app

import (
	"errors"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/pkg/controllers"
)

func TestWhatARunWaitsFor(t *testing.T) {
	problem := controllers.Problemf("Reason", "message")
	for name, test := range map[string]struct {
		loop string
		err  error
		wait time.Duration
		want bool
	}{
		"a key that is being made":    {"certificates", objects.Busyf("Reason", "message"), 0, true},
		"the turn of a fallback":      {"certificates", problem, 30 * time.Second, true},
		"a restart that is due":       {"rollouts-deployments", nil, 10 * time.Second, true},
		"a request that failed once":  {"bundles", errors.New("refused"), 50 * time.Millisecond, true},
		"a record that must spread":   {"challenges", nil, 2 * time.Minute, true},
		"a request that always fails": {"bundles", errors.New("refused"), time.Minute, false},
		"what only a user can mend":   {"certificates", problem, 0, false},
		"a wait with no timer":        {"certificates", objects.Waitingf("Reason", "message"), 0, false},
		"the recheck of a Kubeconfig": {"kubeconfigs", problem, 30 * time.Second, false},
		"the recheck of Vault":        {"issuers", nil, time.Minute, false},
	} {
		if got := underWay(test.loop, workloop.Unfinished{Err: test.err, Wait: test.wait}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
