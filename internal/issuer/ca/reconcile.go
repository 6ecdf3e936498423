package ca

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// Reconcile writes the CA's Secret, its record, the bundle and the Issuer's Trust, in that order. Signing follows only the
// Trust, so no leaf comes from a root that is not published, or from a key that is not recorded.
func (t *Type) Reconcile(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	name := obj.ID.Name
	stored, err := t.secrets.Get(ctx, storage.StateName(name))
	if err != nil {
		return err
	}
	before := rotation.ReadTrust(stored)
	dropPrevious := storage.Requested(stored) == names.RequestDropPrevious

	ca, nextRotation, err := t.reconcileCA(ctx, obj, report, publishedRoots(before, dropPrevious))
	if workloop.Transient(ctx, err) {
		return err
	}
	if err != nil {
		notMaintained := t.Maintain(ctx, name, report)
		return cmp.Or(notMaintained, err)
	}
	var state rotation.State
	if obj.Issuer.CA.VaultTransit != nil {
		if state.CSR, err = transitCSR(ca, storage.ReadState[rotation.State](stored).CSR); err != nil {
			return err
		}
	}

	next, err := t.rotator.Follow(ctx, obj, ca, before, dropPrevious)
	if err != nil {
		return err
	}
	if obj.ID == objects.BuiltinIssuer {
		if err := t.publishBundle(ctx, next.Roots(), report); err != nil {
			return err
		}
	}
	state.Trust = &next
	if err := storage.SaveState(ctx, t.secrets, stored, obj.ID, state); err != nil {
		return err
	}

	t.reportReady(ctx, obj, ca, next, report)
	report.Dates(ca.End, nextRotation)
	signers := t.signersWith(ctx, name, ca.Signers())
	for _, parent := range next.Parents {
		// Tenants need the CRLs of the whole chain, and no one else renews those of an Issuer that was deleted.
		if t.env.Objects.Get(ctx, objects.ID{Kind: objects.Issuer, Name: parent}) == nil {
			signers = append(signers, t.signersWith(ctx, parent, nil)...)
		}
	}
	return t.refreshCRLs(ctx, signers, report)
}

// publishedRoots returns what an Issuer has published, less its replaced roots if those are about to be dropped.
func publishedRoots(before *rotation.Trust, dropPrevious bool) rotation.Trust {
	var published rotation.Trust
	if before != nil {
		published = *before
	}
	if dropPrevious {
		published.Replaced = nil
	}
	return published
}

// reportReady calls the Issuer Ready, and sets the timers for the next changes to its Trust.
func (t *Type) reportReady(ctx context.Context, obj *objects.Object, ca *storage.CA, published rotation.Trust, report *objects.Report) {
	now := t.env.Clock.Now()
	_, nextRetirement := t.rotator.Trusted(ctx, ca.History, now)
	controllers.WakeAt(ctx, nextRetirement)

	summary := fmt.Sprintf("signs as %q until %s; roots published: %d", ca.Cert.Subject, dates.Format(ca.End), len(published.Roots()))
	if record := t.book.CA(ctx, pki.ID(ca.Cert)); record.Key != "" {
		summary += "; a copy of its key, for recovery and for CRLs after a rotation, is in Secret " + t.book.CAs.Name(record)
	}
	if unused := ca.Unused(); unused != "" {
		summary += ". Left out: " + unused
	}
	report.Ready("Ready", summary)

	if len(published.Lagging) > 0 {
		report.Degraded("AwaitingPropagation", rotation.ExplainLagging(published.Lagging, obj.ID.Name))
	} else if now.Before(published.LeavesMoveAt) {
		controllers.WakeAt(ctx, published.LeavesMoveAt)
		report.Degraded("CAReplaced", fmt.Sprintf("Secret %s holds a new CA that the old one did not sign. "+
			"Both roots are published, and existing certificates move to the new one at %s; see that every client has reloaded its roots by then",
			obj.Issuer.CASecret(), dates.Format(published.LeavesMoveAt)))
	}
	report.Degraded("CANotPortable", ca.Warning())
}

// reconcileCA returns the Issuer's CA and, if that is certlet's to make, when it next rotates.
func (t *Type) reconcileCA(
	ctx context.Context, obj *objects.Object, report *objects.Report, before rotation.Trust,
) (ca *storage.CA, nextRotation time.Time, err error) {
	if obj.Issuer.CA.VaultTransit != nil {
		return t.reconcileTransit(ctx, obj, report)
	}
	if obj.ID == objects.BuiltinIssuer && obj.Issuer.CASecret() == records.BuiltinCA {
		if nextRotation, err = t.reconcileBuiltin(ctx, obj, report, before); err != nil {
			return nil, nextRotation, err
		}
	}
	ca, err = t.load(ctx, obj)
	return ca, nextRotation, err
}

// publishBundle keeps the built-in CA's ConfigMap. If someone else has taken
// its name, that is reported, and certificates are issued all the same.
func (t *Type) publishBundle(ctx context.Context, roots []*x509.Certificate, report *objects.Report) error {
	current, err := t.env.ConfigMaps.Get(ctx, records.BuiltinBundle)
	if err != nil {
		return err
	}
	refusal := storage.Claim{Owner: objects.BuiltinIssuer, Keys: []string{names.CAKey}}.CheckConfigMap(current)
	if current == nil && t.env.Objects.IsObject(ctx, records.BuiltinBundle) {
		refusal = controllers.Problemf("TargetNotOurs", "the ConfigMap %s has the label %s, so the roots cannot be published there; rename it",
			records.BuiltinBundle, names.KindLabel)
	}
	if problem := controllers.AsProblem(refusal); problem != nil {
		report.Degraded(problem.Reason, problem.Message)
		return nil
	}
	data := storage.Data{names.CAKey: pki.EncodeCertificates(roots...)}
	next := storage.ConfigMapWith(current, records.BuiltinBundle, objects.BuiltinIssuer, data)
	_, err = t.env.ConfigMaps.Save(ctx, objects.BuiltinIssuer, current, next)
	return err
}
