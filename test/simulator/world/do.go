package world

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// errNothingToDo is the result of a step whose file, Secret or daemon is not there. Shrinking makes many such steps.
var errNothingToDo = errors.New("there is nothing to do this to")

// Do carries out a step. An error means that the World is broken; what a user would see of a failure is in the Outcome.
func (w *World) Do(ctx context.Context, step history.Step) (view.Outcome, error) {
	outcome, err := w.do(ctx, w.sites[step.Namespace], step.Action)
	if errors.Is(err, errNothingToDo) || apierrors.IsNotFound(err) {
		return view.Outcome{Exit: view.ExitError, Output: err.Error()}, nil
	}
	return outcome, err
}

// do carries out the actions that have more to tell than whether they worked.
func (w *World) do(ctx context.Context, s *site, action history.Action) (view.Outcome, error) {
	switch a := action.(type) {
	case *history.Renew:
		return w.command(ctx, s, "renew", a.Certificate), nil
	case *history.Revoke:
		return w.command(ctx, s, "revoke", a.Certificate, "--reason=keyCompromise"), nil
	case *history.RevokeFile:
		return w.revokeFile(ctx, s, a)
	case *history.RevokeSerial:
		return w.revokeSerial(ctx, s, a)
	case *history.AddTenant:
		return w.command(ctx, s, "tenant", "add", a.Tenant, "--issuer="+a.Issuer, "--dns-names=**.{namespace}.example"), nil
	case *history.RemoveTenant:
		return w.command(ctx, s, "tenant", "remove", a.Tenant, "--issuer="+a.Issuer), nil
	case *history.RotateCA:
		return w.rotateCA(ctx, s, a), nil
	case *history.Backup:
		return w.backup(ctx, s, a)
	case *history.Purge:
		return w.purge(ctx, s, a)
	case *history.Once:
		return w.runOnce(ctx, s)
	case *history.StartPod:
		return w.startPod(ctx)
	case *history.DeleteRecords:
		return w.deleteRecords(ctx, s, a)
	}
	return view.Outcome{}, w.change(ctx, s, action)
}

func (w *World) change(ctx context.Context, s *site, action history.Action) error {
	switch a := action.(type) {
	case *history.ApplyIssuer:
		return w.applyIssuer(ctx, s, a)
	case *history.ApplyCertificate:
		return s.applyCertificate(ctx, a)
	case *history.ApplyBundle:
		return s.applyBundle(ctx, a)
	case *history.ApplyPartnerRoots:
		return s.applyPartnerRoots(ctx)
	case *history.DeleteConfigMap:
		return s.deleteConfigMap(ctx, a.Name)

	case *history.SupplyCA:
		return w.supplyCA(ctx, s, a)
	case *history.RevertSecret:
		return w.revertSecret(ctx, s, a.Secret)
	case *history.BlankSecret:
		return w.editSecret(ctx, s, a.Secret, blank)
	case *history.DeleteSecret:
		return w.deleteSecret(ctx, s, a.Secret)
	case *history.SetPolicy:
		return w.setPolicy(ctx, s, a)
	case *history.LiftPolicy:
		return w.annotate(ctx, s, a.Secret, view.PolicyAnnotation, "none")
	case *history.RemovePolicy:
		return w.annotate(ctx, s, a.Secret, view.PolicyAnnotation, "")
	case *history.AllowReplacing:
		return w.annotate(ctx, s, a.Secret, view.ReplacesAnnotation, cmp.Or(a.Issuer, history.BuiltIn))
	case *history.AllowAdopting:
		return w.annotate(ctx, s, a.Secret, view.AdoptAnnotation, "true")
	case *history.Restore:
		return w.restore(ctx, s, a)
	case *history.Wipe:
		return w.wipe(ctx, s)

	case *history.Start:
		if s.daemon != nil {
			return errNothingToDo
		}
		w.start(ctx, s)
		return nil
	case *history.Stop:
		if s.daemon == nil {
			return errNothingToDo
		}
		return w.stop(ctx, s)
	case *history.Crash:
		s.writes.planCrash(a.AfterWrites)
		return nil
	case *history.DisturbWatches:
		return w.api.DisturbWatches(a.Lag)
	case *history.SetVault:
		w.vault.Set(cmp.Or(a.State, history.VaultHealthy))
		return nil
	case *history.RotateVault:
		return w.vault.Rotate(cmp.Or(a.Lifetime, tenYears))
	case *history.Wait, *history.WaitForCAEnd:
		// Pass does the waiting.
		return nil
	}
	return fmt.Errorf("the world cannot carry out a %T", action)
}
