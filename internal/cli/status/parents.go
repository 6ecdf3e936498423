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

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/derived"
)

type parentKind struct {
	kind, short string
	resource    schema.GroupVersionResource
}

var parentKinds = []parentKind{
	{"Service", "svc", schema.GroupVersionResource{Version: "v1", Resource: "services"}},
	{"Ingress", "ing", schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}},
	{"Gateway", "gtw", derived.GatewayAPI.WithResource("gateways")},
	{"ListenerSet", "lset", derived.GatewayAPI.WithResource("listenersets")},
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
	// asks is set if the parent has Certificates, or has annotations that ask for them, even invalid ones.
	asks     bool
	invalid  error
	children []*objects.Object
	// failure is the Event, if any, that says why the parent's Certificates do not match its annotations.
	failure *corev1.Event
	// namesCertManagersIssuer is set if it has cert-manager's annotation for that, which the daemon may or may not serve.
	namesCertManagersIssuer bool
}

// parents returns the parents of every kind, except the kinds that the cluster lacks or that the user may not list.
func (s *Survey) parents(ctx context.Context) ([]parent, error) {
	children := map[string][]*objects.Object{}
	for _, obj := range s.all.Sorted() {
		children[obj.DerivedFrom] = append(children[obj.DerivedFrom], obj)
	}

	var all []parent
	for _, kind := range parentKinds {
		parents, err := s.parentsOfKind(ctx, kind, children)
		if err != nil {
			return nil, err
		}
		all = append(all, parents...)
	}
	return all, nil
}

// parentsOfKind takes the Certificates from children, whose keys have the form "Service/web".
func (s *Survey) parentsOfKind(ctx context.Context, kind parentKind, children map[string][]*objects.Object) ([]parent, error) {
	list, err := s.Metadata(kind.resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		s.unlisted[kind.kind] = err
		if apierrors.IsForbidden(err) && s.hasChildOf(kind) {
			s.unchecked.Insert(fmt.Sprintf("you may not list %s, so their annotations were not checked", kind.resource.GroupResource()))
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	// The Events are listed only if a parent asks for certificates.
	failures := sync.OnceValues(func() (map[string]*corev1.Event, error) { return s.failures(ctx, kind.kind) })

	var parents []parent
	for _, item := range list.Items {
		if kind.kind == "Route" && derived.MadeForIngress(&item) {
			continue
		}

		annotated, invalid := derived.Check(kind.kind, item.Annotations)
		p := parent{parentKind: kind, namespace: s.Name, name: item.Name, invalid: invalid, children: children[kind.kind+"/"+item.Name]}
		p.namesCertManagersIssuer = metav1.HasAnnotation(item.ObjectMeta, certmanager.Issuer) ||
			metav1.HasAnnotation(item.ObjectMeta, certmanager.ClusterIssuer)
		// A Gateway may be annotated only for its ListenerSets to inherit the Issuer.
		mayOnlyLend := kind.kind == "Gateway" && s.hasChildOf(parentKind{kind: "ListenerSet"})
		p.asks = (annotated && !mayOnlyLend) || invalid != nil || len(p.children) > 0
		if p.asks || annotated || p.namesCertManagersIssuer {
			byVersion, err := failures()
			if err != nil {
				return nil, err
			}
			p.failure = byVersion[item.ResourceVersion]
			p.asks = p.asks || p.failure != nil
		}
		parents = append(parents, p)
	}
	return parents, nil
}

func (s *Survey) hasChildOf(kind parentKind) bool {
	return slices.ContainsFunc(s.all.Sorted(), func(obj *objects.Object) bool { return strings.HasPrefix(obj.DerivedFrom, kind.kind+"/") })
}

// failures returns the Warning Events which say that a parent's Certificates could not be written, unless a later Event
// reports success. The map's key is the parent's resource version.
func (s *Survey) failures(ctx context.Context, kind string) (map[string]*corev1.Event, error) {
	list, err := s.Client.CoreV1().Events(s.Name).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind})
	if err != nil {
		_, err = s.unreadable("Event", err)
		return nil, err
	}

	failures := map[string]*corev1.Event{}
	// Events are listed by name, and an Event's name ends in its time, so each parent's Events come oldest first.
	for i, event := range list.Items {
		version := event.InvolvedObject.ResourceVersion
		switch event.Reason {
		case workloop.RequestFailed, throttle.WriteConflict, throttle.WriteAltered,
			derived.SecretInUse, derived.RouteNotWritten, derived.NoCertificate, derived.InvalidAnnotation:
			failures[version] = &list.Items[i]
		case derived.Written, derived.KeyInRoute, daemon.Recovered:
			// An entry that was skipped stays so for as long as the parent stays as it is.
			if failure := failures[version]; failure != nil && failure.Reason != derived.NoCertificate {
				delete(failures, version)
			}
		}
	}
	return failures, nil
}

// parentKindOf splits an argument such as "svc/web". The kind is nil unless the argument begins with a kind of parent.
func parentKindOf(argument string) (_ *parentKind, name string) {
	for i, k := range parentKinds {
		if name, found := cutKind(argument, strings.ToLower(k.kind), k.short, k.resource.Resource); found {
			return &parentKinds[i], name
		}
	}
	return nil, normalize(argument)
}

// whyNoParent explains why a parent that the user has named was not found.
func (s *Survey) whyNoParent(kind parentKind, name string) error {
	switch err := s.unlisted[kind.kind]; {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you may not list %s, so %s %s was not checked; ask for that permission, or name its Secret instead",
			kind.resource.GroupResource(), kind.kind, name)
	case apierrors.IsNotFound(err):
		return NotFound{fmt.Errorf("there is no %s %s, since the cluster has no %s", kind.kind, name, kind.resource.GroupResource())}
	}
	return NotFound{fmt.Errorf("there is no %s %s; check --namespace", kind.kind, name)}
}

// isCalled reports whether an argument names this parent. A name without a kind matches only a parent that asks for certificates.
func (p parent) isCalled(text string) bool {
	kind, name := parentKindOf(text)
	if name != p.name {
		return false
	}
	if kind == nil {
		return p.asks
	}
	return kind.kind == p.kind
}

// entry describes the parent. It is Ready if the annotations have led to Certificates, whether or not those are Ready.
func (p parent) entry() Entry {
	e := Entry{Kind: p.kind, Name: p.name, Reason: derived.NoCertificate}
	switch {
	case p.invalid != nil:
		e.setNotReady(derived.InvalidAnnotation, p.invalid.Error())
	case !p.asks && p.namesCertManagersIssuer:
		e.Message = "it has cert-manager's annotations, which certlet serves only if it runs with --cert-manager-annotations"
	case !p.asks:
		e.Message = "it has no annotation that asks certlet for a certificate"
	case p.failure != nil:
		e.setNotReady(p.failure.Reason, p.failure.Message)
	case len(p.children) == 0:
		e.Message = fmt.Sprintf(
			"it has no Certificate yet; if this lasts, see that a certlet runs the %s controller, and: kubectl describe -n %s %[1]s %[3]s",
			p.resource.Resource, p.namespace, p.name)
	default:
		e.setReady(objects.Ready, "its Certificates are Ready")
	}
	return e
}

func (s *Survey) explainParent(ctx context.Context, p parent) (Entry, error) {
	return s.explainBelow(ctx, p.entry(), p.children)
}
