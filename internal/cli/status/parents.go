package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/controllers/derived"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/workloop"
)

type parentKind struct {
	kind, short string
	resource    schema.GroupVersionResource
}

var parentKinds = []parentKind{
	{"Service", "svc", schema.GroupVersionResource{Version: "v1", Resource: "services"}},
	{"Ingress", "ing", schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}},
	{"Gateway", "gtw", schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"}},
	{"Route", "route", schema.GroupVersionResource{Group: "route.openshift.io", Version: "v1", Resource: "routes"}},
}

// IsParentKind reports whether certlet makes Certificates for resources of this kind.
func IsParentKind(kind string) bool {
	return slices.ContainsFunc(parentKinds, func(k parentKind) bool { return k.kind == kind })
}

// parent is a Service, Ingress, Gateway or Route, and the Certificates that stand for it.
type parent struct {
	parentKind
	namespace, name string
	// asks means that its annotations ask for certificates, or are meant to.
	asks     bool
	invalid  error
	children []*objects.Object
	// failure is the Event, if any, that says why its Certificates are not as it asks.
	failure *corev1.Event
}

// parents leaves out the kinds that the cluster lacks, or the user may not list.
func (s *Survey) parents(ctx context.Context) (all []parent, err error) {
	children := map[string][]*objects.Object{}
	for _, obj := range s.all.Sorted() {
		children[obj.DerivedFrom] = append(children[obj.DerivedFrom], obj)
	}
	for _, kind := range parentKinds {
		list, err := s.metadata.Resource(kind.resource).Namespace(s.Name).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		failures := sync.OnceValues(func() (map[string]*corev1.Event, error) { return s.failures(ctx, kind.kind) })
		for _, item := range list.Items {
			if kind.kind == "Route" && derived.MadeForIngress(&item) {
				continue
			}
			p := parent{parentKind: kind, namespace: s.Name, name: item.Name, children: children[kind.kind+"/"+item.Name]}
			p.asks, p.invalid = derived.Check(kind.kind, item.Annotations)
			if p.asks = p.asks || p.invalid != nil || len(p.children) > 0; p.asks {
				byVersion, err := failures()
				if err != nil {
					return nil, err
				}
				p.failure = byVersion[item.ResourceVersion]
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// failures returns the Warnings that still stand of Certificates that could not be written, by the parent's resource version.
func (s *Survey) failures(ctx context.Context, kind string) (map[string]*corev1.Event, error) {
	list, err := s.Client.CoreV1().Events(s.Name).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind})
	if err != nil {
		_, err = s.unreadable("Event", err)
		return nil, err
	}
	failures := map[string]*corev1.Event{}
	// They come by name, which ends in the time.
	for i, event := range list.Items {
		switch event.Reason {
		case workloop.RequestFailed, workloop.WriteConflict, workloop.WriteAltered, "SecretInUse", "RouteNotWritten":
			failures[event.InvolvedObject.ResourceVersion] = &list.Items[i]
		case derived.Written, daemon.Recovered:
			delete(failures, event.InvolvedObject.ResourceVersion)
		}
	}
	return failures, nil
}

// parentKindOf splits what a user typed. The kind is nil unless that names one.
func parentKindOf(text string) (_ *parentKind, name string) {
	text = strings.ToLower(strings.TrimSpace(text))
	for i, k := range parentKinds {
		for _, spelling := range []string{strings.ToLower(k.kind), k.short, k.resource.Resource} {
			if name, ok := strings.CutPrefix(text, spelling+"/"); ok {
				return &parentKinds[i], name
			}
		}
	}
	return nil, text
}

// isCalled takes a bare name only for a parent that asks for certificates.
func (p parent) isCalled(text string) bool {
	kind, name := parentKindOf(text)
	return name == p.name && (kind == nil && p.asks || kind != nil && kind.kind == p.kind)
}

// entry is Ready if the annotations have led to Certificates, however those stand.
func (p parent) entry() Entry {
	e := Entry{Kind: p.kind, Name: p.name, Reason: "NoCertificate"}
	switch {
	case p.invalid != nil:
		e.Reason, e.Message = "InvalidAnnotation", p.invalid.Error()
	case !p.asks:
		e.Message = "it has no annotation that asks certlet for a certificate"
	case p.failure != nil:
		e.Reason, e.Message = p.failure.Reason, p.failure.Message
	case len(p.children) == 0:
		e.Message = fmt.Sprintf(
			"it has no Certificate yet; if this lasts, see that a certlet runs the %s controller, and: kubectl describe -n %s %[1]s %[3]s",
			p.resource.Resource, p.namespace, p.name)
	default:
		e.Ready, e.Reason, e.Message = true, objects.Ready, "its Certificates are Ready"
	}
	return e
}

func (s *Survey) explainParent(ctx context.Context, p parent) (Entry, error) {
	e := p.entry()
	for _, child := range p.children {
		below, err := s.explain(ctx, child)
		if err != nil {
			return e, err
		}
		if e.DependsOn = append(e.DependsOn, below); e.Ready && !below.Ready {
			e.Ready, e.Reason, e.Message = false, below.Reason, below.Summary()
		}
	}
	return e, nil
}
