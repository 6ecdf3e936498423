package bundles

import (
	"cmp"
	"context"
	"crypto/x509"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

func encode(roots []*x509.Certificate, lists []*x509.RevocationList, stores storage.Data, target spec.BundleTarget) (storage.Data, error) {
	// The key stays even if the last root was withdrawn, since a pod that mounts it would not start without it.
	data := storage.Data{cmp.Or(target.ConfigMap, target.Secret).Key: append([]byte{}, pki.EncodeCertificates(roots...)...)}
	maps.Copy(data, stores)
	if file := target.AdditionalFormats.CRL; file != nil {
		data[file.Key] = pki.EncodeCRLs(lists...)
	}

	size := 0
	for _, file := range data {
		size += len(file)
	}
	if size > corev1.MaxSecretSize {
		return nil, controllers.Problemf("BundleTooLarge",
			"the bundle takes %d KiB, and an object holds %d KiB; split it", size>>10, corev1.MaxSecretSize>>10)
	}
	return data, nil
}

// publish brings the target in line with data, and reports whether it had to write.
func (c *controller) publish(ctx context.Context, obj *objects.Object, data storage.Data) (bool, error) {
	target := obj.Bundle.Target
	ownership := storage.Claim{Owner: obj.ID, Keys: slices.Sorted(maps.Keys(data)), Wants: func(id objects.ID) bool {
		other := c.objects.Get(ctx, id)
		return other != nil && (other.Bundle == nil || other.Bundle.Target.String() == target.String())
	}}

	if ref := target.Secret; ref != nil {
		current, err := c.secrets.Get(ctx, ref.Name)
		if err != nil {
			return false, err
		}
		if err := ownership.CheckSecret(current); err != nil {
			return false, err
		}
		next := storage.SecretWith(current, ref.Name, obj.ID, data)
		if err := c.checkGuard(ctx, obj, current, next); err != nil {
			return false, err
		}
		return c.secrets.Save(ctx, obj.ID, current, next)
	}

	name := target.ConfigMap.Name
	if c.objects.IsObject(ctx, name) {
		return false, controllers.Problemf("TargetNotOurs",
			"the ConfigMap %s is one of certlet's objects, whose data it never writes; choose another name", name)
	}
	current, err := c.configMaps.Get(ctx, name)
	if err != nil {
		return false, err
	}
	if err := ownership.CheckConfigMap(current); err != nil {
		return false, err
	}
	return c.configMaps.Save(ctx, obj.ID, current, storage.ConfigMapWith(current, name, obj.ID, data))
}

// checkGuard keeps a Bundle from adding keys to a Secret that has a policy, since verifiers may take their roots from there.
// If certlet.io/adopt allows that, checkGuard removes the annotation from next. current may be nil.
func (c *controller) checkGuard(ctx context.Context, obj *objects.Object, current, next *corev1.Secret) error {
	added := storage.OwnedKeys(next, obj.ID)
	if current != nil {
		owners := storage.Owners(current)
		added = slices.DeleteFunc(added, func(key string) bool { return owners[key].Kind == objects.Bundle })
	}
	if len(added) == 0 {
		return nil
	}
	if slices.Contains(added, names.HistoryKey) || slices.Contains(added, names.PreviousKeysKey) {
		return controllers.Problemf("TargetNotOurs", "in a Secret, the keys %s and %s are kept for a root; choose another key",
			names.HistoryKey, names.PreviousKeysKey)
	}

	guarded, err := c.policies.Guards(ctx, next.Name)
	if err != nil || !guarded {
		return err
	}
	if !storage.Adoptable(next) {
		named := &metav1.ObjectMeta{Namespace: obj.Namespace, Name: next.Name, Annotations: next.Annotations}
		return controllers.Problemf("TargetNotOurs", "Secret %s has a policy, so no Bundle may add to it; choose another name, or allow it: %s",
			next.Name, storage.AdoptCommand("Secret", named))
	}
	storage.UseUpAdoption(current, next)
	return nil
}
