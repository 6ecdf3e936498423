package cainjector

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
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
	from, err := parseSource(annotations, c.env.Namespace)
	if err != nil {
		return nil, err
	}
	roots, err := c.read(ctx, from)
	if err != nil {
		return nil, err
	}
	// The API server is a Go program, and would fail every call.
	if err := roots.CheckUsable(); err != nil {
		return nil, controllers.Problemf("InvalidSource", "%s %v, and no other; have it reissued", from, err)
	}
	if notes := roots.Notes(); len(notes) > 0 {
		message := fmt.Sprintf("in %s, %s; remove or replace what is named", from, pki.Summary(notes))
		c.env.Events.Warning(ctx, daemon.AboutInstance(c.env.Instance), "SourceWarning", message)
	}
	return roots.Certificates, nil
}

// source is where a target's roots come from.
type source struct {
	// annotation tells whether it is a Certificate, a Secret or a ConfigMap.
	annotation string
	spec.KeyRef
}

func (s source) String() string { return fmt.Sprintf("%s of %s (%s)", s.Key, s.Name, s.annotation) }

func parseSource(annotations map[string]string, namespace string) (source, error) {
	known := []string{names.InjectFromAnnotation, names.InjectFromSecretAnnotation, names.InjectFromConfigMapAnnotation}
	given := slices.DeleteFunc(slices.Clone(known), func(key string) bool { return annotations[key] == "" })
	if len(given) != 1 {
		return source{}, controllers.Problemf("InvalidAnnotation", "give it exactly one of the annotations %s, %s and %s",
			known[0], known[1], known[2])
	}
	key := given[0]
	parts := strings.Split(strings.TrimSpace(annotations[key]), "/")
	shaped := len(parts) == 2 || len(parts) == 3 && key != names.InjectFromAnnotation
	if !shaped || len(validation.IsDNS1123Subdomain(parts[1])) > 0 {
		return source{}, controllers.Problemf("InvalidAnnotation", "%s must be %s/NAME; a Secret or ConfigMap may add /KEY", key, namespace)
	}
	if parts[0] != namespace {
		return source{}, controllers.Problemf("OtherNamespace",
			"%s names the namespace %q, and this certlet serves %s; correct it, or take the object out of --inject-targets",
			key, parts[0], namespace)
	}
	return source{key, spec.KeyRef{Name: parts[1], Key: append(parts, names.CAKey)[2]}}, nil
}

func (c *controller) read(ctx context.Context, from source) (pki.Roots, error) {
	switch from.annotation {
	case names.InjectFromConfigMapAnnotation:
		return storage.RootsInConfigMap(ctx, c.configMaps, from.KeyRef)
	case names.InjectFromAnnotation:
		certificate := c.objects.Get(ctx, objects.ID{Kind: objects.Certificate, Name: from.Name})
		if certificate == nil || certificate.Invalid != nil {
			return pki.Roots{}, controllers.Problemf("SourceNotFound", "there is no valid Certificate %s; create it, or correct %s",
				from.Name, from.annotation)
		}
		from.Name = certificate.Certificate.SecretName
		// Otherwise whoever writes the Certificate could point the target at any Secret.
		secret := c.secrets.Own().Get(ctx, from.Name)
		if secret == nil || secret.Annotations[names.CertificateNameAnnotation] != certificate.ID.Name {
			return pki.Roots{}, controllers.Problemf("SourceNotFound", "%s has not been issued; see why with: certlet status %[1]s", certificate.ID)
		}
	}
	return storage.RootsInSecret(ctx, c.secrets, from.KeyRef)
}
