package objects

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// publishTimeout is the extra time that a sync which has timed out gets, so that it can say so in the status.
const publishTimeout = 10 * time.Second

// Handler is a controller's part in syncing the objects of one kind.
type Handler struct {
	Kind Kind
	// Sync is given objects whose spec is valid.
	Sync func(context.Context, *Object, *Report) error
	// Invalid, if set, is given the other objects, for what must go on whatever their spec says.
	Invalid func(context.Context, *Object, *Report) error
	// Gone, if set, is given the names of objects that do not exist.
	Gone func(ctx context.Context, name string) error
}

// Loop returns a loop over the names of the handler's objects, and any that
// more yields. It writes an object's status once a sync, if it changed.
func (s *Store) Loop(h Handler, more ...informers.Source) controllers.Loop {
	s.track(h.Kind)
	ofKind := s.Keys(func(obj *Object) []string {
		if obj.ID.Kind != h.Kind {
			return nil
		}
		return []string{obj.ID.Name}
	})
	return controllers.Loop{
		Name:    h.Kind.plural(),
		Sources: append(more, ofKind, s.remarks.changes(h.Kind)),
		Sync:    func(ctx context.Context, name string) error { return s.sync(ctx, h, ID{h.Kind, name}) },
	}
}

func (s *Store) sync(ctx context.Context, h Handler, id ID) error {
	found := s.candidates(ctx, id)
	if s.awaitsReplacement(ctx, id, found) {
		return nil
	}
	if len(found) == 0 {
		s.stopWaiting(id)
		if h.Gone == nil {
			return nil
		}
		return h.Gone(ctx, id.Name)
	}

	obj := found[0]
	workloop.SetSubject(ctx, obj.Ref())
	for _, overridden := range found[1:] {
		report := s.newReport(overridden)
		report.fail(duplicate(overridden, obj))
		if err := s.publish(ctx, report); err != nil {
			return err
		}
	}
	// If cert-manager's resource is among the candidates, it is the last.
	last := found[len(found)-1]
	if obj.Contested != nil {
		return s.events.Outcome(ctx, last.Ref(), last.Contested)
	}

	report := s.newReport(obj)
	err := h.run(ctx, report, last.Contested)
	if unreported := s.justBeganWaiting(ctx, id, err); unreported {
		return err
	}
	if workloop.Transient(ctx, err) {
		return err
	}
	if err != nil {
		report.fail(newsIn(err, obj))
	}
	s.remarks.addTo(report)

	if failed := s.publishOutcome(ctx, report); failed != nil {
		return failed
	}
	workloop.Reported(ctx)
	return err
}

// run calls Sync for the report's object, unless the object must not be acted on.
// contested is set if cert-manager serves a resource of the same kind and name.
func (h Handler) run(ctx context.Context, report *Report, contested error) error {
	obj := report.object
	if obj.Invalid != nil && h.Invalid != nil {
		if err := h.Invalid(ctx, obj, report); workloop.Transient(ctx, err) {
			return err
		}
	}
	if obj.Invalid != nil {
		return obj.Invalid
	}
	if obj.DerivedFrom != "" && contested != nil {
		// certlet would fight cert-manager for the Secret of the same Ingress.
		return contested
	}

	if err := h.Sync(ctx, obj, report); err != nil {
		return err
	}
	if report.status.Condition(Ready) == nil {
		return errors.New("what was made no longer fits, since a policy or an Issuer changed meanwhile")
	}
	return nil
}

// publishOutcome is publish for the end of a sync, which may have run out of time.
func (s *Store) publishOutcome(ctx context.Context, report *Report) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
		defer cancel()
	}

	err := s.publish(ctx, report)
	if err == nil {
		return nil
	}
	if trouble := report.status.Problem(); trouble != nil {
		return fmt.Errorf("writing the status, which says %q: %w", trouble.Message, err)
	}
	return fmt.Errorf("writing the status: %w", err)
}

func (s *Store) newReport(obj *Object) *Report {
	return &Report{object: obj, events: s.events, status: Status{SpecHash: obj.SpecHash, Instance: s.instance, NoLease: s.noLease}}
}
