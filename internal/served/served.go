// Package served hands what the probes controller has found to the rollouts controller, which restarts workloads by it.
package served

import (
	"context"
	"maps"
	"sync"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/pods"
)

// Controller is the name of the controller that makes the findings.
const Controller = "probes"

// Finding says which pod of a workload does not serve the present certificate. The zero value means that every pod serves it,
// or that it is too early to say.
type Finding struct {
	// Stale means that a pod serves an earlier certificate. Otherwise it is unknown what some pod serves.
	Stale bool
	// Text names the pod, and says what it serves or why that is unknown.
	Text string
}

// Findings holds the findings for each Secret. The zero value is ready for use.
type Findings struct {
	readers observe.Readers

	mu       sync.Mutex
	bySecret map[string]ofSecret
}

type ofSecret struct {
	// chain is a hash of the tls.crt that the pods were judged by.
	chain     string
	workloads map[pods.Workload]Finding
}

// Set replaces the findings for a Secret. chain is its tls.crt.
func (f *Findings) Set(secret string, chain []byte, workloads map[pods.Workload]Finding) {
	var next ofSecret
	if len(workloads) > 0 {
		next = ofSecret{chain: names.Hash(chain), workloads: workloads}
	}
	if previous := f.swap(secret, next); previous.chain != next.chain || !maps.Equal(previous.workloads, next.workloads) {
		f.readers.Notify(observe.Query{Value: secret}, "")
	}
}

func (f *Findings) swap(secret string, next ofSecret) (previous ofSecret) {
	f.mu.Lock()
	defer f.mu.Unlock()
	previous = f.bySecret[secret]
	if next.workloads == nil {
		delete(f.bySecret, secret)
		return previous
	}
	if f.bySecret == nil {
		f.bySecret = map[string]ofSecret{}
	}
	f.bySecret[secret] = next
	return previous
}

// Of returns the finding for a workload, provided that it was made for this tls.crt. As with a cache, the sync that calls it runs
// again when the answer changes.
func (f *Findings) Of(ctx context.Context, secret string, chain []byte, workload pods.Workload) Finding {
	f.readers.Subscribe(ctx, observe.Query{Value: secret})
	f.mu.Lock()
	defer f.mu.Unlock()
	if found := f.bySecret[secret]; found.chain == names.Hash(chain) {
		return found.workloads[workload]
	}
	return Finding{}
}
