package bundles

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// gather returns the sources' roots that have not expired. One bad source fails
// them all, since a bundle without it would cut connections.
func (c *controller) gather(ctx context.Context, sources []spec.BundleSource) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for i, source := range sources {
		roots, err := c.read(ctx, source)
		if problem := controllers.AsProblem(err); problem != nil && !errors.As(err, &objects.Waiting{}) {
			return nil, controllers.Problemf(problem.Reason, "sources[%d]: %s. The target stays as it was", i, problem.Message)
		} else if err != nil {
			return nil, err
		}
		all = append(all, roots...)
	}
	now := c.clock.Now()
	all = slices.DeleteFunc(pki.Canonical(all), func(root *x509.Certificate) bool { return !now.Before(root.NotAfter) })
	if len(all) == 0 {
		return nil, controllers.Problemf("NoRoots", "the sources hold no certificate that is still valid; add one. The target stays as it was")
	}
	return all, nil
}

func (c *controller) read(ctx context.Context, source spec.BundleSource) ([]*x509.Certificate, error) {
	switch {
	case source.Issuer != "":
		return c.directory.Roots(ctx, source.Issuer)
	case source.Secret != nil:
		return authority.RootsInSecret(ctx, c.secrets, *source.Secret)
	case source.ConfigMap != nil:
		return authority.RootsInConfigMap(ctx, c.configMaps, *source.ConfigMap)
	case source.UseDefaultCAs != nil && *source.UseDefaultCAs:
		return publicRoots()
	}
	return source.Certificates(), nil
}

// publicRoots are Mozilla's, less those that it trusts only with conditions that PEM cannot carry.
func publicRoots() ([]*x509.Certificate, error) {
	var roots []*x509.Certificate
	for root := range bundle.Roots() {
		if root.Constraint != nil {
			continue
		}
		cert, err := x509.ParseCertificate(root.Certificate)
		if err != nil {
			return nil, err
		}
		roots = append(roots, cert)
	}
	return roots, nil
}
