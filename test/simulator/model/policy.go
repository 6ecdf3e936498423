package model

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

const (
	// tenantLimit is the most that a rule with no maxDuration gives a tenant.
	tenantLimit = 90 * history.Day
	// backdating is more than any CA here dates a certificate back.
	backdating = 5 * time.Minute
)

// guard is what an admin last said about a Secret's policy.
type guard struct {
	// policy is nil for "none".
	policy *history.Policy
	// read means that certlet cannot have missed it, so it binds whatever is signed from now on.
	read bool
	// recorded means that certlet has had the time to store it, so it outlasts the annotation.
	recorded bool
}

// inForce returns the policy that binds, or nil. The guard may be nil.
func (g *guard) inForce() *history.Policy {
	if g == nil || !g.read {
		return nil
	}
	return g.policy
}

func (s *secretRecord) setPolicy(policy *history.Policy, ns *view.Namespace) {
	// A certlet that starts later reads the Secret before it signs. One that runs may have a cache that is behind.
	s.guard = &guard{policy: policy, read: !ns.Running}
	s.policyEdited = true
	if policy == nil {
		s.everLifted = true
		return
	}
	s.policies = append(s.policies, *policy)
}

// noteLapsedGuards forgets each policy whose annotation went before certlet could store it.
func (m *Model) noteLapsedGuards() {
	for p, secret := range m.secrets {
		if secret.guard != nil && !secret.guard.recorded && m.secretAt(p).Annotation(view.PolicyAnnotation) == "" {
			secret.guard = nil
		}
	}
}

// allows judges a certificate's names, subject and lifetime by a policy. The asker is the namespace that gets it.
func allows(policy history.Policy, cert *x509.Certificate, asker string, isTenant bool) bool {
	allIn := func(domains ...string) bool {
		return !slices.ContainsFunc(cert.DNSNames, func(name string) bool {
			return !slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix(name, "."+domain) })
		})
	}
	name := ownCommonName(cert)
	// The rule for tenants lists them by name, so in a tenant's own policy it is for that namespace too.
	isListed := hasSharedRule(policy, asker)
	switch {
	case policy.Unrestricted && !isTenant:
		return true
	case len(cert.Subject.Organization) > 0:
		return false
	case len(cert.URIs) > 0:
		// Only a pod has an identity and no DNS name.
		return policy.Own && !isTenant && !cert.IsCA && len(cert.DNSNames) == 0
	case !isTenant && !cert.IsCA && name == "" && allIn("pki.svc", "pki.svc.cluster.local"):
		return true
	case slices.Contains(policy.Added, asker) && !cert.IsCA && name == "" && allIn(asker+".example"):
		return true
	case !isListed && (isTenant || !policy.Own):
		return false
	case policy.MaxDuration != 0 && lifetime(cert) > policy.MaxDuration+backdating:
		return false
	case (cert.IsCA || name != "") && (!policy.Intermediates || !strings.HasSuffix(name, " CA")):
		return false
	}
	return allIn(asker+".example") || policy.AnyName && allIn("example")
}

// ownCommonName is empty if the common name only repeats a DNS name. certlet adds such a name where a CA needs a subject.
func ownCommonName(cert *x509.Certificate) string {
	if slices.Contains(cert.DNSNames, cert.Subject.CommonName) {
		return ""
	}
	return cert.Subject.CommonName
}

func lifetime(cert *x509.Certificate) time.Duration { return cert.NotAfter.Sub(cert.NotBefore) }

// checkSigning judges a certificate that has just been signed. The previous one in its Secret may be nil.
func (m *Model) checkSigning(h, previous *handout) {
	m.checkNotWithdrawnKeys(h)
	m.checkPolicies(h)
	m.checkPodID(h)
	if h.in.namespace != h.signer.home.namespace {
		m.checkTenantDefaults(h, previous)
	}
	if issuer := m.before.Namespaces[h.issuer.namespace].Issuers[h.issuer.name]; issuer != nil && issuer.HasPolicy {
		stays := m.routeFrom(h.issuer)[0].issuer
		wasRead := m.before.Namespaces[h.issuer.namespace].Settled
		m.check(MisplacedPolicyIgnored, !wasRead || stays == nil || !stays.HasPolicy,
			"Issuer %s has a policy on its ConfigMap, and signed", h.issuer)
	}
}

