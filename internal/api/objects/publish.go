package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/daemon/workloop"
)

// publish writes the status and an Event for each condition that changed.
func (s *Store) publish(ctx context.Context, r *Report) error {
	obj := r.object
	if obj.Contested != nil {
		return nil
	}
	before := obj.Status()
	if !obj.CertManagers {
		s.warnOfOtherInstance(ctx, obj, before)
	}

	now := s.clock.Now()
	r.complete(before, s.schedule, now)
	changed := r.dateConditions(before, now)

	ready := strconv.FormatBool(meta.IsStatusConditionTrue(r.status.Conditions, Ready))
	stored, err := r.isStored(before, ready)
	if err != nil {
		return err
	}
	if stored {
		return nil
	}

	// The content leaves out the times, because they are new whenever another writer has erased the status.
	write := throttle.Write{Kind: obj.Ref().Kind, Name: obj.Name, For: obj.ID.String(), Content: []byte(obj.SpecHash)}
	for _, c := range r.status.Conditions {
		write.Content = fmt.Append(write.Content, c.Type, c.Status, c.Reason, c.Message)
	}
	if err := s.throttle.Do(ctx, write, func() error { return s.writeStatus(ctx, obj, r.status, ready) }); err != nil {
		return err
	}

	for _, c := range changed {
		r.announce(ctx, c)
	}
	return nil
}

// complete adds to the status what does not come from the sync, and drops what the object has no place for.
func (r *Report) complete(before Status, schedule *Schedule, now time.Time) {
	obj := r.object
	if obj.CertManagers && obj.ID.Kind == Issuer {
		r.Dates(time.Time{}, time.Time{})
	}
	if r.status.CRLExpiry.IsZero() && !meta.IsStatusConditionTrue(r.status.Conditions, Ready) {
		// The last CRL is still in use and is not being renewed, which is just when the alert on its expiry is needed.
		r.status.CRLExpiry = before.CRLExpiry
	}
	r.checkSchedule(schedule, now)

	if obj.CertManagers {
		// The status of cert-manager's resources has no place for these.
		r.status.NoLease = false
		r.status.CRLExpiry = time.Time{}
		r.status.Schedule = ""
		r.status.Certificate = nil
	}
}

// dateConditions sets the transition time of each condition, and returns the conditions that differ from before.
func (r *Report) dateConditions(before Status, now time.Time) (changed []metav1.Condition) {
	sameSpec := before.SpecHash == r.object.SpecHash
	for i := range r.status.Conditions {
		is := &r.status.Conditions[i]
		was := before.Condition(is.Type)

		is.LastTransitionTime = metav1.NewTime(now)
		if was != nil && was.Status == is.Status {
			is.LastTransitionTime = was.LastTransitionTime
			stillFailing := was.Reason == workloop.RequestFailed && is.Reason == workloop.RequestFailed
			if stillFailing && sameSpec {
				// The wording of a failed request can differ each time, and each write would cut the back-off short.
				is.Message = was.Message
			}
		}

		if was == nil || *was != *is {
			changed = append(changed, *is)
		}
	}
	return changed
}

// isStored reports whether the object already has this status, and this value of the ready label.
func (r *Report) isStored(before Status, ready string) (bool, error) {
	// That another instance wrote the status is no reason to write it again.
	compared := r.status
	compared.Instance = before.Instance
	text, err := json.Marshal(compared)
	if err != nil {
		return false, err
	}

	obj := r.object
	labelled := obj.CertManagers || obj.Labels[names.ReadyLabel] == ready
	return labelled && string(text) == obj.status, nil
}

// announce writes the Event for a condition that has changed.
func (r *Report) announce(ctx context.Context, c metav1.Condition) {
	ref := r.object.Ref()
	switch {
	case slices.Contains(RemarkTypes, c.Type):
		if c.Status == metav1.ConditionFalse {
			r.events.Warning(ctx, ref, c.Reason, c.Message)
		}
	case c.Type == Ready && c.Status == metav1.ConditionTrue:
		// If the sync has announced a write, that Event has said enough.
		if !r.acted {
			r.events.Normal(ctx, ref, c.Reason, c.Message)
		}
	case r.waiting && c.Type != Degraded:
		r.events.Normal(ctx, ref, c.Reason, c.Message)
	default:
		r.events.Warning(ctx, ref, c.Reason, c.Message)
	}
}

func (s *Store) writeStatus(ctx context.Context, obj *Object, status Status, ready string) error {
	if obj.CertManagers {
		return s.patchResource(ctx, obj, status)
	}

	text, err := json.Marshal(status)
	if err != nil {
		return err
	}
	change := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{names.ReadyLabel: ready},
		Annotations: map[string]string{names.StatusAnnotation: string(text)},
	}}
	cm, err := s.patch(ctx, obj, change)
	if err != nil {
		return err
	}

	// The spec is the same, so it need not be parsed again.
	written := *obj
	written.ResourceVersion = cm.ResourceVersion
	written.Labels = cm.Labels
	written.status = cm.Annotations[names.StatusAnnotation]
	s.cache.Wrote(&written)
	return CheckStored("ConfigMap", change, cm)
}
