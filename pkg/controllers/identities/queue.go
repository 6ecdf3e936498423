package identities

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
)

// slowReplacement is how long a replica may take to be replaced before the pods that wait for it say so.
const slowReplacement = 2 * time.Minute

// queue decides when each stale pod of one workload may be evicted.
type queue struct {
	// waiting is by the name of the pod.
	waiting map[string]waiter
	// last is nil unless an eviction was recent.
	last *eviction
	// obstacle is the cause and the remedy of what holds up the whole queue, or "".
	obstacle string
}

type waiter struct{ notAfter, reported time.Time }

// eviction is remembered because a list of pods does not show that one is missing.
type eviction struct {
	pod string
	at  time.Time
	// replicas is how many the workload had before.
	replicas int
	// until is when the others stop waiting for its replacement, since they are about to expire.
	until time.Time
}

// replica is a pod of the workload.
type replica struct {
	name    string
	created time.Time
	// deleted is the end of its grace period, or nil.
	deleted *metav1.Time
	ready   bool
}

func newQueue() *queue { return &queue{waiting: map[string]waiter{}} }

// forgetOld drops the pods that have stopped reporting, and reports whether nothing is left.
func (q *queue) forgetOld(now time.Time) (empty bool) {
	maps.DeleteFunc(q.waiting, func(_ string, w waiter) bool { return now.Sub(w.reported) > 2*signing.StaleReportInterval })
	if q.last != nil && now.After(q.last.until) {
		q.last = nil
	}
	return len(q.waiting) == 0 && q.last == nil
}

func (q *queue) join(pod string, report signing.StaleReport, now time.Time) {
	q.waiting[pod] = waiter{notAfter: report.NotAfter, reported: now}
}

func (q *queue) leave(pod string) { delete(q.waiting, pod) }

// isNext reports whether no other pod in the queue expires sooner.
func (q *queue) isNext(pod string) bool {
	for _, other := range q.waiting {
		if other.notAfter.Before(q.waiting[pod].notAfter) {
			return false
		}
	}
	return true
}

// mayEvict reports whether the workload is whole. If it has not been for a long time, mayEvict notes why as the obstacle.
func (q *queue) mayEvict(replicas []replica, report signing.StaleReport, now time.Time) bool {
	q.obstacle = ""
	newFrom := q.newFrom(report, now)
	for _, r := range replicas {
		if r.deleted != nil {
			return false
		}
		if r.ready || r.created.Before(newFrom) {
			continue
		}
		if now.Sub(r.created) > slowReplacement {
			q.obstacle = fmt.Sprintf("certlet evicts this pod only once its fellow replica %s is ready or gone; see why it is not with: "+
				"kubectl describe pod %[1]s", r.name)
		}
		return false
	}

	if q.last == nil || q.last.wasReplacedIn(replicas) {
		return true
	}
	if now.Sub(q.last.at) > slowReplacement {
		q.obstacle = fmt.Sprintf("no pod has replaced its fellow replica %s, which certlet evicted; see why in the Events of the "+
			"workload. certlet waits for that until this identity has nearly ended", q.last.pod)
	}
	return false
}

// newFrom returns from when on a replica that is not ready may be a replacement. An older one is simply broken, and waiting for it
// would let the others expire too. The replicas that started along with the reporting pod count as older.
func (q *queue) newFrom(report signing.StaleReport, now time.Time) time.Time {
	afterTheStart := report.NotBefore.Add(pki.Backdate + lifeOf(report)/10)
	from := dates.Earliest(afterTheStart, now.Add(-slowReplacement))
	if q.last != nil {
		from = dates.Earliest(from, q.last.at)
	}
	return from
}

// wasReplacedIn also takes a new pod as proof, because the workload may have been scaled down since.
func (e *eviction) wasReplacedIn(replicas []replica) bool {
	return len(replicas) >= e.replicas || slices.ContainsFunc(replicas, func(r replica) bool { return r.created.After(e.at) })
}

func (q *queue) noteEviction(pod string, replicas int, report signing.StaleReport, now time.Time) {
	until := report.NotAfter.Add(-lifeOf(report) / 10)
	if soonest := now.Add(slowReplacement); until.Before(soonest) {
		until = soonest
	}
	// The API server keeps creation times in whole seconds.
	q.last = &eviction{pod: pod, at: now.Truncate(time.Second), replicas: replicas, until: until}
}

// whyLate returns the cause and the remedy if a pod that waits may not be evicted in time, and otherwise "".
func (q *queue) whyLate(report signing.StaleReport, now time.Time) string {
	if q.obstacle != "" || report.NotAfter.Sub(now) > lifeOf(report)/5 {
		return q.obstacle
	}
	return "its replicas are being replaced one at a time, which may not reach this pod in time; restart the workload with " +
		"kubectl rollout restart, and " + howToReload
}

func lifeOf(report signing.StaleReport) time.Duration {
	return report.NotAfter.Sub(report.NotBefore) - pki.Backdate
}
