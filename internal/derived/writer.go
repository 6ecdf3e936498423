package derived

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// writer creates, rewrites and deletes the ConfigMaps of derived Certificates.
type writer struct {
	store  *objects.Store
	events controllers.Recorder
}

// prune deletes the children that are not among the wanted Certificates.
func (w writer) prune(ctx context.Context, children []*objects.Object, wanted []spec.Certificate) error {
	for _, child := range children {
		if slices.ContainsFunc(wanted, func(c spec.Certificate) bool { return c.SecretName == child.ID.Name }) {
			continue
		}
		if err := w.store.Delete(ctx, child); err != nil {
			return err
		}
	}
	return nil
}

// applyAll writes each wanted Certificate that has names. It goes on after an error, and returns the most urgent one.
func (w writer) applyAll(ctx context.Context, parent corev1.ObjectReference, read reading, wanted []spec.Certificate) error {
	var worst error
	for _, certificate := range wanted {
		if len(certificate.DNSNames)+len(certificate.IPAddresses) == 0 {
			continue
		}
		err := w.apply(ctx, parent, read, certificate)
		worst = mostUrgent(worst, err)
	}
	return worst
}

// apply creates or rewrites one Certificate, unless it is up to date.
func (w writer) apply(ctx context.Context, parent corev1.ObjectReference, read reading, certificate spec.Certificate) error {
	id := objects.ID{Kind: objects.Certificate, Name: certificate.SecretName}
	text, err := read.render(certificate)
	if err != nil {
		return controllers.Problemf(InvalidAnnotation, "no Certificate was written for Secret %q: %v", id.Name, err)
	}
	owner, err := ownerOf(parent, read)
	if err != nil {
		return err
	}

	current := w.store.Get(ctx, id)
	controlled := current != nil && metav1.IsControlledBy(current, &metav1.ObjectMeta{UID: parent.UID})
	switch {
	case current == nil:
		err = w.store.Create(ctx, id, text, owner)
	case current.CertManagers && controlled:
		// cert-manager made this Certificate for the parent, and nothing keeps it in step with the parent's hosts any more.
		// certlet's ConfigMap takes its place.
		err = w.store.Create(ctx, id, text, owner)
	case current.DerivedFrom != parent.Kind+"/"+parent.Name:
		return controllers.Problemf(SecretInUse, "%s exists already, made by %s; "+
			"name another Secret, or share that one and remove this annotation", id, cmp.Or(current.DerivedFrom, "a user"))
	case controlled && current.SpecHash == names.Hash(text) && current.ParentLabels == owner.Labels && current.ParentSolver == owner.Solver:
		return nil
	default:
		err = w.store.Rewrite(ctx, current, text, owner)
	}
	if err != nil {
		return err
	}

	w.events.Normal(ctx, parent, Written, fmt.Sprintf("wrote %s; follow it with: kubectl describe configmap %s", id, id.ConfigMapName()))
	return nil
}

// ownerOf returns what a Certificate records of its parent.
func ownerOf(parent corev1.ObjectReference, read reading) (*objects.Parent, error) {
	labels, err := json.Marshal(read.labels)
	if err != nil {
		return nil, err
	}
	owner := &objects.Parent{Ref: parent, Labels: string(labels)}
	if read.solver == (spec.SolverOverride{}) {
		return owner, nil
	}
	solver, err := json.Marshal(read.solver)
	owner.Solver = string(solver)
	return owner, err
}
