// Package purge finds what certlet has left in a namespace (find.go), decides what is to become of
// each Secret and ConfigMap (data.go, left.go), and carries that out (this file).
package purge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
)

// Action is what a purge does with one object.
type Action string

// These are the actions, as the table prints them.
const (
	Delete Action = "delete"
	// Edit removes certlet's labels, annotations or data from an object that belongs to someone else.
	Edit Action = "edit"
	// Keep leaves alone an object that only a purge with --keys may touch, and the records of a key that stays.
	Keep Action = "keep"
)

type kind struct {
	name     string
	resource schema.GroupVersionResource
}

// step is an Action on one version of an object.
type step struct {
	action Action
	kind   kind
	object metav1.ObjectMeta
	// what describes the object in the table.
	what string
	// remove is set if the action is Edit.
	remove removal
}

// removal lists the keys to take off an object.
type removal struct{ labels, annotations, data []string }

// Plan is all that a purge would do.
type Plan struct {
	// Notes say what could not be checked, or must be removed by hand.
	Notes []string
	// Running gives the evidence that a certlet still runs. It is empty if there is none.
	Running string

	namespace *status.Namespace
	keys      bool
	steps     []step
	// owners are the objects that own a Secret which must stay. They are deleted without their dependents.
	owners sets.Set[types.UID]
}

// Count returns the number of objects that get an action.
func (p *Plan) Count(action Action) (count int) {
	for _, s := range p.steps {
		if s.action == action {
			count++
		}
	}
	return count
}

// WriteTable writes one row for each object.
func (p *Plan) WriteTable(w io.Writer) error {
	rows := []string{"ACTION\tKIND\tNAME\tWHAT\n"}
	for _, s := range p.steps {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\n", s.action, s.kind.name, s.object.Name, diag.Plain(s.what)))
	}
	return status.WriteColumns(w, rows)
}

// Run carries out the plan. An object that has changed since it was listed is left alone.
// A step that fails does not stop the others, unless it is the deletion of a Lease.
func (p *Plan) Run(ctx context.Context) error {
	var failures []error
	for _, s := range p.steps {
		err := p.do(ctx, s)
		if apierrors.IsConflict(err) {
			err = errors.New("it has changed since it was listed, and was left alone; see that no certlet runs, and purge again")
		}
		if err == nil || apierrors.IsNotFound(err) {
			continue
		}
		failures = append(failures, fmt.Errorf("%s %s: %w", s.kind.name, s.object.Name, err))

		// The Lease is deleted first. If that fails, a certlet may have just started, and it is not safe to go on.
		if s.kind == leases || ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func (p *Plan) do(ctx context.Context, s step) error {
	switch s.action {
	case Delete:
		return p.delete(ctx, s)
	case Edit:
		return p.edit(ctx, s)
	}
	return nil
}

func (p *Plan) delete(ctx context.Context, s step) error {
	options := metav1.NewRVDeletionPrecondition(s.object.ResourceVersion)
	if p.owners.Has(s.object.UID) {
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	}
	if err := p.namespace.Metadata(s.kind.resource).Delete(ctx, s.object.Name, *options); err != nil {
		return err
	}

	if len(s.object.Finalizers) > 0 {
		return diag.Held(s.kind.resource.Resource, &s.object)
	}
	return nil
}

func (p *Plan) edit(ctx context.Context, s step) error {
	patch, err := json.Marshal(s.patch())
	if err != nil {
		return err
	}

	options := metav1.PatchOptions{FieldManager: "certlet-purge"}
	_, err = p.namespace.Metadata(s.kind.resource).Patch(ctx, s.object.Name, types.MergePatchType, patch, options)
	return err
}

// mergePatch removes the keys that it names, by setting them to null.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion,omitempty"`
		Labels          nulls  `json:"labels,omitempty"`
		Annotations     nulls  `json:"annotations,omitempty"`
	} `json:"metadata"`
	Data       nulls `json:"data,omitempty"`
	BinaryData nulls `json:"binaryData,omitempty"`
}

type nulls map[string]*string

func nullsFor(keys []string) nulls {
	all := nulls{}
	for _, key := range keys {
		all[key] = nil
	}
	return all
}

func (s step) patch() mergePatch {
	var patch mergePatch
	patch.Metadata.Labels = nullsFor(s.remove.labels)
	patch.Metadata.Annotations = nullsFor(s.remove.annotations)
	patch.Data = nullsFor(s.remove.data)

	// Only the removal of data is tied to the version that was listed. certlet's labels and annotations are safe to remove
	// from any version, and a workload's version changes all the time.
	if len(patch.Data) > 0 {
		patch.Metadata.ResourceVersion = s.object.ResourceVersion
	}
	if s.kind == configMaps {
		patch.BinaryData = patch.Data
	}
	return patch
}
