package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// Idle connections make the count of goroutines swing by a dozen, and the heap's goal follows the last collection.
	spareGoroutines = 20
	spareHeap       = 3e6
	leakTries       = 3
	// authorizerLag is how long the API server may go on refusing after a fault has ended.
	authorizerLag = 3 * time.Second
)

type usage struct{ goroutines, heap float64 }

// checkForLeaks compares the leader at rest, before and after work. It fails if no leader lasts that long.
func (c *campaign) checkForLeaks(work func()) {
	for range leakTries {
		leader := c.leader()
		measure := func() usage {
			// The goal follows the live heap, and not the garbage of the moment.
			return usage{leader.Metric("go_goroutines"), leader.Metric("go_memstats_next_gc_bytes")}
		}
		before := measure()
		work()
		var after usage
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			if after = measure(); after.goroutines <= before.goroutines+spareGoroutines && after.heap <= before.heap+spareHeap {
				break
			}
		}
		if min(before.goroutines, before.heap, after.goroutines, after.heap) == 0 || strings.Contains(leader.Log(), "WatchLost") {
			c.team.Log("the leader did not last, or has no such metrics; trying again")
			continue
		}
		change := fmt.Sprintf("the leader's goroutines went from %.0f to %.0f, and its heap from %.1f to %.1f MB",
			before.goroutines, after.goroutines, before.heap/1e6, after.heap/1e6)
		if after.goroutines > before.goroutines+spareGoroutines {
			c.team.Error("goroutines leak:", change)
		}
		if after.heap > before.heap+spareHeap {
			c.team.Error("memory leaks:", change)
		}
		c.team.Log(change)
		return
	}
	c.team.Errorf("in %d tries, no leader could be checked for leaks", leakTries)
}

// refusal is a time in which the API server may refuse some requests, such as "create secrets", or all.
type refusal struct {
	what        string
	from, until time.Time
}

func (c *campaign) expectRefusals(what string) (end func()) {
	from := time.Now()
	return func() { c.refusals = append(c.refusals, refusal{what, from, time.Now().Add(authorizerLag)}) }
}

// checkRefusals fails on a 403 that no fault explains.
func (c *campaign) checkRefusals() {
	for _, r := range c.instance.Requests() {
		if r.Code == http.StatusForbidden && !slices.ContainsFunc(c.refusals, func(expected refusal) bool {
			return (expected.what == "" || expected.what == r.Verb+" "+r.Resource) && r.Time.After(expected.from) && r.Time.Before(expected.until)
		}) {
			c.team.Errorf("the API server refused: %s", r)
			return
		}
	}
}
