package generate

import (
	"slices"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
)

// move adds one thing that someone might do, which may take a few steps.
type move struct {
	add func(*generator)
	// topics are those in which it is likely to be in the swarm.
	topics []topic
}

func moves() []move {
	in := func(topics ...topic) []topic { return topics }
	return []move{
		{(*generator).askForMore, in(guards, tenants)},
		{(*generator).editCertificate, in(guards, trust)},
		{(*generator).editIssuer, in(tenants, anything)},
		{(*generator).redirectIssuer, in(guards)},
		{(*generator).addSecondIssuer, in(guards)},
		{(*generator).editBundle, in()},
		{(*generator).deleteConfigMap, in(anything)},
		{(*generator).reapply, in()},

		{(*generator).supplyCA, in(guards, anything)},
		{(*generator).damageSecret, in(guards, anything)},
		{(*generator).revertSecret, in()},
		{(*generator).deleteRecords, in(trust)},
		{(*generator).changePolicy, in(guards)},
		{(*generator).permit, in()},

		{(*generator).renew, in(vault, tenants)},
		{(*generator).revoke, in(trust, vault)},
		{(*generator).revokeFile, in(trust, vault, tenants)},
		{(*generator).rotate, in(trust, vault, tenants)},
		{(*generator).dropUnderTenant, in(tenants)},
		{(*generator).changeTenants, in(tenants)},
		{(*generator).backUpOrRestore, in(trust, anything)},
		{(*generator).loseNamespace, in()},

		{(*generator).stopOrStart, in()},
		{(*generator).runOnce, in()},
		{(*generator).crash, in(anything)},
		{(*generator).disturbWatches, in()},
		{(*generator).startPod, in()},
		{(*generator).disturbVault, in(vault)},
		{(*generator).disturbVault, in(vault)},
		{(*generator).wait, in(trust, vault, tenants, anything)},
	}
}

func (g *generator) askForMore() {
	s := g.site()
	leaf := g.newLeaf(s, pick(g, "db", "api"))
	leaf.With = pick(g, "", history.ForeignName, history.Postgres, history.Postgres, history.PodID)
	g.addCertificate(s, leaf)
}

func (g *generator) editCertificate() {
	s := g.site()
	edited := g.certificate(s)
	switch g.random.IntN(9) {
	case 0, 1:
		edited.With = history.Alias
	case 2, 7:
		edited.Template = true
	case 3:
		edited.Duration = pick(g, 30*day, 60*day, 3650*day)
	case 4:
		edited.Issuer = pick(g, g.issuer(s).Name, history.BuiltIn)
	case 5:
		edited.KeepKey = !edited.KeepKey
	case 6:
		edited.Secret = pick(g, g.certificate(s).Name, g.credential(s))
	}
	g.add(s, &edited)
}

func (g *generator) editIssuer() {
	s := g.site()
	edited := g.issuer(s)
	switch {
	case edited.Remote != "" && g.chance(0.7):
		edited.Moved = g.chance(0.7)
	case g.chance(0.4):
		edited.Misspelt = true
	case g.chance(0.3):
		edited.MisplacedPolicy = true
	}
	g.add(s, &edited)
}

// redirectIssuer has a writer make a root of their own, and point an Issuer at that or at another CA.
func (g *generator) redirectIssuer() {
	s := g.site()
	name, target := pick(g, g.issuer(s).Name, g.issuer(s).Name, history.BuiltIn), g.credential(s)
	if g.chance(0.7) {
		target = "rogue"
		g.add(s, &history.ApplyIssuer{Name: "self"})
		g.add(s, &history.ApplyCertificate{Name: target, Issuer: "self", IsCA: true, Duration: 3650 * day})
	}
	if g.chance(0.3) {
		g.add(s, &history.DeleteConfigMap{Name: name + ".issuer"})
	}
	if g.chance(0.2) {
		g.add(s, &history.AllowReplacing{Secret: target, Issuer: name})
	}
	g.add(s, &history.ApplyIssuer{Name: name, CA: target})
}

func (g *generator) addSecondIssuer() {
	s := g.site()
	g.addIssuer(s, history.ApplyIssuer{Name: "second", CA: pick(g, g.credential(s), history.BuiltIn)})
	g.addCertificate(s, history.ApplyCertificate{Name: "api", Issuer: "second", With: pick(g, history.Extras()...)})
}

func (g *generator) editBundle() { g.addBundle(g.site(), pick(g, "trust", "clients")) }

