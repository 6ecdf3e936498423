package challenges

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// workTimeout is well within the two minutes of a sync.
const workTimeout = 100 * time.Second

// run is one sync of one challenge.
type run struct {
	*controller
	*acme.Challenge
	record *corev1.Secret
	// config identifies what is being tried. It changes with the credentials, and when the clean-up begins. A change ends
	// the back-off.
	config string
}

func (c *controller) sync(ctx context.Context, name string) error {
	workloop.BePatient(ctx, workloop.ForCA)
	r := &run{controller: c, record: c.secrets.Own().Get(ctx, name), config: "present"}
	if r.record == nil {
		return nil
	}
	workloop.SetSubject(ctx, controllers.Ref("v1", "Secret", r.record))
	r.Challenge = acme.ReadChallenge(r.record)

	wanted := len(c.ordersFor(ctx, name)) > 0
	next := nextAction(r.Challenge, wanted, func() []*acme.Challenge { return c.obsolete(ctx, r.Domain()) })
	switch next {
	case doNothing:
		return nil
	case doDelete:
		return c.secrets.Delete(ctx, r.record)
	case doCleanUp:
		r.config = cleaningUp
	}

	// Building the solver completes r.config, so it comes before the back-off. Its error counts as a failed try.
	solver, err := r.solver(ctx)
	if r.Backoff.Holds(ctx, c.env.Clock.Now(), r.config) {
		return nil
	}

	// However slow the provider or the self-check, there is time left to store the outcome.
	work, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if next == doCleanUp {
		if err == nil {
			err = solver.cleanUp(work)
		}
		return r.finishCleanUp(ctx, err)
	}
	if err == nil {
		err = r.solve(work, solver)
	}
	return r.finishPresenting(ctx, err)
}

// finishPresenting stores the challenge's progress, and a back-off if presenting ended in err.
func (r *run) finishPresenting(ctx context.Context, err error) error {
	if controllers.Stale(err) || ctx.Err() != nil {
		return err
	}
	if err != nil {
		r.Backoff = acme.BackoffAfter(r.Backoff, err, "PresentFailed", r.env.Clock.Now(), r.config)
		klog.FromContext(ctx).Info("Could not present a challenge", "name", r.Name, "cause", r.Backoff.Err())
	}
	return r.save(ctx)
}

// obsolete returns the challenges of a domain that no order lists.
func (c *controller) obsolete(ctx context.Context, domain string) (challenges []*acme.Challenge) {
	for _, record := range c.inDomain(ctx, domain) {
		if len(c.ordersFor(ctx, record.Name)) == 0 {
			challenges = append(challenges, acme.ReadChallenge(record))
		}
	}
	return challenges
}

func (r *run) solver(ctx context.Context) (solver, error) {
	if r.Solver.DNS01 != nil {
		return r.dnsSolver(ctx)
	}
	return r.httpSolver()
}

// begin stores that the challenge is about to be presented, and where. After a crash, the next leader then knows that
// there may be something to remove.
func (r *run) begin(ctx context.Context, now time.Time) (err error) {
	if config := r.Solver.DNS01; config != nil {
		if r.FQDN, r.Zone, err = r.resolver.Locate(ctx, r.Domain(), config.FollowsCNAME()); err != nil {
			return err
		}
	}
	r.Begun = now.UTC()
	return r.save(ctx)
}

func (r *run) solve(ctx context.Context, solver solver) error {
	now := r.env.Clock.Now()
	if r.Begun.IsZero() {
		if err := r.begin(ctx, now); err != nil {
			return err
		}
	}

	if needsPresenting(r.Challenge, now) {
		if err := solver.present(ctx); err != nil {
			return err
		}
		if r.Presented.IsZero() {
			r.env.Events.Normal(ctx, controllers.Ref("v1", "Secret", r.record), "Presented", "presented the challenge for "+r.Name)
		}
		r.Presented = r.env.Clock.Now().UTC()
		r.Unseen = ""
	}
	r.Backoff = storage.Backoff{}

	if wait := r.Solver.WaitInsteadOfSelfCheck; wait != nil {
		wake := readyAt(r.Challenge, r.Presented.Add(time.Duration(*wait)), r.env.Clock.Now())
		controllers.WakeAt(ctx, wake)
		return nil
	}
	unseen := solver.check(ctx)
	wake := recordSelfCheck(r.Challenge, unseen, solver.propagationDelay(), r.env.Clock.Now())
	controllers.WakeAt(ctx, wake)
	return nil
}

// finishCleanUp deletes the record, unless the clean-up ended in err and is worth another try.
func (r *run) finishCleanUp(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	if err == nil {
		return r.secrets.Delete(ctx, r.record)
	}

	// The error is passed as plain text, so that even a Problem gets a timer, and is finally given up.
	r.Backoff = acme.BackoffAfter(r.Backoff, errors.New(err.Error()), "CleanUpFailed", r.env.Clock.Now(), r.config)
	about := controllers.Ref("v1", "Secret", r.record)
	if !retriesCleanUp(r.Challenge) {
		r.env.Events.Warning(ctx, about, "CleanUpAbandoned",
			fmt.Sprintf("gave up removing the challenge for %s: %v; if its TXT record or route exists, remove it by hand", r.Name, err))
		return r.secrets.Delete(ctx, r.record)
	}

	if r.Backoff.Failures == 1 {
		r.env.Events.Warning(ctx, about, "CleanUpFailed",
			fmt.Sprintf("could not remove the challenge for %s: %v; certlet will try again", r.Name, err))
	}
	return r.save(ctx)
}

func (r *run) save(ctx context.Context) (err error) {
	r.record, err = acme.Save(ctx, r.secrets, r.record, r.Challenge)
	return err
}
