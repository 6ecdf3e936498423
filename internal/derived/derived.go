// Package derived keeps the Certificates that stand for annotated Services, Ingresses, Gateways, ListenerSets and Routes.
// The annotated object is called the parent, and its Certificates are its children.
package derived

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Written is the reason of the Event on a parent whose Certificate was made or changed.
const Written = "CertificateWritten"

// NoCertificate is the reason of the Warning about a host or listener that gets no certificate.
const NoCertificate = "NoCertificate"

// IdleAnnotation is the reason of the Warning about annotations that have no effect. The parent still gets its Certificates.
const IdleAnnotation = "IdleAnnotation"

// InvalidAnnotation is the reason of the Warning about an annotation that certlet cannot use.
const InvalidAnnotation = "InvalidAnnotation"

// SecretInUse is the reason of the Warning about a Secret whose Certificate belongs to another parent, or to a user.
const SecretInUse = "SecretInUse"

// RouteNotWritten is the reason of the Warning about a Route to which certlet could not give its certificate.
const RouteNotWritten = "RouteNotWritten"

// KeyInRoute is the reason of the Warning about a Route that holds a copy of its key. The Route has its certificate.
const KeyInRoute = "KeyInRoute"

// Needs returns the permissions of a Loop. The given rule must allow list and watch on the parents' resource.
func Needs(instance controllers.Instance, parents rbacv1.PolicyRule) rbac.Grant {
	return objects.ReaderGrant(instance, parents, rbac.Rule("configmaps", "create", "patch", "delete"))
}

type parent interface {
	comparable
	metav1.Object
}

// Parents describes the objects for which Certificates are kept.
type Parents[T parent] struct {
	// Name is the name of the loop.
	Name             string
	APIVersion, Kind string
	Cache            *informers.Cache[T]
	// Asks is the annotation with which a parent asks for certificates.
	Asks string
	// Wanted returns a parent's Certificates, with their secretName and names. If it returns an error, it also returns the
	// Certificates that the error does not concern. A Certificate without names is neither written nor deleted.
	Wanted func(T) ([]spec.Certificate, error)
	// Inherit, if set, returns the annotations of the object whose Issuer a parent takes if it names none. It returns an error
	// if that object is missing.
	Inherit func(context.Context, T) (map[string]string, error)
	// RouteThrough, if set, returns what the HTTPRoute for a parent's HTTP-01 challenge is attached to.
	RouteThrough func(T) spec.ParentRef
	// Deliver, if set, hands the result of a Certificate to a parent that does not refer to its Secret from the start.
	Deliver func(ctx context.Context, parent T, certificate *objects.Object) error
}

// Loop returns the loop that keeps the parents' Certificates. It uses builtin.Objects.
func (p Parents[T]) Loop(env builtin.Env) controllers.Loop {
	k := &keeper[T]{
		Parents:           p,
		writer:            writer{store: env.Objects, events: env.Events},
		childrenOf:        env.Objects.Index("derivedFrom", parentOf),
		servesCertManager: servesCertManager(env.Instance, p.Kind),
	}
	// A Certificate queues its parent, so that it is deleted even if the parent went while certlet was down.
	orphans := env.Objects.Keys(func(obj *objects.Object) []string {
		if name, ok := strings.CutPrefix(obj.DerivedFrom, p.Kind+"/"); ok {
			return []string{name}
		}
		return nil
	})
	return controllers.Loop{Name: p.Name, Sources: []informers.Source{p.Cache.Names(), orphans}, Sync: k.sync}
}

// parentOf returns the Kind/name of the object's parent, as a list of index keys.
func parentOf(obj *objects.Object) []string {
	if obj.DerivedFrom == "" {
		return nil
	}
	return []string{obj.DerivedFrom}
}

// keeper syncs the parents of one kind.
type keeper[T parent] struct {
	Parents[T]
	writer
	childrenOf func(ctx context.Context, kindAndName string) []*objects.Object
	// servesCertManager means that cert-manager's annotations are read as well as certlet's.
	servesCertManager bool
}

func (k *keeper[T]) sync(ctx context.Context, name string) error {
	children := k.childrenOf(ctx, k.Kind+"/"+name)
	parent := k.Cache.Get(ctx, name)
	var none T
	if parent == none || parent.GetDeletionTimestamp() != nil {
		return k.prune(ctx, children, nil)
	}

	ref := controllers.Ref(k.APIVersion, k.Kind, parent)
	// certlet status compares this version with the parent's, to tell whether a Warning still applies.
	ref.ResourceVersion = parent.GetResourceVersion()
	err := k.syncChildren(ctx, ref, parent, children)

	// Delivery goes on after an error, because a typo in an annotation must not keep a renewal from the parent.
	if k.Deliver != nil {
		for _, child := range k.childrenOf(ctx, k.Kind+"/"+name) {
			deliverErr := k.Deliver(ctx, parent, child)
			// The Warning about a copied key can last for years, so it must not hide a fault.
			hasFault := err != nil && !controllers.HasReason(err, IdleAnnotation)
			if !hasFault || !controllers.HasReason(deliverErr, KeyInRoute) {
				err = mostUrgent(deliverErr, err)
			}
		}
	}
	return k.events.Outcome(ctx, ref, err)
}

// mostUrgent picks one of two errors, either of which may be nil. It prefers the first, unless the second is not a Problem:
// only such an error makes the work loop retry.
func mostUrgent(first, second error) error {
	secondIsRetried := second != nil && controllers.AsProblem(second) == nil
	if first == nil || secondIsRetried {
		return second
	}
	return first
}

// syncChildren writes the Certificates that the parent asks for, and deletes its others.
func (k *keeper[T]) syncChildren(ctx context.Context, ref corev1.ObjectReference, parent T, children []*objects.Object) error {
	read, err := k.readAnnotations(ctx, parent)
	if err != nil {
		return err
	}

	_, asks := read.annotations[k.Asks]
	if read.unsureOfIssuer != nil && (asks || len(children) > 0) {
		// A Gateway that is deleted and applied again, or that has a typo, must not cost a certificate.
		return read.unsureOfIssuer
	}
	if !asks {
		if err := k.prune(ctx, children, nil); err != nil {
			return err
		}
		return cmp.Or(read.foreign, read.misplaced)
	}

	wanted, skipped := k.Wanted(parent)
	if err := k.applyAll(ctx, ref, read, wanted); err != nil {
		// Nothing is deleted after an error, because a typo must not cost a certificate.
		return err
	}
	if err := k.prune(ctx, children, wanted); err != nil {
		return err
	}
	return cmp.Or(skipped, read.foreign, read.misplaced, read.idle)
}
