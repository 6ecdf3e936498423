package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/handshake"
	"github.com/certlet/certlet/internal/retry"
)

const (
	// reportTries is how often a report is sent before the next round. A standby refuses it, and each try may reach another replica.
	reportTries = 5
	// maxUnanswered is how often the sidecar looks again because a port did not answer. The port may be busy, or may never speak TLS.
	maxUnanswered = 3
)

// watchPorts shakes hands with the pod's own ports near the end of each identity that was replaced, and reports to certlet
// if one still serves it. It returns nil when ctx ends.
func (a *agent) watchPorts(ctx context.Context, renewals *follower) error {
	replaced := a.files.loadHistory()
	for {
		var due <-chan time.Time
		// After a restart, the endpoints are unknown until the next renewal.
		if next := replaced.nextLook(); !next.IsZero() && renewals.current != nil && len(renewals.current.endpoints) > 0 {
			due = time.After(time.Until(next))
		}

		select {
		case <-ctx.Done():
			return nil
		case <-renewals.replaced:
			if previous := renewals.advance(); previous != nil {
				replaced = replaced.with(previous, renewals.current, time.Now())
			}
		case <-due:
			a.look(ctx, replaced, renewals.current)
		}

		if err := a.files.saveHistory(replaced); err != nil {
			a.Log.Warn("Could not save the list of earlier identities", "err", err)
		}
	}
}

// sighting is what one port has shown.
type sighting struct {
	endpoint netip.AddrPort
	// leaf is nil if err is set.
	leaf *x509.Certificate
	err  error
}

// look shakes hands with every port, reports the oldest identity that is stale, and notes in the history when to look again.
func (a *agent) look(ctx context.Context, replaced history, current *identity) {
	sightings := a.shakeHands(ctx, current)
	unanswered := slices.ContainsFunc(sightings, func(s sighting) bool { return handshake.MayPass(s.err) })
	now := time.Now().Round(0)

	var stale *sighting
	for i := range replaced {
		e := &replaced[i]
		served := slices.IndexFunc(sightings, func(s sighting) bool { return s.leaf != nil && fingerprint(s.leaf) == e.Fingerprint })
		switch {
		case now.Before(e.StaleFrom):
			// The program still has time to load its successor.
		case served >= 0:
			e.Unanswered = 0
			e.LookAt = now.Add(reportInterval(e.NotAfter.Sub(now)))
			// If the CA ends with the earlier identity, then so does the present one, and a new pod would gain nothing.
			if stale == nil && !current.expires().Equal(e.NotAfter) {
				stale = &sightings[served]
			}
		case e.LookAt.IsZero() || now.Before(e.LookAt):
			// This look was for another identity.
		case unanswered && e.Unanswered < maxUnanswered:
			e.Unanswered++
			e.LookAt = now.Add(max(e.NotAfter.Sub(now)/4, shortestGrace))
		default:
			e.LookAt = time.Time{}
		}
	}
	if stale != nil {
		a.reportStale(ctx, *stale)
	}
	sawTLS := slices.ContainsFunc(sightings, func(s sighting) bool { return s.leaf != nil })
	if !sawTLS && !a.Reload.Acts() {
		a.unseen.Do(func() {
			a.Log.Warn("No port of this pod completes a TLS handshake, so certlet cannot tell whether the program loads each renewal. "+
				"If it is a TLS server, set certlet.io/reload", "port", sightings[0].endpoint.Port(), "err", sightings[0].err)
		})
	}
}

// reportInterval is shorter as an identity nears its end, so that a replica need not wait long for its turn to be replaced.
func reportInterval(left time.Duration) time.Duration {
	return min(max(left.Abs()/10, time.Second), signing.StaleReportInterval)
}

func (a *agent) shakeHands(ctx context.Context, current *identity) []sighting {
	own := &tls.Certificate{PrivateKey: current.svid.PrivateKey}
	for _, cert := range current.svid.Certificates {
		own.Certificate = append(own.Certificate, cert.Raw)
	}
	var serverName string
	if names := current.svid.Certificates[0].DNSNames; len(names) > 0 {
		serverName = names[0]
	}

	sightings := make([]sighting, len(current.endpoints))
	var group sync.WaitGroup
	for i, endpoint := range current.endpoints {
		group.Go(func() {
			chain, err := handshake.Served(ctx, a.Dial, handshake.Target{Address: endpoint.String(), ServerName: serverName, ClientCertificate: own})
			sightings[i] = sighting{endpoint: endpoint, err: err}
			if err == nil {
				sightings[i].leaf = chain[0]
			}
		})
	}
	group.Wait()
	return sightings
}

func (a *agent) reportStale(ctx context.Context, stale sighting) {
	report := signing.StaleReport{
		Port: stale.endpoint.Port(), NotBefore: stale.leaf.NotBefore, NotAfter: stale.leaf.NotAfter, Reloads: a.Reload.Acts(),
	}
	log := a.Log.With("port", report.Port, "expires", report.NotAfter)

	answer, err := a.send(ctx, report)
	if err != nil {
		log.Warn("The program still serves an earlier identity, and certlet could not be told", "err", err)
		return
	}
	log.Warn("The program still serves an earlier identity", "certlet", answer.Message)
}

func (a *agent) send(ctx context.Context, report signing.StaleReport) (signing.StaleAnswer, error) {
	caller, err := a.caller()
	if err != nil {
		return signing.StaleAnswer{}, err
	}

	delays := retry.Backoff{First: 50 * time.Millisecond, Longest: time.Second}
	var answer signing.StaleAnswer
	err = delays.Do(ctx, reportTries, isFromStandby, func() (err error) {
		answer, err = signing.Call[signing.StaleAnswer](ctx, caller, signing.StalePath, report)
		return err
	})
	return answer, err
}

// isFromStandby reports whether a replica refused a report because it does not lead. The next try may reach the leader.
func isFromStandby(err error) bool {
	refusal, refused := errors.AsType[*signing.Refusal](err)
	return refused && refusal.Reason == signing.NotLeader
}
