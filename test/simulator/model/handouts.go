package model

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

// handout is a certificate that a CA signed and someone received. It may be in use anywhere until it ends.
type handout struct {
	// in is its Secret. That has no name for a pod's identity.
	in    place
	chain []*x509.Certificate
	// path leads to the root that it was delivered with.
	path   path
	signer *authority
	// issuer was asked for it, and origin signed it. They differ for a tenant.
	issuer, origin place
	// shape is that of the issuer's route at the time, and spec is the text of the Certificate's.
	shape, spec string
	// noted is that the signer's namespace knows of it.
	noted *fact

	// rerouted means that a writer has since changed an Issuer on its route, which is theirs to do.
	rerouted bool
	// dropped means that an admin has withdrawn a CA above it.
	dropped bool
	// mayBeRevoked means that someone with the right to do so has asked for its revocation.
	mayBeRevoked bool
	// namedBySerial means that such a request gave just its serial number, so its entry in a CRL may last as long as the CA.
	namedBySerial bool
}

func (h *handout) cert() *x509.Certificate { return h.chain[0] }

func (h *handout) String() string {
	if h.in.name == "" {
		return "a pod's certificate"
	}
	return "a certificate from Secret " + h.in.String() + " (valid from " + h.cert().NotBefore.Format(time.DateTime) + ")"
}

// isOwed reports whether clients must still accept it.
func (m *Model) isOwed(h *handout) bool {
	return h.noted.known() && !h.rerouted && !h.dropped && !h.mayBeRevoked && h.path.validAt(m.now.Now)
}

// handoutOf returns nil for a certificate that is self-signed, or nil.
func (m *Model) handoutOf(cert *x509.Certificate) *handout {
	if cert == nil {
		return nil
	}
	return m.bySignature[string(cert.Signature)]
}

// secretRecord is what the model remembers of a Secret that a step has named.
type secretRecord struct {
	// last is the handout that it holds, or held last.
	last *handout
	// disturbed means that an admin has written it or asked for a renewal, and certlet has not yet issued anew.
	disturbed bool
	// overwritten means that an admin has written it since certlet last settled.
	overwritten bool
	adopted     bool
	// putBack means that an admin has put earlier data into it, and certlet has not yet issued anew.
	putBack bool
	// supplied lasts from a step that supplies a CA until that CA is seen.
	supplied bool

	guard *guard
	// policies are all that were ever set on it, and everLifted is whether one was lifted.
	policies   []history.Policy
	everLifted bool
	// policyEdited means that a policy was set or lifted since the namespace was last wiped.
	policyEdited bool

	// stolen is its CA, for which rotate-ca --compromised has yet to be carried out.
	stolen *authority
	// stolenUnlessRefused means that the command failed, so it counts only if the CA has changed by the next look.
	stolenUnlessRefused bool
	// dropping means that its earlier CAs may be withdrawn at any time. If the command succeeded, that ends when certlet has settled.
	dropping, droppingUntilSettled bool
	// verified is the last version that Go accepted.
	verified *view.Secret
}

func (m *Model) noteHandouts(ns *view.Namespace) {
	for _, certificate := range sorted(ns.Certificates) {
		in := place{ns.Name, certificate.Spec.SecretName}
		kept, secret := record(m.secrets, in), m.secretAt(in)
		if secret.Cert() == nil || secret.Annotation(view.CertificateAnnotation) != certificate.Name {
			continue
		}
		if known := m.handoutOf(secret.Cert()); known != nil {
			kept.last = known
			continue
		}
		h := m.addHandout(in, secret, secret.Annotation(view.IssuerAnnotation))
		if h == nil {
			kept.last = nil
			continue
		}
		h.spec = certificate.Text
		m.checkSigning(h, kept.last)
		if kept.last != nil {
			m.checkSuccession(h, kept.last)
		}
		kept.last, kept.disturbed, kept.putBack = h, false, false
	}
}

// addHandout returns nil for a certificate that is self-signed, or whose CA is unknown.
func (m *Model) addHandout(in place, secret *view.Secret, issuer string) *handout {
	found := m.signatures.findPath(secret.Chain, secret.Roots)
	if len(found) < 2 || m.signatures.signed(found[0], found[0]) || m.authorityOf(found[1]) == nil {
		return nil
	}
	r := m.routeFrom(place{in.namespace, issuer})
	h := &handout{in: in, chain: secret.Chain, path: found, signer: m.authorityOf(found[1])}
	h.issuer, h.origin, h.shape = r[0].place, r.signer().place, r.shape()
	h.rerouted = r.signer().credential() != h.signer.home
	h.noted = m.learn(h.signer.home.namespace)
	m.handouts = append(m.handouts, h)
	m.bySignature[string(h.cert().Signature)] = h
	return h
}

// releaseHandouts ends the promises that admins and writers have ended.
func (m *Model) releaseHandouts() {
	shapes := map[place]string{}
	for _, h := range m.handouts {
		if m.now.Now.After(h.cert().NotAfter) {
			continue
		}
		if shapes[h.issuer] == "" {
			shapes[h.issuer] = m.routeFrom(h.issuer).shape()
		}
		// What was lost with its namespace may come back with a backup, so the Issuer's absence does not count.
		h.rerouted = h.rerouted || h.noted.known() && shapes[h.issuer] != h.shape
		h.dropped = h.dropped || m.isWithdrawn(h)
	}
	for p, secret := range m.secrets {
		if secret.droppingUntilSettled && m.now.Namespaces[p.namespace].Settled {
			secret.droppingUntilSettled = false
		}
	}
}

// isWithdrawn reports whether a CA above a handout is revoked or compromised, or is an earlier one that an admin has dropped.
func (m *Model) isWithdrawn(h *handout) bool {
	above := m.authoritiesOn(h.path[1:])
	dropping := slices.ContainsFunc(above, func(a *authority) bool {
		home := record(m.secrets, a.home)
		return home.dropping || home.droppingUntilSettled
	})
	return slices.ContainsFunc(above, func(a *authority) bool { return m.isBurnt(a) || dropping && !m.holds(a) })
}
