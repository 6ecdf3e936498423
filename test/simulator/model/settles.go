package model

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// The model reads no message, so it cannot follow a remedy. It checks the result of all remedies instead: an object for which
// it knows of no obstacle must be Ready.

const (
	// recordsEach is more Secrets than certlet needs for one object, one key or one revocation.
	recordsEach = 3
	// manyNames is more than a signer is sure to take in one request.
	manyNames = 50
	// vaultMaxTTL is the longest that Vault's role signs for.
	vaultMaxTTL = 100 * history.Day
)

func (m *Model) checkSettled(ns *view.Namespace) {
	m.check(WritesGoOn, !ns.Restless, "certlet in %s goes on writing, minutes after the last step", ns.Name)
	causes := len(m.secrets) + len(m.issuers) + len(m.authorities) + len(m.revocations) + len(m.backups)
	m.check(SecretsPileUp, len(ns.Secrets) <= recordsEach*(causes+1), "%s has %d Secrets", ns.Name, len(ns.Secrets))

	for _, issuer := range sorted(ns.Issuers) {
		m.checkHasStatus(ns, issuer.Object)
		if ns.Calm && m.issuerShouldWork(ns, issuer) {
			m.check(IssuerStuck, issuer.Ready, "Issuer %s/%s has a good CA, and says %s: %s", ns.Name, issuer.Name, issuer.Reason, issuer.Message)
		}
	}
	for _, bundle := range sorted(ns.Bundles) {
		m.checkHasStatus(ns, bundle.Object)
		if ns.Calm && m.bundleShouldWork(ns, bundle.Spec) {
			m.check(BundleStuck, bundle.Ready, "Bundle %s/%s has all its sources, and says %s: %s",
				ns.Name, bundle.Name, bundle.Reason, bundle.Message)
		}
	}
	for _, certificate := range sorted(ns.Certificates) {
		m.checkHasStatus(ns, certificate.Object)
		if ns.Calm {
			m.checkIssued(ns, certificate)
		}
	}
}

func (m *Model) checkHasStatus(ns *view.Namespace, object view.Object) {
	m.check(NoStatus, object.Ready || object.Message != "", "%s/%s is not Ready, and does not say why", ns.Name, object.Name)
}

func (m *Model) issuerShouldWork(ns *view.Namespace, issuer *view.Issuer) bool {
	credential := place{ns.Name, issuer.Spec.Credential()}
	switch {
	case issuer.Invalid || issuer.HasPolicy || record(m.issuers, place{ns.Name, issuer.Name}).changed:
		return false
	case issuer.Name == history.BuiltIn && credential.name != history.BuiltIn:
		return false
	case issuer.Spec.Vault != nil:
		return m.vaultCanSign() && m.secretAt(credential) != nil && !record(m.secrets, credential).disturbed
	}
	return issuer.Spec.CA != nil && m.goodCAIn(credential) != nil
}

// goodCAIn returns the path of the CA in a Secret, or nil if that is missing, about to end, or was ever withdrawn.
func (m *Model) goodCAIn(home place) path {
	secret := m.secretAt(home)
	if secret.Cert() == nil || m.authorityOf(secret.Cert()) == nil || secret.Key != view.KeyOf(secret.Cert()) {
		return nil
	}
	found := path{secret.Cert()}
	if !m.signatures.signed(found[0], found[0]) {
		h := m.handoutOf(secret.Cert())
		if h == nil || h.mayBeRevoked || h.dropped {
			return nil
		}
		found = h.path
	}
	tomorrow := m.now.Now.Add(history.Day)
	// A CA above may have been certified again since, for the same key and a shorter time.
	isSpent := func(a *authority) bool { return m.isBurnt(a) || tomorrow.After(a.cert.NotAfter) }
	if !found.validAt(tomorrow) || slices.ContainsFunc(m.authoritiesOn(found), isSpent) {
		return nil
	}
	return found
}

