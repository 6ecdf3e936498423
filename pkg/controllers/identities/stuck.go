package identities

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/pkg/controllers"
)

// forgetAfter is how long after its last report a pod is taken to have reloaded or gone.
const forgetAfter = 4 * signing.StaleReportInterval

// stuckPods are the pods that serve an earlier identity, and that are not about to be evicted.
type stuckPods struct {
	clock   clock.PassiveClock
	readers observe.Readers

	mu     sync.Mutex
	byName map[string]stuckPod
}

type stuckPod struct {
	notAfter time.Time
	message  string
	reported time.Time
}

func newStuckPods(clock clock.PassiveClock) *stuckPods {
	return &stuckPods{clock: clock, byName: map[string]stuckPod{}}
}

func (s *stuckPods) put(name string, pod stuckPod) {
	pod.reported = s.clock.Now()
	s.mu.Lock()
	changed := s.byName[name].message != pod.message
	s.byName[name] = pod
	s.mu.Unlock()

	if changed {
		s.readers.Notify(observe.Query{}, "")
	}
}

func (s *stuckPods) remove(name string) {
	s.mu.Lock()
	_, changed := s.byName[name]
	delete(s.byName, name)
	s.mu.Unlock()

	if changed {
		s.readers.Notify(observe.Query{}, "")
	}
}

// all returns the pods by name. As with a cache, the sync that calls it runs again when the answer changes.
func (s *stuckPods) all(ctx context.Context) map[string]stuckPod {
	s.readers.Subscribe(ctx, observe.Query{}).Saw(true)
	now := s.clock.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.byName, func(_ string, pod stuckPod) bool { return now.Sub(pod.reported) >= forgetAfter })
	for _, pod := range s.byName {
		controllers.WakeAt(ctx, pod.reported.Add(forgetAfter))
	}
	return maps.Clone(s.byName)
}

func (s *stuckPods) series() []metrics.Time {
	var all []metrics.Time
	for name, pod := range s.all(context.Background()) {
		all = append(all, metrics.Time{Labels: []string{"Pod", name}, At: pod.notAfter})
	}
	return all
}
