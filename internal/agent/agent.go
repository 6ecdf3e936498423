// Package agent is the sidecar that keeps a pod's certificate, and offers it as files and over the SPIFFE Workload API.
// It tells the program of each renewal (reload.go, process.go), and reports a program that goes on serving an earlier identity (stale.go).
// It runs in every pod, so it imports nothing of Kubernetes; and certlet itself does not import it, to stay free of gRPC.
package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"golang.org/x/sync/errgroup"

	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/retry"
)

// pollInterval is how often the agent looks at the clock, and at the roots in CAFile.
const pollInterval = 2 * time.Second

// Config is the agent's flags.
type Config struct {
	Server *url.URL
	// TokenFile and CAFile are read for each request, since the kubelet rewrites them.
	TokenFile, CAFile string
	Dir, Socket       string
	// FederatesWith are other trust domains that have the same roots.
	FederatesWith []spiffeid.TrustDomain
	Formats       sidecar.Formats
	Reload        sidecar.Reload
	// Processes is the pod's /proc.
	Processes fs.FS
	Dial      network.DialFunc
	Log       *slog.Logger
}

type agent struct {
	Config
	files  directory
	latest *latest
	// unseen says once that no port shows a certificate.
	unseen sync.Once
}

// Run keeps the certificate until ctx ends.
func Run(ctx context.Context, config Config) error {
	a := &agent{Config: config, files: directory(config.Dir), latest: newLatest()}
	if err := makeDir(a.Dir); err != nil {
		return err
	}

	// The socket is opened before the files are written, because the startup probe takes the files to mean that all is ready.
	listener, err := listen(a.Socket)
	if err != nil {
		return fmt.Errorf("serving the Workload API: %w", err)
	}
	a.serveStored()

	server := newWorkloadServer(a.latest, a.FederatesWith)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	// These two begin to follow before the first renewal, so that they see it replace the stored identity.
	if a.Reload.Acts() {
		renewals := a.latest.follow()
		group.Go(func() error { return a.keepReloaded(running, renewals) })
	}
	if !a.Reload.None {
		renewals := a.latest.follow()
		group.Go(func() error { return a.watchPorts(running, renewals) })
	}
	a.keepRenewed(running)

	server.Stop()
	err = group.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("serving the Workload API: %w", err)
}

// serveStored serves what an earlier run has left. That certificate is still renewed at once, since the pod may have a new address.
func (a *agent) serveStored() {
	stored, err := a.files.load()
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil {
		a.Log.Warn("Ignoring the stored certificate", "err", err)
		return
	}
	a.latest.set(stored)
	a.Log.Info("Serving the stored certificate", "id", stored.svid.ID.String(), "expires", stored.expires())
}

func (a *agent) keepRenewed(ctx context.Context) {
	failures := 0
	for ctx.Err() == nil {
		// If the roots cannot be read, the request fails too, and says why.
		roots, _ := os.ReadFile(a.CAFile)
		renewed, err := a.renew(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			failures++
			delay := backoff(failures, a.timeLeft(), err)
			a.report(err, delay)
			retry.Sleep(ctx, delay)
			continue
		}

		failures = 0
		next := renewalTime(renewed.svid.Certificates[0], time.Now())
		a.Log.Info("Got a certificate", "id", renewed.svid.ID.String(), "expires", renewed.expires(), "renewal", next)
		a.await(ctx, next, roots)
	}
}

func (a *agent) renew(ctx context.Context) (*identity, error) {
	if left := a.timeLeft(); left > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout(left))
		defer cancel()
	}

	renewed, err := a.request(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking %s: %w", a.Server, err)
	}
	// A pod's users cannot change, and during an upgrade or a rollback a replica may answer that does not report them.
	if previous, _ := a.latest.get(); previous != nil && previous.oneUser {
		renewed.oneUser = true
	}
	if err := a.files.save(renewed, a.Formats); err != nil {
		return nil, fmt.Errorf("saving the certificate: %w", err)
	}
	a.latest.set(renewed)
	return renewed, nil
}

// await returns when a renewal is due: at the given time, or once the roots have changed, since a root may have been withdrawn.
func (a *agent) await(ctx context.Context, due time.Time, roots []byte) {
	for ctx.Err() == nil && time.Now().Before(due) {
		retry.Sleep(ctx, min(pollInterval, time.Until(due)))
		if current, err := os.ReadFile(a.CAFile); err == nil && !bytes.Equal(current, roots) {
			a.Log.Info("Renewing early, since the roots have changed")
			return
		}
	}
}

// timeLeft returns how long the certificate stays valid. That is zero or less if there is no valid certificate.
func (a *agent) timeLeft() time.Duration {
	if current, _ := a.latest.get(); current != nil {
		return time.Until(current.expires())
	}
	return 0
}

// report logs a failure, and saves it for the startup probe.
func (a *agent) report(err error, delay time.Duration) {
	saveErr := a.files.saveFailure(err)
	log := a.Log.With("err", errors.Join(err, saveErr), "retryIn", delay.Round(time.Millisecond))

	current, _ := a.latest.get()
	switch {
	case current == nil:
		log.Warn("Got no certificate yet")
	case a.timeLeft() > 0:
		log.Warn("Could not renew; the last certificate is still valid", "expires", current.expires())
	default:
		log.Error("Could not renew, and the last certificate has expired", "expired", current.expires())
	}
}
