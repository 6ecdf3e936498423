package probes

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/handshake"
	"github.com/certlet/certlet/internal/pki"
)

const (
	// repeatAfter is how soon an endpoint is probed again if it did not serve the present certificate, and nothing has changed.
	// An endpoint that served it is not probed again.
	repeatAfter = time.Hour
	// batch is how many handshakes a sync makes, all at once. So endpoints that do not answer hold up a sync for only one time-out.
	batch = 16
	// longestBackdate is more than CAs date a certificate back, so a certificate that is older than this is not new.
	longestBackdate = 2 * time.Hour
	// maxEarlier is how many of a Secret's earlier certificates are remembered.
	maxEarlier = 16
)

// survey is what is known of the pods that use one Secret. It is only in memory: a new leader probes each endpoint once.
type survey struct {
	certificate objects.ID
	present     *x509.Certificate
	// loadedBy is when every pod has had time to load the present certificate.
	loadedBy time.Time
	// earlier are the fingerprints of what the Secret has held before.
	earlier   []string
	sightings map[endpoint]sighting
}

// sighting is what one handshake has shown.
type sighting struct {
	at time.Time
	// leaf is nil if err is set.
	leaf *x509.Certificate
	err  error
	// spokeTLS means that this handshake or an earlier one has shown a certificate, so a failure does not mean a port for plain text.
	spokeTLS bool
}

// target is a pod that uses the Secret.
type target struct {
	*pod
	endpoints []endpoint
	// others are the certificates in its other Secrets.
	others []*x509.Certificate
}

// follow notes what the Secret holds now.
func (s *survey) follow(leaf *x509.Certificate, now time.Time, delay time.Duration) {
	if leaf.Equal(s.present) {
		return
	}
	if s.present != nil || now.Sub(leaf.NotBefore) < longestBackdate {
		s.loadedBy = now.Add(delay)
	}
	if s.present != nil {
		s.earlier = append(s.earlier[max(len(s.earlier)-maxEarlier+1, 0):], pki.Fingerprint(s.present))
	}
	s.present = leaf
}

// dueAt returns when an endpoint is to be probed, or the zero time for never. settled means that its pod needs no further look.
func (s *survey) dueAt(e endpoint, settled bool, now time.Time) time.Time {
	last, probed := s.sightings[e]
	switch {
	case !probed:
		return now
	case s.present.Equal(last.leaf) || settled:
		return time.Time{}
	case last.at.Before(s.loadedBy):
		return s.loadedBy
	}
	return last.at.Add(repeatAfter)
}

// schedule returns when each endpoint of the ready pods is to be probed.
func (s *survey) schedule(targets []target, now time.Time) map[endpoint]time.Time {
	due := map[endpoint]time.Time{}
	for _, t := range targets {
		if !t.ready || !t.address.IsValid() {
			continue
		}
		settled := s.judge(t).state == current
		for _, e := range t.endpoints {
			if at := s.dueAt(e, settled, now); !at.IsZero() {
				due[e] = at
			}
		}
	}
	return due
}

func (s *survey) nextHandshake(targets []target, now time.Time) time.Time {
	var next time.Time
	for _, at := range s.schedule(targets, now) {
		next = dates.Earliest(next, at)
	}
	return next
}

// shakeHands probes one batch of the endpoints that are due, and forgets those that no longer exist.
func (s *survey) shakeHands(ctx context.Context, env builtin.Env, targets []target) {
	existing := sets.New[endpoint]()
	for _, t := range targets {
		existing.Insert(t.endpoints...)
	}
	maps.DeleteFunc(s.sightings, func(e endpoint, _ sighting) bool { return !existing.Has(e) })

	now := env.Clock.Now()
	var due []endpoint
	for e, at := range s.schedule(targets, now) {
		if !now.Before(at) && len(due) < batch {
			due = append(due, e)
		}
	}

	seen := make([]sighting, len(due))
	var group sync.WaitGroup
	for i, e := range due {
		group.Go(func() {
			chain, err := handshake.Served(ctx, env.Network.Dial, handshake.Target{Address: e.address.String(), ServerName: serverName(s.present)})
			seen[i] = sighting{at: now, err: err}
			if err == nil {
				seen[i].leaf = s.intern(chain[0])
			}
		})
	}
	group.Wait()

	if ctx.Err() != nil {
		// These handshakes were cut short, which says nothing of the pods.
		return
	}
	for i, e := range due {
		seen[i].spokeTLS = seen[i].leaf != nil || s.sightings[e].spokeTLS
		s.sightings[e] = seen[i]
	}
}

// intern lets all endpoints that serve the present certificate share one copy of it.
func (s *survey) intern(leaf *x509.Certificate) *x509.Certificate {
	if leaf.Equal(s.present) {
		return s.present
	}
	return leaf
}

// serverName returns a name for which a server with several certificates would pick this one, or "".
func serverName(cert *x509.Certificate) string {
	if i := slices.IndexFunc(cert.DNSNames, func(name string) bool { return !strings.HasPrefix(name, "*") }); i >= 0 {
		return cert.DNSNames[i]
	}
	if len(cert.DNSNames) == 0 {
		return ""
	}
	return "certlet-probe" + strings.TrimPrefix(cert.DNSNames[0], "*")
}
