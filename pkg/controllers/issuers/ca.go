package issuers

import (
	"context"
	"fmt"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// syncCA writes the CA's Secret, the bundle and the Issuer's Trust, in that
// order. Leaves follow only the last, so none comes from an unpublished root.
func (c *controller) syncCA(ctx context.Context, issuer *objects.Object, report *objects.Report) error {
	record, err := c.secrets.Get(ctx, authority.StateName(issuer.ID.Name))
	if err != nil {
		return err
	}
	var before authority.Trust
	if stored := authority.ReadState(record).Trust; stored != nil {
		before = *stored
	} else {
		before = c.directory.Recall(ctx, issuer.ID.Name)
	}

	dropPrevious := storage.Requested(record) == names.RequestDropPrevious
	if dropPrevious {
		before.Replaced = nil
	}

	var rotation time.Time
	secretName := issuer.Issuer.CA.SecretName
	if issuer.ID == builtin && secretName == names.BuiltinCA {
		if rotation, err = c.keepBuiltin(ctx, report, before); err != nil {
			return err
		}
	}
	ca, err := c.directory.CA(ctx, secretName)
	if err != nil {
		return err
	}

	now := c.clock.Now()
	trust := before.Follow(ca, now, c.propagation, func() time.Time { return c.directory.LastLeafOf(ctx, issuer.ID.Name, before) })
	if dropPrevious {
		trust.Replaced, trust.LeavesMoveAt = nil, time.Time{}
	}
	if issuer.ID == builtin {
		if err := c.publishBundle(ctx, trust, report); err != nil {
			return err
		}
	}
	next, err := authority.State{Trust: &trust}.Secret(record, issuer.ID)
	if err != nil {
		return err
	}
	if _, err := storage.Save(ctx, c.secrets, record, next); err != nil {
		return err
	}

	controllers.WakeAt(ctx, trust.NextPrune())
	report.Dates(ca.End, rotation)
	report.Ready("Ready", fmt.Sprintf("signs as %q until %s; roots published: %d", ca.Cert.Subject, dates.Format(ca.End), len(trust.Roots())))
	if now.Before(trust.LeavesMoveAt) {
		controllers.WakeAt(ctx, trust.LeavesMoveAt)
		report.Degraded("CAReplaced", fmt.Sprintf("Secret %s holds a new CA that the old one did not sign. Both roots are published, and existing certificates move to the new one at %s; see that every client has reloaded its roots by then",
			secretName, dates.Format(trust.LeavesMoveAt)))
	}
	return nil
}

// publishBundle keeps the built-in CA's ConfigMap. If someone else has taken
// its name, that is reported, and certificates are issued all the same.
func (c *controller) publishBundle(ctx context.Context, trust authority.Trust, report *objects.Report) error {
	current, err := c.configMaps.Get(ctx, names.BuiltinBundle)
	if err != nil {
		return err
	}
	refusal := storage.Claim{Owner: builtin, Keys: []string{names.CAKey}}.CheckConfigMap(current)
	if current == nil && c.objects.Carries(ctx, names.BuiltinBundle) {
		refusal = controllers.Problemf("TargetNotOurs", "the ConfigMap %s has the label %s, so the roots cannot be published there; rename it", names.BuiltinBundle, names.KindLabel)
	}
	if problem := controllers.AsProblem(refusal); problem != nil {
		report.Degraded(problem.Reason, problem.Message)
		return nil
	}
	roots := storage.Data{names.CAKey: pki.EncodeCertificates(trust.Roots()...)}
	_, err = storage.Save(ctx, c.configMaps, current, storage.ConfigMapWith(current, names.BuiltinBundle, builtin, roots))
	return err
}
