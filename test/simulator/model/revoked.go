package model

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// revocation is an order from someone who has the right to give it: the certificate's holder, or the admin of its CA.
type revocation struct {
	of *handout
	// by is the Issuer that the command went to.
	by place
	// done is that the CA has revoked the certificate. It is nil until then.
	done *fact
	// leaked is that the key must not be certified again.
	leaked *fact
	// owed means that certlet has all that it needs to carry the order out, so it counts as done once certlet has settled.
	owed bool
	// unanswered means that the command gave up before Vault could answer, so only the status can tell what became of it.
	unanswered bool
	// onlyInBundles means that certlet's record may be gone, and has yet to be rebuilt from a published CRL.
	onlyInBundles bool
	// listedUntil is how long its entry in the CRL may be needed.
	listedUntil time.Time
	// overdueSince is the date of the first CRL that listed it after that. RFC 5280 asks for one such CRL, however late it comes.
	overdueSince time.Time
}

func (m *Model) orderRevocation(ns *view.Namespace, cert *x509.Certificate, issuer string, outcome view.Outcome) {
	h := m.handoutOf(cert)
	if h == nil || ns.Name != h.in.namespace && ns.Name != h.signer.home.namespace {
		return
	}
	h.mayBeRevoked = true
	r := &revocation{of: h, by: place{ns.Name, issuer}, listedUntil: cert.NotAfter}
	m.revocations = append(m.revocations, r)
	if outcome.Exit == view.ExitYes {
		r.done = m.learn(h.signer.home.namespace)
	}
	if outcome.Exit == view.ExitError || h.rerouted || r.by != h.issuer && r.by != h.origin {
		return
	}
	r.leaked = m.learn(ns.Name)
	r.owed = r.by == h.origin && h.noted.known() && m.canSignWith(h.signer)
	r.unanswered = h.signer.outside && (!ns.Running || m.now.Vault.State == history.VaultSealed || m.now.Vault.State == history.VaultSlow)
}

// orderRevocationBySerial promises less than orderRevocation, since certlet cannot bar a key that it does not see, nor tell
// whether the Issuer has signed that number at all.
func (m *Model) orderRevocationBySerial(ns *view.Namespace, cert *x509.Certificate, issuer string, outcome view.Outcome) {
	h := m.handoutOf(cert)
	if h == nil || ns.Name != h.in.namespace && ns.Name != h.signer.home.namespace {
		return
	}
	h.mayBeRevoked = true
	h.namedBySerial = true
	r := &revocation{of: h, by: place{ns.Name, issuer}, listedUntil: cert.NotAfter}
	m.revocations = append(m.revocations, r)
	isRightIssuer := r.by == h.origin && h.noted.known() && !h.rerouted && !h.dropped
	if outcome.Exit == view.ExitYes && isRightIssuer && h.path.validAt(m.now.Now) {
		r.done = m.learn(ns.Name)
	}
}

// noteRevocations sees which orders have been carried out, and that nothing else was revoked.
func (m *Model) noteRevocations() {
	for _, h := range m.handouts {
		if m.now.Now.Before(h.cert().NotAfter) && m.isListed(h) {
			m.check(RevokedUnasked, h.mayBeRevoked, "%s is revoked, and neither its holder nor its CA's admin asked for that", h)
		}
	}
	for _, r := range m.revocations {
		h, site := r.of, r.of.signer.home.namespace
		settled := m.now.Namespaces[site].Settled
		works := m.works(m.routeFrom(h.origin)) && !h.rerouted && !h.dropped && m.canSignWith(h.signer)
		if r.done == nil && (m.isListed(h) || r.owed && works) {
			r.done = m.learn(site)
		}
		if r.onlyInBundles {
			r.listedUntil = m.lastLeafEnd(h.signer)
		}
		if crl := m.crlWith(h); crl == nil || !crl.ThisUpdate.After(r.listedUntil) {
			r.overdueSince = time.Time{}
		} else if r.overdueSince.IsZero() {
			r.overdueSince = crl.ThisUpdate
		}
		r.onlyInBundles = r.onlyInBundles && !works
		r.owed = r.owed && !settled && m.canSignWith(h.signer) && m.now.Namespaces[site].Issuers[h.origin.name] != nil
	}
}

// isListed reports whether Vault or any published CRL names a handout.
func (m *Model) isListed(h *handout) bool {
	return m.crlWith(h) != nil || slices.ContainsFunc(m.now.Vault.Revoked, h.cert().Equal)
}

// crlWith returns the latest CRL in its CA's namespace that lists a handout, or nil.
func (m *Model) crlWith(h *handout) *x509.RevocationList {
	var latest *x509.RevocationList
	for _, target := range m.now.Namespaces[h.signer.home.namespace].Targets {
		for _, crl := range target.CRLs {
			if lists(crl, h.cert()) && m.signatures.signedCRL(h.signer.cert, crl) && (latest == nil || crl.ThisUpdate.After(latest.ThisUpdate)) {
				latest = crl
			}
		}
	}
	return latest
}

func (m *Model) lastLeafEnd(a *authority) time.Time {
	var last time.Time
	for _, h := range m.handouts {
		if h.signer == a && h.cert().NotAfter.After(last) {
			last = h.cert().NotAfter
		}
	}
	return last
}

