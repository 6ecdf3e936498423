package bundles

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// checkCycle refuses a Bundle that would read its own target by way of other Bundles.
func (c *controller) checkCycle(ctx context.Context, obj *objects.Object) error {
	seen := sets.New(obj.ID)
	var follow func(at *objects.Object, path []string) error
	follow = func(at *objects.Object, path []string) error {
		for _, source := range at.Bundle.Sources {
			if source.Reads(obj.Bundle.Target) {
				return controllers.Problemf("BundleCycle", "these would read each other in a cycle, so no root could ever leave: %s; "+
					"remove one of those sources. %s", strings.Join(path, ", "), rootsStay)
			}
			if next := c.writerOf(ctx, source); next != nil && !seen.Has(next.ID) {
				seen.Insert(next.ID)
				if err := follow(next, append(slices.Clip(path), next.ID.String())); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return follow(obj, []string{obj.ID.String()})
}

// writerOf returns the Bundle that keeps a source filled, or nil.
// A Bundle that names the source as its target, but has not written it, does not count. So it cannot break other Bundles.
func (c *controller) writerOf(ctx context.Context, source spec.BundleSource) *objects.Object {
	var owner objects.ID
	if ref := source.Secret; ref != nil {
		if secret := c.secrets.Own().Get(ctx, ref.Name); secret != nil {
			owner = storage.Owners(secret)[ref.Key]
		}
	} else if ref := source.ConfigMap; ref != nil {
		if cm := c.configMaps.Own().Get(ctx, ref.Name); cm != nil {
			owner = storage.Owners(cm)[ref.Key]
		}
	}
	if owner.Kind != objects.Bundle {
		return nil
	}
	if writer := c.objects.Get(ctx, owner); writer != nil && writer.Bundle != nil && source.Reads(writer.Bundle.Target) {
		return writer
	}
	return nil
}
