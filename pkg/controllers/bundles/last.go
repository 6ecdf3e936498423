package bundles

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// rootsStay ends the message of a Bundle whose sources cannot all be read.
const rootsStay = "The target keeps the roots that it has"

// published is what a Bundle has in its target.
type published struct {
	// exists is false until the Bundle has written its roots. There may be none left, if all were withdrawn.
	exists bool
	roots  []*x509.Certificate
	lists  []*x509.RevocationList
	// files has the content of each key that the Bundle wrote.
	files storage.Data
}

// lastPublished returns nothing if the Bundle has not written its target yet.
func (c *controller) lastPublished(ctx context.Context, obj *objects.Object) (published, error) {
	target := obj.Bundle.Target
	if ref := target.Secret; ref != nil {
		secret, err := c.secrets.Get(ctx, ref.Name)
		if secret == nil {
			return published{}, err
		}
		return readPublished(obj, secret, func(key string) []byte { return secret.Data[key] }), nil
	}
	cm, err := c.configMaps.Get(ctx, target.ConfigMap.Name)
	if cm == nil {
		return published{}, err
	}
	return readPublished(obj, cm, func(key string) []byte { return append([]byte(cm.Data[key]), cm.BinaryData[key]...) }), nil
}

func readPublished(obj *objects.Object, target metav1.Object, read func(key string) []byte) published {
	last := published{files: storage.Data{}}
	owned := storage.OwnedKeys(target, obj.ID)
	for _, key := range owned {
		last.files[key] = read(key)
	}
	wanted := obj.Bundle.Target
	if key := cmp.Or(wanted.ConfigMap, wanted.Secret).Key; slices.Contains(owned, key) {
		// A target that someone has damaged has no roots to keep.
		roots, _ := pki.ParseRoots(read(key))
		last.exists = true
		last.roots = roots.Certificates
	}
	if file := wanted.AdditionalFormats.CRL; file != nil && slices.Contains(owned, file.Key) {
		last.lists = pki.DecodeCRLs(read(file.Key))
	}
	return last
}

// withoutWithdrawn returns the roots that no admin has dropped or declared compromised.
func (c *controller) withoutWithdrawn(ctx context.Context, obj *objects.Object, roots []*x509.Certificate) []*x509.Certificate {
	var dropped, inUse []*x509.Certificate
	for _, issuer := range obj.Issuers() {
		for _, tenure := range c.book.Tenures(ctx, issuer) {
			if tenure.IsDropped() {
				dropped = append(dropped, tenure.Root.Certificate)
			} else {
				inUse = append(inUse, tenure.Root.Certificate)
			}
		}
	}
	return slices.DeleteFunc(c.book.Distrust(ctx, obj.Issuers()...).Without(roots), func(root *x509.Certificate) bool {
		return pki.HasCA(dropped, root) && !pki.HasCA(inUse, root)
	})
}
