package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/pods"
)

const (
	identitiesController = "identities"
	// slowStart is longer than a sidecar takes to get its first identity.
	slowStart = 30 * time.Second
)

// applyRemarks makes an entry not ready if its certificate is stored but does not reach those who need it.
func (e *Entry) applyRemarks(status objects.Status) {
	for _, conditionType := range objects.RemarkTypes {
		remark := status.Condition(conditionType)
		switch {
		case remark == nil || !e.Ready:
		case remark.Status == metav1.ConditionFalse:
			e.setNotReady(remark.Reason, remark.Message)
		case remark.Status == metav1.ConditionUnknown:
			e.Message += "; what is served is unknown: " + remark.Message
		default:
			e.Message += "; " + remark.Message
		}
	}
}

// podEntries describes each pod that has asked for an identity, and has none or will lose it.
func (s *Survey) podEntries(ctx context.Context) ([]Entry, error) {
	var asking []*corev1.Pod
	err := each(ctx, s.Client.CoreV1().Pods(s.Name).List, "", func(pod *corev1.Pod) {
		if asksForIdentity(pod) && !pods.Finished(pod) && pod.DeletionTimestamp == nil {
			asking = append(asking, pod)
		}
	})
	if apierrors.IsForbidden(err) {
		if s.leading.Has(identitiesController) {
			s.unchecked.Insert("you may not list pods, so whether they have their identities was not checked")
		}
		return nil, nil
	}

	var entries []Entry
	for _, pod := range asking {
		if entry := s.describePod(ctx, pod); !entry.Ready {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// explainPod describes the pod that an argument such as "pod/web-0" names. It returns false for any other argument.
func (s *Survey) explainPod(ctx context.Context, argument string) (_ Entry, isPod bool, _ error) {
	name, found := cutKind(argument, "pod", "pods", "po")
	if !found || name == "" {
		return Entry{}, false, nil
	}
	pod, err := s.Client.CoreV1().Pods(s.Name).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Entry{}, true, NotFound{fmt.Errorf("there is no Pod %s; check --namespace", name)}
	}
	if err != nil {
		return Entry{}, true, err
	}

	e, err := s.explainBelow(ctx, s.describePod(ctx, pod), s.listeners())
	return e, true, err
}

// listeners returns the Certificates on which an identities controller has reported.
func (s *Survey) listeners() []*objects.Object {
	return slices.DeleteFunc(s.all.Sorted(), func(obj *objects.Object) bool { return obj.Status().Condition(objects.SignsForPods) == nil })
}

func asksForIdentity(pod *corev1.Pod) bool {
	asked, _ := pods.ParseIdentity(pod.Annotations[names.IdentityAnnotation])
	return asked || pods.HasSidecar(pod)
}

func (s *Survey) describePod(ctx context.Context, pod *corev1.Pod) Entry {
	e := Entry{Kind: "Pod", Name: pod.Name}
	switch {
	case !asksForIdentity(pod):
		e.setNotReady("NoIdentity", "it does not ask for an identity; annotate its template with "+names.IdentityAnnotation+
			`: "true", and pass the manifest through certlet inject`)
	case !pods.HasSidecar(pod):
		e.setNotReady("NotInjected", "it asks for an identity, but has no sidecar; pass its manifest through certlet inject")
	case s.nobodySignsForPods():
		e.setNotReady("NoLeader", "no certlet leads that runs the identities controller, so the pod cannot get or renew its identity; "+
			"install certlet with --controllers='*,identities'")
	case s.waitsForIdentity(pod):
		e.setNotReady("NoIdentity", "its sidecar has no identity yet"+s.lastWarning(ctx, pod)+"; see why with: kubectl logs -n "+s.Name+" "+
			pod.Name+" -c "+sidecar.Container)
	default:
		e.setReady(objects.Ready, "it has the sidecar, and certlet signs for pods")
	}
	return e
}

func (s *Survey) nobodySignsForPods() bool {
	if s.leading == nil || s.leading.Has(identitiesController) {
		return false
	}
	// Without leader election, no Lease tells whether certlet runs.
	return !slices.ContainsFunc(s.listeners(), func(obj *objects.Object) bool { return obj.Status().NoLease })
}

// waitsForIdentity reports whether a pod's sidecar has long failed its startup probe, which passes once there is an identity.
func (s *Survey) waitsForIdentity(pod *corev1.Pod) bool {
	if pod.Status.StartTime == nil || s.now.Sub(pod.Status.StartTime.Time) < slowStart {
		return false
	}
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == sidecar.Container && (c.Started == nil || !*c.Started)
	})
}

// lastWarning quotes the kubelet's latest Warning about a pod, which has the output of the startup probe. It returns "" if there is none,
// or if the Events cannot be read, since the sidecar's log says the same.
func (s *Survey) lastWarning(ctx context.Context, pod *corev1.Pod) string {
	about := fields.OneTermEqualSelector("involvedObject.name", pod.Name).String()
	list, err := s.Client.CoreV1().Events(s.Name).List(ctx, metav1.ListOptions{FieldSelector: about})
	if err != nil {
		return ""
	}
	warnings := slices.DeleteFunc(list.Items, func(e corev1.Event) bool {
		return e.Type != corev1.EventTypeWarning || e.InvolvedObject.UID != pod.UID
	})
	if len(warnings) == 0 {
		return ""
	}
	last := slices.MaxFunc(warnings, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return " (" + strings.TrimSpace(last.Message) + ")"
}