func (m *Model) compromised() []*authority {
	var all []*authority
	for _, a := range m.authorities {
		if a.compromised.known() && m.now.Now.Before(a.cert.NotAfter) {
			all = append(all, a)
		}
	}
	return all
}

// checkNotWithdrawnKeys judges the two keys in a certificate that has just been signed: its own and its CA's.
func (m *Model) checkNotWithdrawnKeys(h *handout) {
	for _, a := range m.compromised() {
		// What was signed in the moment before the rotation may be seen only after it.
		if m.before.Now.After(a.compromisedAt) {
			m.check(CompromisedSigns, h.signer != a, "%s was signed with a compromised key from Secret %s", h, a.home)
		}
	}
	for _, r := range m.revocations {
		knows := r.by.namespace == h.in.namespace || r.by.namespace == h.signer.home.namespace
		if r.leaked.known() && knows && m.now.Now.Before(r.of.cert().NotAfter) {
			m.check(LeakedKeyCertified, view.KeyOf(h.cert()) != view.KeyOf(r.of.cert()), "%s has the key of one that revoke named", h)
		}
	}
}

// checkWithdrawn sees that what admins have withdrawn is refused by the clients of a namespace.
func (m *Model) checkWithdrawn(ns *view.Namespace) {
	for _, r := range m.revocations {
		m.checkListed(ns, r)
		if r.by.namespace == ns.Name && m.now.Now.Before(r.of.cert().NotAfter) {
			m.checkPending(ns, r)
		}
	}
	for _, a := range m.compromised() {
		m.checkUnpublished(ns, a)
	}
}

// entryGrace is how long an entry may outlast its use. The manual promises two weeks.
const entryGrace = 45 * history.Day

func (m *Model) checkListed(ns *view.Namespace, r *revocation) {
	h := r.of
	if !r.done.known() {
		return
	}
	for _, c := range m.servedClientsOf(ns, h.origin) {
		crl := m.currentCRL(c.target, h.signer.cert)
		switch {
		case crl == nil || !c.wantsCRLs:
			// With no CRL, a client that checks refuses the certificate, and one that does not check was promised nothing.
		case m.now.Now.Before(h.path.end()) && !h.dropped:
			m.check(MissingFromCRL, lists(crl, h.cert()), "%s was revoked, and the CRL in %s does not list it", h, c.place)
		case !r.overdueSince.IsZero() && crl.ThisUpdate.Sub(r.overdueSince) > entryGrace && m.mayForgetEntries(h.signer) && !h.namedBySerial:
			m.check(EntryLingers, !lists(crl, h.cert()), "a CRL of %s in %s still lists %s, which was needed until %s",
				crl.ThisUpdate, c.place, h, r.listedUntil)
		}
	}
}

// mayForgetEntries reports whether certlet can still tell when a CA's last leaf ends. After two losses it must take the safe side.
func (m *Model) mayForgetEntries(a *authority) bool {
	return record(m.sites, a.home.namespace).losses < 2
}

func (m *Model) checkPending(ns *view.Namespace, r *revocation) {
	h, issuer := r.of, ns.Issuers[r.by.name]
	holders := writersOf(ns, h.in.name)
	if r.unanswered && r.done == nil && issuer != nil && !h.rerouted {
		reported := issuer.Troubled || slices.ContainsFunc(holders, func(c *view.Certificate) bool { return c.Troubled })
		m.check(PendingUnreported, reported, "Vault has not revoked %s, and neither its Issuer nor its Certificate says so", h)
	}
	// certlet may try the first Issuer first, and a slow Vault takes longer to fail than a namespace takes to settle.
	hadTime := ns.Calm || m.now.Vault.State != history.VaultSlow
	if hadTime && r.leaked.known() && h.in.namespace == ns.Name && len(holders) == 1 && m.fallbackCanIssue(ns, holders[0]) {
		cert := m.secretAt(h.in).Cert()
		// A certificate that nobody can revoke stays, so that asking again does not hit its successor. certlet must say so.
		refused := !h.signer.outside && !m.canSignWith(h.signer) && holders[0].Troubled
		m.check(LeakedKeyInUse, refused || cert == nil || !cert.Equal(h.cert()),
			"revoke named %s, which is still in use though the fallback works", h)
	}
}

func (m *Model) checkUnpublished(ns *view.Namespace, a *authority) {
	isTold := func(issuer string) bool { return m.isTold(place{ns.Name, issuer}, a) }
	for _, c := range m.clients(ns) {
		// A tenant's Bundle may also have the root from an Issuer that has not heard the news.
		if !slices.ContainsFunc(c.issuers, func(issuer string) bool { return !isTold(issuer) }) {
			m.check(CompromisedPublished, !hasKey(c.target.Roots, a.key), "%s has a compromised root from Secret %s", c.place, a.home)
		}
	}
	for name, certificate := range sorted(ns.Certificates) {
		secret := ns.Secrets[certificate.Spec.SecretName]
		if secret.Annotation(view.CertificateAnnotation) == name && isTold(secret.Annotation(view.IssuerAnnotation)) {
			m.check(CompromisedPublished, !hasKey(secret.Roots, a.key), "ca.crt of Certificate %s/%s has a compromised root from Secret %s",
				ns.Name, name, a.home)
		}
	}
}
