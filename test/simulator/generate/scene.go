package generate

import (
	"time"

	"github.com/certlet/certlet/test/simulator/history"
)

const day = history.Day

// setScene adds the steps that build a small world that works: a few Issuers, leaves and Bundles, and perhaps tenants.
func (g *generator) setScene() {
	g.hurried = true
	platform := &site{name: history.Platform}
	g.sites = []*site{platform}
	g.addIssuers(platform)

	shared := g.issuer(platform)
	count := g.countTenants()
	// Some platforms list their tenants with certlet tenant add, in an earlier policy or in none.
	onboards := count > 0 && g.chance(0.25)
	if count > 0 && !onboards {
		policy := g.policy()
		policy.Own, policy.Tenants = true, true
		policy.AnyName = g.chance(0.5)
		g.add(platform, &history.SetPolicy{Secret: credentialOf(shared), Policy: policy})
	} else if g.chanceIn(guards, 0.9, 0.35) {
		g.add(platform, &history.SetPolicy{Secret: credentialOf(shared), Policy: g.policy()})
	}
	g.addUsers(platform)

	for _, name := range []string{history.Shop, history.Bank}[:count] {
		tenant := &site{name: name}
		g.sites = append(g.sites, tenant)
		if onboards {
			// The command needs the Issuer's CA.
			g.steps[len(g.steps)-1].Hurried = false
			g.add(platform, &history.AddTenant{Tenant: name, Issuer: shared.Name})
		}
		g.add(tenant, &history.Start{})
		g.addIssuer(tenant, history.ApplyIssuer{Name: "platform", Remote: shared.Name})
		if !shared.Vault && g.chance(0.3) {
			g.addCA(tenant, "inter", "platform", 0)
		}
		g.addUsers(tenant)
	}
	g.hurried = false
	g.steps[len(g.steps)-1].Hurried = false
}

func (g *generator) countTenants() int {
	switch g.topic {
	case tenants:
		return pick(g, 1, 1, 2)
	case vault:
		return pick(g, 0, 0, 0, 1, 2, 2)
	}
	return pick(g, 0, 0, 0, 0, 0, 1)
}

func (g *generator) addIssuers(s *site) {
	builtIn := history.ApplyIssuer{Name: history.BuiltIn, CA: history.BuiltIn}
	first := pick(g, "built in", "root", "root", "supplied")
	if g.chanceIn(vault, 1, 0.08) {
		first = "vault"
	}
	switch first {
	case "built in":
		s.issuers = append(s.issuers, builtIn)
	case "root":
		g.addRoot(s, "root")
	case "supplied":
		g.add(s, &history.SupplyCA{Secret: "corp", Lifetime: g.caLifetime()})
		g.addIssuer(s, history.ApplyIssuer{Name: "corp", CA: "corp"})
	case "vault":
		g.hasVault = true
		g.addIssuer(s, history.ApplyIssuer{Name: "vault", Vault: true})
	}
	if parent := s.issuers[0]; !parent.Vault && g.chanceIn(guards, 0.5, 0.3) {
		g.addCA(s, "inter", parent.Name, pick(g, 0, 365*day))
	}
	if s.issuers[0] != builtIn && g.chance(0.2) {
		s.issuers = append(s.issuers, builtIn)
	}
}

func (g *generator) caLifetime() time.Duration { return pick(g, 0, 0, 20*day, 120*day) }

func (g *generator) addIssuer(s *site, issuer history.ApplyIssuer) {
	s.issuers = append(s.issuers, issuer)
	g.add(s, &issuer)
}

func (g *generator) addRoot(s *site, name string) {
	g.add(s, &history.ApplyIssuer{Name: "self"})
	g.addCA(s, name, "self", pick(g, 0, 365*day, 3650*day, 3650*day))
}

func (g *generator) addCA(s *site, name, parent string, lifetime time.Duration) {
	g.addCertificate(s, history.ApplyCertificate{Name: name, Issuer: parent, IsCA: true, Duration: lifetime, KeepKey: g.chance(0.1)})
	g.addIssuer(s, history.ApplyIssuer{Name: name, CA: name})
}

func (g *generator) addCertificate(s *site, certificate history.ApplyCertificate) {
	s.certificates = append(s.certificates, certificate)
	g.add(s, &certificate)
}

func (g *generator) addUsers(s *site) {
	g.addCertificate(s, g.newLeaf(s, "web"))
	if g.chance(0.2) {
		g.addCertificate(s, g.newLeaf(s, "db"))
	}
	if g.chance(0.85) {
		g.addBundle(s, "trust")
	}
}

func (g *generator) newLeaf(s *site, name string) history.ApplyCertificate {
	leaf := history.ApplyCertificate{
		Name: name, Issuer: g.issuer(s).Name, Duration: pick(g, 0, 0, 0, 30*day, 30*day, 3650*day), KeepKey: g.chance(0.25),
	}
	if leaf.Issuer != history.BuiltIn && g.chanceIn(vault, 0.5, 0.25) {
		leaf.Fallback = history.BuiltIn
	}
	if s.name != history.Platform && g.chanceIn(tenants, 0.2, 0.03) {
		leaf.With = history.ManyNames
	}
	return leaf
}

func (g *generator) addBundle(s *site, name string) {
	first, last := s.issuers[0], s.issuers[len(s.issuers)-1]
	bundle := history.ApplyBundle{Name: name, Issuer: first.Name, Partner: g.chance(0.25), CRLs: g.chance(0.75)}
	if last.Name != first.Name && g.chance(0.8) {
		bundle.Second = last.Name
	}
	if g.hasVault || s.name != history.Platform {
		bundle.CRLs = g.chance(0.25)
	}
	if bundle.Partner {
		g.add(s, &history.ApplyPartnerRoots{})
	}
	s.bundles = append(s.bundles, bundle)
	g.add(s, &bundle)
}

func (g *generator) policy() history.Policy {
	return history.Policy{
		Own: g.chance(0.7), Tenants: len(g.sites) > 1 && g.chance(0.8), AnyName: g.chance(0.3), Intermediates: g.chance(0.6),
		MaxDuration: pick(g, 0, 0, 30*day, 180*day),
	}
}
