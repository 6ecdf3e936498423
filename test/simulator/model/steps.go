package model

import (
	"cmp"
	"slices"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// Did tells the model of a step that was carried out since the last look. It judges what only the step's outcome shows.
func (m *Model) Did(step history.Step, outcome view.Outcome) []Violation {
	ns := m.now.Namespaces[step.Namespace]
	m.noteCommand(ns, step.Action, outcome)
	if outcome.Exit == view.ExitYes {
		m.noteChange(ns, step.Action)
	}
	return m.takeFound()
}

// noteCommand is for the actions that may have an effect even if they fail, or that have something to judge.
func (m *Model) noteCommand(ns *view.Namespace, action history.Action, outcome view.Outcome) {
	switch a := action.(type) {
	case *history.Renew:
		if certificate := ns.Certificates[a.Certificate]; certificate != nil {
			record(m.secrets, place{ns.Name, certificate.Spec.SecretName}).disturbed = true
		}
	case *history.Revoke:
		if certificate := ns.Certificates[a.Certificate]; certificate != nil {
			secret := ns.Secrets[certificate.Spec.SecretName]
			m.orderRevocation(ns, secret.Cert(), secret.Annotation(view.IssuerAnnotation), outcome)
		}
	case *history.RevokeFile:
		m.orderRevocation(ns, outcome.Revoking, a.Issuer, outcome)
	case *history.RevokeSerial:
		m.orderRevocationBySerial(ns, outcome.Revoking, a.Issuer, outcome)
	case *history.RotateCA:
		m.orderRotation(ns, a, outcome)
	case *history.Backup:
		if outcome.Exit == view.ExitYes {
			m.checkBackup(ns, outcome.BackedUp)
			m.backups[place{ns.Name, a.File}] = m.knowledgeOf(ns)
		}
	case *history.Once:
		// A Vault that does not answer is the one thing here that can keep a run busy.
		if m.now.Vault.State != history.VaultSlow {
			m.check(OnceTimedOut, !outcome.TimedOut, "--once in %s ran until its time-out", ns.Name)
		}
	case *history.StartPod:
		if outcome.Identity == nil {
			return
		}
		if h := m.addHandout(place{namespace: history.Platform}, outcome.Identity, history.BuiltIn); h != nil {
			m.checkSigning(h, nil)
		}
	}
}

// noteChange is for the actions that have succeeded.
func (m *Model) noteChange(ns *view.Namespace, action history.Action) {
	secret := func(name string) *secretRecord { return record(m.secrets, place{ns.Name, name}) }
	switch a := action.(type) {
	case *history.ApplyCertificate:
		secret(cmp.Or(a.Secret, a.Name))
	case *history.ApplyBundle, *history.DeleteConfigMap:
		m.loseLastCopies(ns)

	case *history.SupplyCA:
		secret(a.Secret).overwrite()
		secret(a.Secret).supplied = true
	case *history.RevertSecret:
		secret(a.Secret).overwrite()
		secret(a.Secret).putBack = true
	case *history.BlankSecret:
		secret(a.Secret).overwrite()
	case *history.DeleteSecret:
		secret(a.Secret).overwrite()

	case *history.SetPolicy:
		secret(a.Secret).setPolicy(&a.Policy, ns)
	case *history.LiftPolicy:
		secret(a.Secret).setPolicy(nil, ns)
	case *history.AddTenant:
		m.editTenants(ns, a.Issuer, func(policy *history.Policy) { policy.Added = append(slices.Clip(policy.Added), a.Tenant) })
	case *history.RemoveTenant:
		m.editTenants(ns, a.Issuer, func(policy *history.Policy) {
			policy.Added = slices.DeleteFunc(slices.Clone(policy.Added), func(tenant string) bool { return tenant == a.Tenant })
			policy.Removed = append(slices.Clip(policy.Removed), a.Tenant)
		})
	case *history.AllowAdopting:
		secret(a.Secret).adopted = true
	case *history.AllowReplacing:
		record(m.issuers, place{ns.Name, cmp.Or(a.Issuer, history.BuiltIn)}).permit(a.Secret)

	case *history.DeleteRecords:
		m.loseRecords(ns)
	case *history.Wipe:
		m.loseNamespace(ns)
	case *history.Purge:
		m.purge(ns, a.Keys)
	case *history.Restore:
		m.restore(ns, m.backups[place{ns.Name, a.File}])
	case *history.Crash:
		record(m.sites, ns.Name).crashes = true
	}
}

// overwrite notes that an admin has replaced the Secret's content, and with it any request that waited there.
func (s *secretRecord) overwrite() {
	s.disturbed = true
	s.overwritten = true
	s.stolen = nil
}

func (m *Model) orderRotation(ns *view.Namespace, a *history.RotateCA, outcome view.Outcome) {
	issuer := ns.Issuers[cmp.Or(a.Issuer, history.BuiltIn)]
	if issuer == nil || issuer.Spec.CA == nil {
		return
	}
	home := place{ns.Name, issuer.Spec.Credential()}
	secret := record(m.secrets, home)
	secret.disturbed = true
	if !a.Compromised && !a.DropPrevious {
		return
	}

	if a.DropPrevious && !a.Force && outcome.Exit == view.ExitYes {
		m.checkNoTenantCutOff(place{ns.Name, issuer.Name}, home)
	}

	// A command that did not succeed may have left its request behind.
	secret.droppingUntilSettled = true
	secret.dropping = secret.dropping || outcome.Exit != view.ExitYes
	ca := m.secretAt(home).Cert()
	if a.Compromised && ca != nil && m.signatures.signed(ca, ca) && secret.stolen == nil {
		secret.stolen = m.authorityOf(ca)
		secret.stolenUnlessRefused = outcome.Exit == view.ExitError
	}
	// The command itself withdraws the root, even if no new one can be made.
	if a.Compromised && ca != nil && m.signatures.signed(ca, ca) && outcome.Exit != view.ExitError {
		if stolen := m.authorityOf(ca); stolen != nil && !stolen.compromised.known() {
			stolen.compromised = m.learn(ns.Name)
			stolen.compromisedAt = m.now.Now
		}
	}
}

// checkBackup demands each key in the namespace that has signed a certificate which may still be in use.
func (m *Model) checkBackup(ns *view.Namespace, backedUp []view.Key) {
	for _, h := range m.handouts {
		a := h.signer
		if a.home.namespace == ns.Name && !a.outside && m.holds(a) && a.recorded.known() && h.path.validAt(m.now.Now) && !h.dropped {
			m.check(KeyNotInBackup, slices.Contains(backedUp, a.key), "backup succeeded without the key in Secret %s, which signed %s", a.home, h)
		}
	}
}
