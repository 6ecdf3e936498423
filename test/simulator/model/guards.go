package model

import (
	"bytes"
	"slices"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// issuerRecord is what the model remembers of an Issuer, also while there is none of that name.
type issuerRecord struct {
	// credential is the Secret to which a guarded Issuer is bound, or empty.
	credential string
	// boundUntil is the end of that Secret's CA. It is zero for Vault's token.
	boundUntil time.Time
	// permitted are the Secrets whose certlet.io/replaces has not been used yet.
	permitted []string

	// hadRoots are the keys of the CAs that it has had with good right.
	hadRoots map[view.Key]bool

	// first is the credential that it was first seen with, and changed is whether it has had another.
	first   string
	changed bool

	// heardAt is when a remote Issuer was last seen to work.
	heardAt time.Time
}

// permit lifts the binding until the Issuer is seen to have moved, since the model cannot tell when certlet uses the permission.
func (i *issuerRecord) permit(secret string) {
	i.permitted = append(i.permitted, secret)
	i.credential = ""
}

func (m *Model) noteIssuers(ns *view.Namespace) {
	for name, issuer := range ns.Issuers {
		kept, credential := record(m.issuers, place{ns.Name, name}), "secret "+issuer.Spec.Credential()
		kept.changed = kept.changed || kept.first != "" && kept.first != credential
		if kept.first == "" {
			kept.first, kept.hadRoots = credential, map[view.Key]bool{}
		}
		if issuer.Spec.Remote != nil && m.works(m.routeFrom(place{ns.Name, name})) {
			kept.heardAt = m.now.Now
		}
		isRedirected := kept.credential != "" && kept.credential != issuer.Spec.Credential()
		if secret := ns.Secrets[issuer.Spec.Credential()]; secret != nil && !isRedirected {
			for _, ca := range slices.Concat(secret.Chain, secret.Roots) {
				kept.hadRoots[view.KeyOf(ca)] = true
			}
		}
	}
}

// noteRestore lifts each binding that a backup has just contradicted. A restore is an admin's doing, and not a writer's.
func (m *Model) noteRestore(ns *view.Namespace) {
	site := record(m.sites, ns.Name)
	if !site.restored {
		return
	}
	site.restored = false
	for name, issuer := range ns.Issuers {
		if kept := record(m.issuers, place{ns.Name, name}); kept.credential != issuer.Spec.Credential() {
			kept.credential = ""
		}
	}
	for name, secret := range ns.Secrets {
		if issuer := secret.Annotation(view.ReplacesAnnotation); issuer != "" {
			record(m.issuers, place{ns.Name, issuer}).permit(name)
		}
	}
}

func (m *Model) checkGuardedIssuers(ns *view.Namespace) {
	for name, issuer := range sorted(ns.Issuers) {
		id := place{ns.Name, name}
		if issuer.HasPolicy {
			m.check(MisplacedPolicyIgnored, issuer.Troubled, "Issuer %s has a policy on its ConfigMap, and its status says nothing", id)
		}

		kept := record(m.issuers, id)
		expired := !kept.boundUntil.IsZero() && m.now.Now.After(kept.boundUntil)
		if expired || !m.isGuarded(id, kept.credential) {
			kept.credential = ""
		}
		if kept.credential != "" && kept.credential != issuer.Spec.Credential() {
			m.checkNotRedirected(ns, id, issuer, kept.credential)
		} else if issuer.Ready {
			m.bind(id, issuer.Spec.Credential())
		}
	}
}

// isGuarded reports whether an Issuer with this credential needs certlet.io/replaces to get another.
func (m *Model) isGuarded(issuer place, credential string) bool {
	if credential == "" {
		return false
	}
	return issuer.name == history.BuiltIn || record(m.secrets, place{issuer.namespace, credential}).guard.inForce() != nil
}

func (m *Model) bind(issuer place, credential string) {
	kept := record(m.issuers, issuer)
	kept.permitted = slices.DeleteFunc(kept.permitted, func(secret string) bool { return secret == credential && kept.changed })
	if len(kept.permitted) > 0 || !m.isGuarded(issuer, credential) {
		return
	}
	kept.credential, kept.boundUntil = credential, time.Time{}
	if ca := m.secretAt(place{issuer.namespace, credential}).Cert(); ca != nil {
		kept.boundUntil = ca.NotAfter
	}
}

func (m *Model) checkNotRedirected(ns *view.Namespace, id place, issuer *view.Issuer, bound string) {
	m.check(IssuerRedirected, !issuer.Ready, "the guarded Issuer %s had Secret %s, and is Ready with %q, with no certlet.io/replaces",
		id, bound, issuer.Spec.Credential())

	// A root that the Issuer was trusted by before it was redirected may stay.
	root := ns.Secrets[issuer.Spec.Credential()].Cert()
	if root == nil || record(m.issuers, id).hadRoots[view.KeyOf(root)] {
		return
	}
	for _, c := range m.clients(ns) {
		if slices.Equal(c.issuers, []string{id.name}) {
			m.check(ForeignRootPublished, !hasKey(c.target.Roots, view.KeyOf(root)), "%s has the root in Secret %s, which no admin brought to %s",
				c.place, issuer.Spec.Credential(), id)
		}
	}
}

// checkGuardedRoots sees that no spec has changed the Secret of a root with a policy, other than by renewing it.
func (m *Model) checkGuardedRoots(ns *view.Namespace) {
	for name, secret := range sorted(ns.Secrets) {
		kept, before := m.secrets[place{ns.Name, name}], m.before.Namespaces[ns.Name].Secrets[name]
		if kept == nil || kept.guard.inForce() == nil || kept.adopted || before == secret {
			continue
		}
		old, next := before.Cert(), secret.Cert()
		if old == nil || next == nil || !old.IsCA || !m.signatures.signed(old, old) || kept.overwritten {
			continue
		}
		sameRoot := next.IsCA && bytes.Equal(next.RawSubject, next.RawIssuer) && slices.Equal(next.DNSNames, old.DNSNames)
		copied := secret.Annotation(history.CopyAnnotation) != "" && before.Annotation(history.CopyAnnotation) == ""
		m.check(GuardedRootEdited, sameRoot && !copied,
			"a spec changed the guarded root's Secret %s/%s, which has no certlet.io/adopt", ns.Name, name)
	}
	for p, kept := range m.secrets {
		kept.overwritten = kept.overwritten && (p.namespace != ns.Name || !ns.Settled)
	}
}