func (m *Model) bundleShouldWork(ns *view.Namespace, spec view.BundleSpec) bool {
	return !slices.ContainsFunc(spec.Sources, func(source view.Source) bool {
		if source.Issuer == "" {
			return ns.Targets[source.ConfigMap.Name] == nil
		}
		r := m.routeFrom(place{ns.Name, source.Issuer})
		if !m.works(r) {
			return true
		}
		if r.signer().issuer.Spec.Vault != nil {
			return spec.Target.AdditionalFormats.CRL != nil || !m.vaultCanSign()
		}
		return m.goodCAIn(r.signer().credential()) == nil
	})
}

func (m *Model) vaultCanSign() bool {
	roots := m.now.Vault.Roots
	return m.now.Vault.State == history.VaultHealthy && roots[len(roots)-1].NotAfter.Sub(m.now.Now) > vaultMaxTTL
}

func (m *Model) checkIssued(ns *view.Namespace, certificate *view.Certificate) {
	id, last := place{ns.Name, certificate.Name}, record(m.secrets, place{ns.Name, certificate.Spec.SecretName}).last
	// leftOf reports whether more than a part of the last certificate's life is left, or a new one would end no later.
	leftOf := func(part time.Duration, caEnd time.Time) bool {
		return last == nil || last.path.end().Sub(m.now.Now) > lifetime(last.cert())/part || caEnd.Sub(last.path.end()) < history.Day
	}

	first := place{ns.Name, certificate.Spec.Issuer()}
	if certificate.Spec.FallbackIssuerRef.Name == first.name {
		// That spec is not valid.
		return
	}
	if caEnd, can := m.canIssue(first, certificate.Spec); can && m.secretIsFree(ns, certificate) {
		m.check(NotIssued, certificate.Ready, "nothing keeps Certificate %s from being issued, and it says %s: %s",
			id, certificate.Reason, certificate.Message)
		m.check(NotRenewed, !certificate.Ready || leftOf(10, caEnd), "Certificate %s is about to end, and says %s: %s",
			id, certificate.Reason, certificate.Message)
	}
	if m.fallbackCanIssue(ns, certificate) && last != nil {
		caEnd, _ := m.canIssue(place{ns.Name, certificate.Spec.FallbackIssuerRef.Name}, certificate.Spec)
		m.check(FallbackUnused, leftOf(20, caEnd), "Certificate %s ends at %s, and its fallback has not taken over", id, last.path.end())
	}
}

// fallbackCanIssue leaves out all that has to do with a policy, since a refusal by one is no reason to fall back.
func (m *Model) fallbackCanIssue(ns *view.Namespace, certificate *view.Certificate) bool {
	spec := certificate.Spec
	if spec.FallbackIssuerRef.Name == "" || spec.FallbackIssuerRef.Name == spec.Issuer() || spec.IsCA {
		return false
	}
	first := m.routeFrom(place{ns.Name, spec.Issuer()})
	_, can := m.canIssue(place{ns.Name, spec.FallbackIssuerRef.Name}, spec)
	return can && !m.everRestricted(first, ns.Name) && m.secretIsFree(ns, certificate)
}

// secretIsFree reports whether the Secret is new, or is the Certificate's own and stays with the same CAs.
func (m *Model) secretIsFree(ns *view.Namespace, certificate *view.Certificate) bool {
	spec := certificate.Spec
	kept, secret := record(m.secrets, place{ns.Name, spec.SecretName}), ns.Secrets[spec.SecretName]
	switch last := kept.last; {
	case len(writersOf(ns, spec.SecretName)) > 1 || len(kept.policies) > 0 || spec.SecretName == history.BuiltIn:
		return false
	case spec.IsCA && secret == nil && m.hasPolicyBelow(ns, spec.SecretName):
		// The next CA must come from where the last one came, unless someone who may write Secrets consents.
		return false
	case spec.IsCA && secret == nil && m.heldSuppliedCA(ns, spec.SecretName) && m.everGuarded(m.routeFrom(place{ns.Name, spec.Issuer()})):
		// So too if the Secret has inherited a guard, and someone has put another CA there since.
		return false
	case kept.putBack && secret != nil:
		// certlet may take it for someone else's certificate, which it overwrites only with certlet.io/adopt.
		return false
	case last == nil:
		return secret == nil && len(spec.DNSNames) < manyNames
	case last.shape != m.routeFrom(place{ns.Name, spec.Issuer()}).shape() || last.cert().IsCA != spec.IsCA:
		return false
	case len(spec.DNSNames) >= manyNames && last.spec != certificate.Text:
		// A signer may refuse a large request at first. What it has once given, it must renew.
		return false
	default:
		return secret == nil || m.handoutOf(secret.Cert()) == last && secret.Annotation(view.CertificateAnnotation) == certificate.Name
	}
}