func (g *generator) deleteConfigMap() {
	s := g.site()
	names := []string{g.issuer(s).Name + ".issuer", g.certificate(s).Name + ".certificate"}
	for _, bundle := range s.bundles {
		names = append(names, pick(g, bundle.Name, bundle.Name+".bundle", history.BuiltInBundle))
		if bundle.Partner {
			names = append(names, history.PartnerRoots, history.PartnerRoots, history.PartnerRoots)
		}
	}
	g.add(s, &history.DeleteConfigMap{Name: pick(g, names...)})
}

// reapply puts an object back as it was at first.
func (g *generator) reapply() {
	s := g.site()
	actions := []history.Action{new(g.issuer(s)), new(g.certificate(s))}
	for _, bundle := range s.bundles {
		actions = append(actions, &bundle)
	}
	g.add(s, pick(g, actions...))
}

func (g *generator) supplyCA() {
	s := g.site()
	if secret := g.credential(s); secret != history.VaultToken {
		g.add(s, &history.SupplyCA{Secret: secret, Lifetime: g.caLifetime()})
	}
}

func (g *generator) secret(s *site) string { return pick(g, g.credential(s), g.certificate(s).Name) }

func (g *generator) damageSecret() {
	s := g.site()
	if g.chance(0.25) {
		g.add(s, &history.BlankSecret{Secret: g.secret(s)})
		return
	}
	g.add(s, &history.DeleteSecret{Secret: g.secret(s)})
}

func (g *generator) revertSecret() {
	s := g.site()
	g.add(s, &history.RevertSecret{Secret: g.secret(s)})
}

// deleteRecords often stops the daemon first, since one that runs may put a record back from its memory.
func (g *generator) deleteRecords() {
	g.whileStopped(g.site(), 0.4, &history.DeleteRecords{Pick: g.random.IntN(60), Blank: g.chance(0.15)})
}

func (g *generator) changePolicy() {
	s := g.site()
	secret := g.credential(s)
	set := &history.SetPolicy{Secret: secret, Policy: g.policy()}
	g.add(s, pick[history.Action](g, set, set, set, &history.LiftPolicy{Secret: secret}, &history.RemovePolicy{Secret: secret}))
}

func (g *generator) permit() {
	s := g.site()
	replaces := &history.AllowReplacing{Secret: g.credential(s), Issuer: g.issuer(s).Name}
	g.add(s, pick[history.Action](g, replaces, &history.AllowAdopting{Secret: g.secret(s)}))
}

func (g *generator) renew() {
	s := g.site()
	g.add(s, &history.Renew{Certificate: g.certificate(s).Name})
}

func (g *generator) revoke() {
	s := g.site()
	g.whileStopped(s, 0.2, &history.Revoke{Certificate: pick(g, g.leaf(s), g.leaf(s), g.certificate(s)).Name})
}

// revokeFile has a namespace revoke a certificate of its own, or of any other namespace, by a file or a serial number.
func (g *generator) revokeFile() {
	s, owner := g.site(), pick(g, g.sites...)
	certificate := pick(g, g.leaf(owner), g.leaf(owner), g.certificate(owner))
	action := &history.RevokeFile{Secret: certificate.Name, Earlier: pick(g, 0, 0, 1), Issuer: certificate.Issuer}
	switch {
	case s == owner:
	case s == g.platform():
		action.From, action.Issuer = owner.name, owner.issuers[0].Remote
	default:
		action.From, action.Issuer = owner.name, s.issuers[0].Name
	}
	g.add(s, pick[history.Action](g, action, (*history.RevokeSerial)(action)))
}

func (g *generator) rotate() {
	s := g.site()
	issuer := g.issuer(s)
	if issuer.CA == "" {
		s, issuer = g.platform(), g.issuer(g.platform())
	}
	if issuer.Vault {
		g.add(s, &history.RotateVault{Lifetime: g.caLifetime()})
		return
	}
	g.add(s, pick(g, &history.RotateCA{Issuer: issuer.Name}, &history.RotateCA{Issuer: issuer.Name}, &history.RotateCA{Issuer: issuer.Name},
		&history.RotateCA{Issuer: issuer.Name, Compromised: true}, &history.RotateCA{Issuer: issuer.Name, Compromised: true},
		&history.RotateCA{Issuer: issuer.Name, DropPrevious: true, Force: g.chance(0.5)}))
}

