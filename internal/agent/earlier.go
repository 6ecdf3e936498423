package agent

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/certlet/certlet/internal/dates"
)

const (
	// maxEarlier is how many replaced identities the sidecar remembers, besides any that is still served.
	maxEarlier = 16
	// shortestGrace is the least time between two looks for an identity that no port has shown.
	shortestGrace = 2 * time.Second
	// urgentGrace is the time that a program gets to load a new identity if the last one has failed, or is about to.
	// It is enough for a program that looks at its files once a minute.
	urgentGrace = 90 * time.Second
)

// earlier is an identity that has been replaced, and that a program may still serve.
type earlier struct {
	Fingerprint string    `json:"fingerprint"`
	NotAfter    time.Time `json:"notAfter"`
	// StaleFrom is when every program should have stopped serving it.
	StaleFrom time.Time `json:"staleFrom"`
	// LookAt is when to look for it next. It is zero once no port has served it.
	LookAt time.Time `json:"lookAt,omitzero"`
	// Unanswered counts the looks in a row at which a port did not answer.
	Unanswered int `json:"unanswered,omitempty"`
}

// history is the identities that have been replaced, oldest first.
type history []earlier

func fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// with returns the history after current has replaced previous.
//
// A program gets a third of the time that the previous identity has left. That is long enough for one that looks at its files
// now and then, and leaves two thirds in which to replace the replicas one by one.
func (h history) with(previous, current *identity, now time.Time) history {
	grace := min(urgentGrace, current.expires().Sub(now)/6)
	// If it has expired or its root was withdrawn, peers refuse it already.
	if _, _, err := x509svid.Verify(previous.svid.Certificates, current.roots); err == nil {
		grace = max(grace, previous.expires().Sub(now)/3)
	}
	staleFrom := now.Add(grace).Round(0)

	if len(h) >= maxEarlier {
		oldestDone := max(slices.IndexFunc(h, func(e earlier) bool { return e.LookAt.IsZero() }), 0)
		h = slices.Delete(h, oldestDone, oldestDone+1)
	}
	return append(h, earlier{
		Fingerprint: fingerprint(previous.svid.Certificates[0]), NotAfter: previous.expires(), StaleFrom: staleFrom, LookAt: staleFrom,
	})
}

// nextLook returns the zero time if there is nothing to look for.
func (h history) nextLook() time.Time {
	var next time.Time
	for _, e := range h {
		next = dates.Earliest(next, e.LookAt)
	}
	return next
}

// loadHistory returns what an earlier run of the sidecar has saved. If that is damaged, the history begins anew.
func (d directory) loadHistory() history {
	var h history
	text, err := os.ReadFile(d.path(earlierFile))
	if err != nil || json.Unmarshal(text, &h) != nil {
		return nil
	}
	return h
}

func (d directory) saveHistory(h history) error {
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return os.WriteFile(d.path(earlierFile), text, public)
}
