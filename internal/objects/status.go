package objects

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/events"
	"github.com/certlet/certlet/internal/metrics"
	"github.com/certlet/certlet/pkg/controllers"
)

// Types of condition.
const (
	// Ready is always present.
	Ready = "Ready"
	// Issuing says why a new certificate or credential is due and not there yet.
	Issuing = "Issuing"
	// Degraded says what is short of ideal about an object that works.
	Degraded = "Degraded"
)

const maxMessage = 2048

// Status is the content of the status annotation.
type Status struct {
	Conditions []metav1.Condition `json:"conditions"`
	// SpecHash is that of the spec which this describes.
	SpecHash    string    `json:"specHash"`
	NotAfter    time.Time `json:"notAfter,omitzero"`
	RenewalTime time.Time `json:"renewalTime,omitzero"`
	// Instance is the --name of the certlet that wrote it.
	Instance string `json:"instance"`
}

// Condition returns the condition of this type, or nil.
func (s Status) Condition(conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(s.Conditions, conditionType)
}

// Trouble returns the condition that most needs the user's eye, or nil.
func (s Status) Trouble() *metav1.Condition {
	if ready := s.Condition(Ready); ready != nil && ready.Status != metav1.ConditionTrue {
		return ready
	}
	return cmp.Or(s.Condition(Issuing), s.Condition(Degraded))
}

// Report collects what one sync has to say about its object.
type Report struct {
	status Status
	object *Object
	events controllers.Recorder
	acted  bool
	// waiting means that what is reported is no fault.
	waiting bool
}

// Ready says that the object works. A sync that does not call it must return an error.
func (r *Report) Ready(reason, message string) { r.set(Ready, metav1.ConditionTrue, reason, message) }

// Degraded says what the user should know about an object that works.
func (r *Report) Degraded(reason, message string) {
	r.set(Degraded, metav1.ConditionTrue, reason, message)
}

// Dates records when the result expires and when it will be renewed.
func (r *Report) Dates(notAfter, renewal time.Time) {
	r.status.NotAfter, r.status.RenewalTime = notAfter.Truncate(time.Second).UTC(), renewal.Truncate(time.Second).UTC()
}

// Did announces a write. It stands in for the Event that says the object is Ready.
func (r *Report) Did(ctx context.Context, reason, message string) {
	r.acted = true
	r.events.Normal(ctx, r.object.Ref(), reason, message)
}

// Warn announces a write that the user should look at.
func (r *Report) Warn(ctx context.Context, reason, message string) {
	r.events.Warning(ctx, r.object.Ref(), reason, message)
}

// fail records err: as the reason for not being Ready or, if what the object
// has still works, as the reason that its renewal is held up.
func (r *Report) fail(err error) {
	r.waiting = errors.As(err, &Waiting{})
	problem := events.Explain(err)
	if r.status.Condition(Ready) == nil {
		r.set(Ready, metav1.ConditionFalse, problem.Reason, problem.Message)
		return
	}
	r.set(Issuing, metav1.ConditionTrue, problem.Reason, problem.Message)
}

func (r *Report) set(conditionType string, status metav1.ConditionStatus, reason, message string) {
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	// Text that JSON would change on the way would never compare equal.
	message = strings.ToValidUTF8(message, "")
	meta.SetStatusCondition(&r.status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
}

// Waiting is a Problem that is no fault: work is under way elsewhere.
type Waiting struct{ error }

func (w Waiting) Unwrap() error { return w.error }

// Waitingf returns a Waiting. It is reported only if it lasts, so that a
// hand-over between two controllers costs no write.
func Waitingf(reason, format string, args ...any) error {
	return Waiting{controllers.Problemf(reason, format, args...)}
}

// IsReady reports whether the status says so, of the present spec.
func (o *Object) IsReady() bool {
	status := o.Status()
	return status.SpecHash == o.SpecHash && meta.IsStatusConditionTrue(status.Conditions, Ready)
}

// track exports the status of a kind's objects as metrics.
func (s *Store) track(kind Kind) {
	ofKind := s.Index("kind", func(obj *Object) []string { return []string{string(obj.ID.Kind)} })
	metrics.Track(func() (all []metrics.Object) {
		for _, obj := range ofKind(context.Background(), string(kind)) {
			status := obj.Status()
			all = append(all, metrics.Object{Kind: string(kind), Name: obj.ID.Name, Ready: obj.IsReady(), Expiry: status.NotAfter, Renewal: status.RenewalTime})
		}
		return all
	})
}