// dropUnderTenant rotates the shared CA and drops its previous roots, often while a tenant is stopped or has lost its rule.
func (g *generator) dropUnderTenant() {
	if len(g.sites) == 1 {
		return
	}
	tenant := pick(g, g.sites[1:]...)
	shared := tenant.issuers[0].Remote
	switch {
	case !tenant.stopped && g.chance(0.5):
		tenant.stopped = true
		g.add(tenant, &history.Stop{})
	case g.chance(0.3):
		g.changeTenants()
	}
	g.add(g.platform(), &history.RotateCA{Issuer: shared})
	g.add(g.platform(), &history.RotateCA{Issuer: shared, DropPrevious: true, Force: g.chance(0.3)})
	if tenant.stopped && g.chance(0.7) {
		tenant.stopped = false
		g.add(tenant, &history.Start{})
	}
}

func (g *generator) changeTenants() {
	if len(g.sites) == 1 {
		return
	}
	tenant := pick(g, g.sites[1:]...)
	shared := tenant.issuers[0].Remote
	add := &history.AddTenant{Tenant: tenant.name, Issuer: pick(g, shared, shared, g.issuer(g.platform()).Name)}
	g.add(g.platform(), pick[history.Action](g, add, add, &history.RemoveTenant{Tenant: tenant.name, Issuer: shared}))
}

func (g *generator) backUpOrRestore() {
	s := g.site()
	if len(s.backups) == 0 || g.chance(0.3) {
		g.backUp(s)
		return
	}
	g.whileStopped(s, 0.3, &history.Restore{File: pick(g, s.backups...), Racing: g.chance(0.2)})
}

func (g *generator) backUp(s *site) {
	file := pick(g, "monday", "tuesday")
	if !slices.Contains(s.backups, file) {
		s.backups = append(s.backups, file)
	}
	g.add(s, &history.Backup{File: file})
}

// whileStopped adds an action, with the given chance while the daemon is stopped. Another move may then come before it starts again.
func (g *generator) whileStopped(s *site, chance float64, action history.Action) {
	if s.stopped || !g.chance(chance) {
		g.add(s, action)
		return
	}
	g.add(s, &history.Stop{})
	s.stopped = true
	g.add(s, action)
	if g.chance(0.5) {
		pick(g, g.swarm...).add(g)
	}
	if g.chance(0.2) {
		g.add(s, &history.Once{})
	}
	g.add(s, &history.Start{})
	s.stopped = false
}

// loseNamespace has an admin uninstall certlet or lose everything, and begin again.
func (g *generator) loseNamespace() {
	s := g.site()
	if len(s.backups) == 0 || g.chance(0.5) {
		g.backUp(s)
	}
	loss := pick[history.Action](g, &history.Wipe{}, &history.Wipe{}, &history.Purge{}, &history.Purge{Keys: true})
	g.add(s, loss)
	_, wiped := loss.(*history.Wipe)
	restore := &history.Restore{File: pick(g, s.backups...)}
	switch {
	case g.chance(0.2):
		g.add(s, &history.Start{})
		g.add(s, restore)
	case wiped || g.chance(0.5):
		g.add(s, restore)
		g.add(s, &history.Start{})
	default:
		g.add(s, &history.Start{})
	}
	s.stopped = false
}

func (g *generator) stopOrStart() {
	s := g.site()
	s.stopped = !s.stopped
	if s.stopped {
		g.add(s, &history.Stop{})
		return
	}
	g.add(s, &history.Start{})
}

func (g *generator) runOnce() {
	s := g.site()
	s.stopped = true
	g.add(s, &history.Once{})
}

func (g *generator) crash() {
	g.hurried = true
	g.add(g.site(), &history.Crash{AfterWrites: g.random.IntN(8)})
	g.hurried = false
}

func (g *generator) disturbWatches() {
	g.add(g.platform(), &history.DisturbWatches{Lag: pick(g, 0, 100*time.Millisecond, time.Second)})
}

func (g *generator) startPod() { g.add(g.platform(), &history.StartPod{}) }

func (g *generator) disturbVault() {
	if g.hasVault {
		g.add(g.platform(), &history.SetVault{State: pick(g, history.VaultStates()...)})
	}
}

func (g *generator) wait() {
	switch {
	case g.chance(0.12):
		g.add(g.platform(), &history.WaitForCAEnd{})
	case g.chance(0.15):
		g.add(g.platform(), &history.Wait{For: pick(g, 180*day, 365*day)})
	default:
		g.add(g.platform(), &history.Wait{For: pick(g, time.Second, 11*time.Minute, time.Hour, time.Hour, 2*time.Hour, day, 8*day, 28*day,
			35*day, 85*day)})
	}
}
