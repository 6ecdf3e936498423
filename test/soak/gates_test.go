package soak

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/test/rig"
)

const (
	// Idle connections make the count of goroutines swing by a dozen, and the heap's goal follows the last collection.
	spareGoroutines = 20
	spareHeap       = 3e6
	leakTries       = 5
	// authorizerLag is how long the API server may go on refusing after a fault has ended.
	authorizerLag = 3 * time.Second
)

type usage struct{ goroutines, heap float64 }

// measure returns zeros for a process that does not answer.
func measure(process *rig.Replica) usage {
	// The goal follows the live heap, and not the garbage of the moment.
	return usage{process.Metric("go_goroutines"), process.Metric("go_memstats_next_gc_bytes")}
}

// checkForLeaks compares each process at rest, before and after work. It fails if no leader lasts that long.
func (c *campaign) checkForLeaks(work func()) {
	for range leakTries {
		leader := c.leaderByMetric()
		lost := strings.Count(leader.Log(), "WatchLost")
		replicas, tenant := c.running()
		processes := map[string]*rig.Replica{"leader": leader, "tenant": tenant,
			"standby": replicas[slices.IndexFunc(replicas, func(r *rig.Replica) bool { return r != leader })]}
		before := map[string]usage{}
		for role, process := range processes {
			before[role] = measure(process)
		}
		work()
		// One that took the Lease, or gave it up, is at another level for that.
		if leader.Exited() || strings.Count(leader.Log(), "WatchLost") > lost || !c.checkLevel("leader", leader, before["leader"]) {
			c.team.Log("the leader did not last, or has no such metrics; trying again")
			continue
		}
		c.checkLevel("standby", processes["standby"], before["standby"])
		c.checkLevel("tenant", tenant, before["tenant"])
		return
	}
	c.team.Errorf("in %d tries, no leader could be checked for leaks", leakTries)
}

// leaderByMetric is never a replica that has resigned, but needs all of them to answer.
func (c *campaign) leaderByMetric() (leader *rig.Replica) {
	c.team.Eventually(func() error {
		replicas, _ := c.running()
		for _, leader = range replicas {
			if leader.Metric(`leader_election_master_status{name="certlet"}`) == 1 {
				return nil
			}
		}
		return errors.New("no replica leads")
	})
	return leader
}

// checkLevel gives a process a minute to return to its level, and reports whether it could be measured.
func (c *campaign) checkLevel(role string, process *rig.Replica, before usage) bool {
	var after usage
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		after = measure(process)
		if before.heap == 0 || after.goroutines <= before.goroutines+spareGoroutines && after.heap <= before.heap+spareHeap {
			break
		}
	}
	if min(before.goroutines, before.heap, after.goroutines, after.heap) == 0 {
		return false
	}
	change := fmt.Sprintf("the %s's goroutines went from %.0f to %.0f, and its heap from %.1f to %.1f MB",
		role, before.goroutines, after.goroutines, before.heap/1e6, after.heap/1e6)
	if after.goroutines > before.goroutines+spareGoroutines {
		c.team.Error("goroutines leak:", change)
	}
	if after.heap > before.heap+spareHeap {
		c.team.Error("memory leaks:", change)
	}
	c.team.Log(change)
	return true
}

// refusal is a time in which the API server may refuse some requests, such as "create secrets", or all.
type refusal struct {
	what        string
	from, until time.Time
}

func (c *campaign) expectRefusals(what string) (end func()) {
	from := time.Now()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.refusals = append(c.refusals, refusal{what, from, time.Now().Add(authorizerLag)})
	}
}

// checkRefusals fails on a 403 that no fault explains.
func (c *campaign) checkRefusals() {
	replicas, tenant := c.running()
	for _, r := range slices.Concat(replicas[0].Requests(), tenant.Requests()) {
		if r.Code == http.StatusForbidden && !slices.ContainsFunc(c.refusals, func(expected refusal) bool {
			return (expected.what == "" || expected.what == r.Verb+" "+r.Resource) && r.Time.After(expected.from) && r.Time.Before(expected.until)
		}) {
			c.team.Errorf("the API server refused: %s", r)
			return
		}
	}
}