func (m *Model) heldSuppliedCA(ns *view.Namespace, secret string) bool {
	for _, a := range m.authorities {
		if a.supplied && a.home == (place{ns.Name, secret}) {
			return true
		}
	}
	return false
}

// hasPolicyBelow reports whether the CA in a Secret has signed a certificate whose own Secret has had a policy.
func (m *Model) hasPolicyBelow(ns *view.Namespace, secret string) bool {
	for _, kept := range m.secrets {
		if kept.last != nil && len(kept.policies) > 0 && kept.last.signer.home == (place{ns.Name, secret}) {
			return true
		}
	}
	return false
}

// canIssue reports whether the model knows of nothing that keeps an Issuer from signing a spec, and when the Issuer's CA ends.
func (m *Model) canIssue(issuer place, spec view.CertificateSpec) (caEnd time.Time, can bool) {
	r := m.routeFrom(issuer)
	troubled := func(h hop) bool { return h.issuer == nil || h.issuer.Troubled || h.issuer.HasPolicy }
	if !m.works(r) || slices.ContainsFunc(r, troubled) || len(r) == maxDepth || len(spec.URIs) > 0 ||
		r.uses(place{issuer.namespace, spec.SecretName}) {
		return time.Time{}, false
	}

	signer := r.signer()
	var cas path
	switch {
	case signer.issuer.Spec.CA != nil:
		cas = m.goodCAIn(signer.credential())
	case signer.issuer.Spec.Vault != nil && m.vaultCanSign() && !spec.IsCA:
		cas = m.now.Vault.Roots[len(m.now.Vault.Roots)-1:]
	}
	wanted := &x509.Certificate{Subject: pkix.Name{CommonName: spec.CommonName}, DNSNames: spec.DNSNames, IsCA: spec.IsCA}
	if cas == nil || slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return mayConstrain(ca, wanted) }) {
		return time.Time{}, false
	}
	return cas.end(), m.surelyAllowed(r, cas, wanted)
}

func mayConstrain(ca, wanted *x509.Certificate) bool {
	if !ca.MaxPathLenZero && len(ca.PermittedDNSDomains) == 0 {
		return false
	}
	return wanted.IsCA || wanted.Subject.CommonName != "" || slices.ContainsFunc(wanted.DNSNames, func(name string) bool {
		return !slices.ContainsFunc(ca.PermittedDNSDomains, func(domain string) bool { return strings.HasSuffix(name, domain) })
	})
}

// surelyAllowed reports whether every policy that certlet may apply allows a certificate.
func (m *Model) surelyAllowed(r route, cas path, wanted *x509.Certificate) bool {
	asker, signer := r[0].namespace, r.signer()
	isTenant := asker != signer.namespace
	own := record(m.secrets, signer.credential()).guard
	if isTenant && (own.inForce() == nil || !own.recorded) {
		return false
	}

	var homes []place
	for _, h := range r {
		homes = append(homes, h.credential())
	}
	for _, a := range m.authoritiesOn(cas) {
		homes = append(homes, a.home)
	}
	for _, home := range homes {
		if home.namespace != signer.namespace || home.name == "" {
			continue
		}
		policies := record(m.secrets, home).policies
		if home == signer.credential() && own != nil && own.recorded {
			policies = nil
			if own.policy != nil {
				policies = []history.Policy{*own.policy}
			}
		}
		if slices.ContainsFunc(policies, func(policy history.Policy) bool { return !allows(policy, wanted, asker, isTenant) }) {
			return false
		}
	}
	return true
}
