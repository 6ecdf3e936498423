package certificates

import (
	"context"
	"slices"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/storage"
)

// putPlaceholder fills a Secret that is missing while an order is under way, if a challenge is to be answered through the
// user's own Ingress. GKE's and OpenShift's controllers serve no path of an Ingress whose TLS Secret is missing.
func (c *controller) putPlaceholder(ctx context.Context, obj *objects.Object, s state, report *objects.Report) error {
	if s.secret != nil || s.issuer == nil || !editsIngress(s.issuer.Spec.ACME, obj) {
		return nil
	}
	// The placeholder gets the key that the real certificate will have, so rotationPolicy: Never holds from the start.
	key, err := c.gate.PendingKey(ctx, obj)
	if key == nil {
		return err
	}

	secret, err := storage.Placeholder(s.spec.SecretName, obj.ID, s.spec.Request(), key, s.now)
	if err != nil {
		return err
	}
	c.setOwner(secret, obj, s.guarded)
	if _, err := c.secrets.Save(ctx, obj.ID, nil, secret); err != nil {
		return err
	}
	report.Event(ctx, "PlaceholderWritten", "put a self-signed certificate into Secret "+secret.Name+
		" until the CA has signed, so that the Ingress can serve the challenge")
	return nil
}

// editsIngress reports whether the solver for any of a Certificate's names adds its path to an existing Ingress. config may be nil.
func editsIngress(config *spec.ACME, obj *objects.Object) bool {
	if config == nil {
		return false
	}
	dnsNames, _ := obj.Certificate.Request().Identifiers()
	return slices.ContainsFunc(dnsNames, func(name string) bool {
		solver := config.SolverFor(name, obj.SelectorLabels(), func(*spec.Solver) bool { return true })
		if solver == nil {
			return false
		}
		http01 := obj.SolverOverride().Apply(*solver).HTTP01
		return http01 != nil && http01.Ingress != nil && http01.Ingress.Name != ""
	})
}
