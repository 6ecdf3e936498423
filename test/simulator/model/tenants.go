package model

import (
	"slices"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// editTenants follows a certlet tenant command, which changes the policy that is in force and keeps the rest of it.
func (m *Model) editTenants(ns *view.Namespace, name string, edit func(*history.Policy)) {
	issuer := ns.Issuers[name]
	if issuer == nil {
		return
	}
	secret := record(m.secrets, place{ns.Name, issuer.Spec.Credential()})
	policy := history.Policy{Unrestricted: true}
	if secret.guard != nil && secret.guard.policy != nil {
		policy = *secret.guard.policy
	}
	edit(&policy)

	// After a restore or a loss, the model may not know which of the earlier policies certlet has edited.
	isKnown := secret.guard != nil || len(secret.policies) == 0
	secret.setPolicy(&policy, ns)
	if !isKnown {
		secret.guard = nil
	}
}

// hasSharedRule reports whether a policy's rule for all tenants covers a namespace.
func hasSharedRule(policy history.Policy, namespace string) bool {
	return policy.Tenants && namespace != history.Platform && !slices.Contains(policy.Removed, namespace)
}

// checkNoTenantCutOff judges a rotate-ca --drop-previous that has succeeded without --force. home is the Secret of the Issuer's CA.
func (m *Model) checkNoTenantCutOff(issuer, home place) {
	policy := record(m.secrets, home).guard.inForce()
	// What certlet knows of its tenants is in its records alone.
	if policy == nil || record(m.sites, home.namespace).losses > 0 {
		return
	}
	for _, h := range m.handouts {
		tenant := h.in.namespace
		isListed := hasSharedRule(*policy, tenant) || slices.Contains(policy.Added, tenant)
		if h.origin != issuer || tenant == home.namespace || !isListed || !m.isOwed(h) {
			continue
		}
		isInUse := len(writersOf(m.now.Namespaces[tenant], h.in.name)) == 1 && m.handoutOf(m.secretAt(h.in).Cert()) == h
		wasHeard := m.now.Now.Sub(record(m.issuers, h.issuer).heardAt) < history.Day
		root := m.authorityOf(h.path[len(h.path)-1])
		if isInUse && wasHeard && root == h.signer && root.home == home {
			m.check(TenantCutOff, m.holds(root), "--drop-previous took no --force, though %s is in use under a previous root", h)
		}
	}
}
