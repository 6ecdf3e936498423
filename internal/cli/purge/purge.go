// Package purge finds what certlet has left in a namespace (find.go), decides what is to become of
// each Secret and ConfigMap (data.go), and carries that out (this file).
package purge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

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

// The actions.
const (
	Delete Action = "delete"
	// Edit takes certlet's part off what is someone else's.
	Edit Action = "edit"
	// Keep is for what goes only with the keys.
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
	what   string
	// remove is for Edit.
	remove removal
}

// removal lists the keys to take off an object.
type removal struct{ labels, annotations, data []string }

// Plan is all that a purge would do.
type Plan struct {
	// Notes say what could not be checked, or must be removed by hand.
	Notes []string
	// Running says how it is known that a certlet still runs, or is "".
	Running string

	namespace *status.Namespace
	keys      bool
	steps     []step
	// owners are the objects whose deletion would take a Secret along.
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
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, err := io.WriteString(table, strings.Join(rows, ""))
	return cmp.Or(err, table.Flush())
}

// Run carries out the plan. An object that has changed since is left alone, and one failure stops no other step.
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
		// The Lease comes first, and changes if a certlet has just started.
		if s.kind == leases || ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func (p *Plan) do(ctx context.Context, s step) error {
	client := p.namespace.Metadata(s.kind.resource)
	switch s.action {
	case Delete:
		options := metav1.NewRVDeletionPrecondition(s.object.ResourceVersion)
		if p.owners.Has(s.object.UID) {
			options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
		}
		if err := client.Delete(ctx, s.object.Name, *options); err != nil || len(s.object.Finalizers) == 0 {
			return err
		}
		return diag.Held(s.kind.resource.Resource, &s.object)
	case Edit:
		patch, err := json.Marshal(s.patch())
		if err == nil {
			_, err = client.Patch(ctx, s.object.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "certlet-purge"})
		}
		return err
	}
	return nil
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

func (s step) patch() (patch mergePatch) {
	patch.Metadata.Labels, patch.Metadata.Annotations = nullsFor(s.remove.labels), nullsFor(s.remove.annotations)
	// certlet's labels and annotations can go from any version, and a workload's changes all the time.
	if patch.Data = nullsFor(s.remove.data); len(patch.Data) > 0 {
		patch.Metadata.ResourceVersion = s.object.ResourceVersion
	}
	if s.kind == configMaps {
		patch.BinaryData = patch.Data
	}
	return patch
}
