package cainjector

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/certmanager"
	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/objects"
	"github.com/certlet/certlet/internal/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// roots reads the source that a target's annotation names.
func (c *controller) roots(ctx context.Context, annotations map[string]string) ([]*x509.Certificate, error) {
	if c.env.CertManagerCompat {
		var err error
		if annotations, _, err = certmanager.Annotations(annotations); err != nil {
			return nil, controllers.Problemf("InvalidAnnotation", "%v", err)
		}
	}
	given := slices.DeleteFunc([]string{names.InjectFromAnnotation, names.InjectFromSecretAnnotation, names.InjectFromConfigMapAnnotation},
		func(key string) bool { return annotations[key] == "" })
	if len(given) != 1 {
		return nil, controllers.Problemf("InvalidAnnotation", "give it exactly one of the annotations %s, %s and %s", names.InjectFromAnnotation, names.InjectFromSecretAnnotation, names.InjectFromConfigMapAnnotation)
	}
	key := given[0]
	parts := strings.Split(strings.TrimSpace(annotations[key]), "/")
	if len(parts) < 2 || len(parts) > 3 || len(parts) == 3 && key == names.InjectFromAnnotation || len(validation.IsDNS1123Subdomain(parts[1])) > 0 {
		return nil, controllers.Problemf("InvalidAnnotation", "%s must be %s/NAME; a Secret or ConfigMap may add /KEY", key, c.env.Namespace)
	}
	if parts[0] != c.env.Namespace {
		return nil, controllers.Problemf("OtherNamespace", "%s names the namespace %q, and this certlet serves %s; correct it, or take the object out of --inject-targets", key, parts[0], c.env.Namespace)
	}

	ref := spec.KeyRef{Name: parts[1], Key: append(parts, names.CAKey)[2]}
	switch key {
	case names.InjectFromConfigMapAnnotation:
		return authority.RootsInConfigMap(ctx, c.configMaps, ref)
	case names.InjectFromAnnotation:
		certificate := c.objects.Get(ctx, objects.ID{Kind: objects.Certificate, Name: ref.Name})
		if certificate == nil || certificate.Invalid != nil {
			return nil, controllers.Problemf("SourceNotFound", "there is no valid Certificate %s; create it, or correct %s", ref.Name, key)
		}
		ref.Name = certificate.Certificate.SecretName
		// Otherwise whoever writes the Certificate could point the target at any Secret.
		if secret := c.secrets.Own().Get(ctx, ref.Name); secret == nil || secret.Annotations[names.CertificateNameAnnotation] != certificate.ID.Name {
			return nil, controllers.Problemf("SourceNotFound", "%s has not been issued; see why with: certlet status %[1]s", certificate.ID)
		}
	}
	return authority.RootsInSecret(ctx, c.secrets, ref)
}