func (m *Model) checkPolicies(h *handout) {
	site := h.signer.home.namespace
	forbids := func(policy *history.Policy) bool {
		return policy != nil && !allows(*policy, h.cert(), h.in.namespace, h.in.namespace != site)
	}
	for _, a := range m.authoritiesOn(h.path[1:]) {
		policy := record(m.secrets, a.home).guard.inForce()
		if a.home.namespace != site || policy == nil {
			continue
		}
		// A key that has left its Secret may keep the policy that it had there, or follow the Secret's. Either will do.
		forbidden := forbids(policy) && (m.holds(a) || forbids(a.lastPolicy))
		if a == h.signer {
			m.check(SignedAgainstPolicy, !forbidden, "%s, for %q, is outside the policy on Secret %s", h, h.cert().Subject, a.home)
		} else if !record(m.secrets, h.signer.home).everLifted && !policy.Unrestricted {
			m.check(SignedAgainstInherited, !forbidden, "%s, for %q, is outside the policy on Secret %s, further up its chain",
				h, h.cert().Subject, a.home)
		}
	}
}

func (m *Model) checkTenantDefaults(h, previous *handout) {
	if policy := record(m.secrets, h.signer.home).guard.inForce(); policy != nil && policy.MaxDuration == 0 {
		m.check(TenantTooLong, lifetime(h.cert()) <= tenantLimit+backdating, "%s lasts until %s, under a rule with no maxDuration",
			h, h.cert().NotAfter)
	}
	// No rule here lists usages. An intermediate that exists is renewed as it is.
	if h.cert().IsCA && previous == nil {
		m.check(TenantCAForClients, slices.Equal(h.cert().ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}),
			"%s is a tenant's intermediate that is not for server auth alone", h)
	}
}

// checkPodID sees that no Certificate gets a pod's identity from the CA that the pods trust. A run of --once knows of no pods.
func (m *Model) checkPodID(h *handout) {
	podsCA := place{history.Platform, history.BuiltIn}
	servesPods := m.before.Namespaces[history.Platform].Running && m.now.Namespaces[history.Platform].Running
	if len(h.cert().URIs) == 0 || h.in.name == "" || !servesPods || record(m.issuers, podsCA).credential != podsCA.name {
		return
	}
	root := m.authorityOf(h.path[len(h.path)-1])
	forged := root != nil && root.home == podsCA && m.holds(root) && h.signer.home.namespace == history.Platform
	m.check(PodIDForged, !forged, "%s has the identity %s, from the pods' own CA", h, h.cert().URIs[0])
}

// checkStaysGuarded sees that a Secret has not moved from an Issuer whose policy restricts its namespace to one that never had such
// a policy.
func (m *Model) checkStaysGuarded(h, previous *handout) {
	from := record(m.secrets, previous.signer.home).guard
	if previous.issuer == h.issuer || previous.rerouted || from.inForce() == nil || from.inForce().Unrestricted || !from.recorded ||
		previous.signer.home.namespace != h.in.namespace || !previous.noted.known() || m.wasLetOutOfPolicy(previous.issuer) {
		return
	}
	guarded := m.everRestricted(m.routeFrom(h.issuer), h.in.namespace) ||
		slices.ContainsFunc(m.authoritiesOn(h.path[1:]), func(a *authority) bool { return m.hasRestricted(a.home, h.in.namespace) })
	m.check(SecretLeftPolicy, guarded || record(m.secrets, h.in).adopted, "Secret %s moved from Issuer %s, which has a policy, to %s",
		h.in, previous.issuer.name, h.issuer.name)
}

// wasLetOutOfPolicy reports whether an Issuer names a credential with no policy, to which an admin has let it move.
// The policy stays with the earlier credential, so the Issuer has none any more.
func (m *Model) wasLetOutOfPolicy(issuer place) bool {
	credential := m.routeFrom(issuer)[0].credential()
	return slices.Contains(record(m.issuers, issuer).permitted, credential.name) && record(m.secrets, credential).guard.inForce() == nil
}

func (m *Model) everGuarded(r route) bool {
	return slices.ContainsFunc(r, func(h hop) bool {
		return h.credential().name != "" && len(record(m.secrets, h.credential()).policies) > 0
	})
}

// everRestricted is everGuarded, but leaves out the policies that give the asking namespace all that it would get with no policy.
func (m *Model) everRestricted(r route, asker string) bool {
	return slices.ContainsFunc(r, func(h hop) bool { return h.credential().name != "" && m.hasRestricted(h.credential(), asker) })
}

func (m *Model) hasRestricted(credential place, asker string) bool {
	return slices.ContainsFunc(record(m.secrets, credential).policies, func(policy history.Policy) bool {
		return !policy.Unrestricted || credential.namespace != asker
	})
}
