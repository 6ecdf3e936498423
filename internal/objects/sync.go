package objects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/events"
	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// patience is how long a Waiting goes unreported.
const patience = 3 * time.Second

// Handler is a controller's part in syncing the objects of one kind.
type Handler struct {
	Kind Kind
	// Sync is given objects whose spec is valid.
	Sync func(context.Context, *Object, *Report) error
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
		Name:    strings.ToLower(string(h.Kind)) + "s",
		Sources: append(more, ofKind),
		Sync:    func(ctx context.Context, name string) error { return s.sync(ctx, h, ID{h.Kind, name}) },
	}
}

func (s *Store) sync(ctx context.Context, h Handler, id ID) error {
	found := s.spellings(ctx, id)
	if len(found) == 0 {
		s.stillPatient(ctx, id, nil)
		if h.Gone == nil {
			return nil
		}
		return h.Gone(ctx, id.Name)
	}
	for _, overridden := range found[1:] {
		report := s.newReport(overridden)
		report.fail(controllers.Problemf("DuplicateName", "the ConfigMap %s is also %s, and takes precedence; delete or rename one of the two", found[0].Name, id))
		if err := s.publish(ctx, report); err != nil {
			return err
		}
	}
	last := found[len(found)-1]
	if found[0].Contested != nil {
		return s.events.Outcome(ctx, last.Ref(), last.Contested)
	}

	report, err := s.newReport(found[0]), found[0].Invalid
	if found[0].DerivedFrom != "" {
		// It would fight cert-manager for the Secret of the same Ingress.
		err = cmp.Or(err, last.Contested)
	}
	if err == nil {
		err = h.Sync(ctx, found[0], report)
	}
	if s.stillPatient(ctx, id, err) || controllers.Stale(err) || ctx.Err() != nil {
		return err
	}
	if err != nil {
		report.fail(err)
	}
	if failed := s.publish(ctx, report); failed != nil {
		return failed
	}
	return err
}

func (s *Store) newReport(obj *Object) *Report {
	return &Report{object: obj, events: s.events, status: Status{SpecHash: obj.SpecHash, Instance: s.instance}}
}

// stillPatient reports whether err is a Waiting that began only just now.
func (s *Store) stillPatient(ctx context.Context, id ID, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.As(err, &Waiting{}) {
		delete(s.waitingSince, id)
		return false
	}
	if s.waitingSince[id].IsZero() {
		s.waitingSince[id] = s.clock.Now()
	}
	deadline := s.waitingSince[id].Add(patience)
	if !s.clock.Now().Before(deadline) {
		return false
	}
	controllers.WakeAt(ctx, deadline)
	return true
}

// publish writes the status and an Event for each condition that changed.
func (s *Store) publish(ctx context.Context, r *Report) error {
	obj, before := r.object, r.object.Status()
	if obj.Contested != nil {
		return nil
	} else if !obj.CertManagers {
		s.noticeRival(ctx, obj, before)
	} else if obj.ID.Kind == Issuer {
		r.Dates(time.Time{}, time.Time{})
	}
	var changed []metav1.Condition
	for i := range r.status.Conditions {
		now := &r.status.Conditions[i]
		now.LastTransitionTime = metav1.NewTime(s.clock.Now())
		was := before.Condition(now.Type)
		if was != nil && was.Status == now.Status {
			now.LastTransitionTime = was.LastTransitionTime
			if was.Reason == events.RequestFailed && now.Reason == events.RequestFailed && before.SpecHash == obj.SpecHash {
				// The wording can differ each time, and each write would cut the back-off short.
				now.Message = was.Message
			}
		}
		if was == nil || *was != *now {
			changed = append(changed, *now)
		}
	}

	ready := strconv.FormatBool(r.status.Condition(Ready).Status == metav1.ConditionTrue)
	// Who wrote a status is no reason to write it again.
	r.status.Instance = before.Instance
	if same, err := json.Marshal(r.status); err != nil || string(same) == obj.status && (obj.CertManagers || obj.Labels[names.ReadyLabel] == ready) {
		return err
	}
	r.status.Instance = s.instance
	if err := s.writeStatus(ctx, obj, r.status, ready); err != nil {
		return err
	}

	for _, c := range changed {
		switch {
		case r.waiting && c.Type != Degraded && (c.Type == Issuing || c.Status != metav1.ConditionTrue):
			s.events.Normal(ctx, obj.Ref(), c.Reason, c.Message)
		case c.Type != Ready || c.Status != metav1.ConditionTrue:
			s.events.Warning(ctx, obj.Ref(), c.Reason, c.Message)
		case !r.acted:
			s.events.Normal(ctx, obj.Ref(), c.Reason, c.Message)
		}
	}
	return nil
}

func (s *Store) writeStatus(ctx context.Context, obj *Object, status Status, ready string) error {
	if obj.CertManagers {
		return s.patchResource(ctx, obj, status)
	}
	text, err := json.Marshal(status)
	if err != nil {
		return err
	}
	cm, err := s.patch(ctx, obj, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{names.ReadyLabel: ready},
		Annotations: map[string]string{names.StatusAnnotation: string(text)},
	}})
	if err == nil {
		// The spec is the same, so it need not be parsed again.
		written := *obj
		written.ResourceVersion, written.Labels, written.status = cm.ResourceVersion, cm.Labels, string(text)
		s.cache.Wrote(&written)
	}
	return err
}

// noticeRival warns, once, of an instance that has written a status since this one began to.
func (s *Store) noticeRival(ctx context.Context, obj *Object, status Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstSync.IsZero() {
		s.firstSync = s.clock.Now().Truncate(time.Second)
	}
	ready := status.Condition(Ready)
	if ready == nil || status.Instance == s.instance || s.rivals[status.Instance] || !ready.LastTransitionTime.After(s.firstSync) {
		return
	}
	s.rivals[status.Instance] = true
	s.events.Warning(ctx, obj.Ref(), "RivalInstance", fmt.Sprintf(
		"the certlet with --name=%q also serves %ss in this namespace, as this one (%q) does; give each controller to one instance only", status.Instance, obj.ID.Kind, s.instance))
}
