package ca

import (
	"cmp"
	"context"
	"crypto/x509"
	"math/big"
	"slices"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// maxRevoked keeps a list, as PEM beside the roots, within what a ConfigMap holds.
	maxRevoked = 10_000
	// tenantShare is how many entries of a list one tenant may have. Once the list has crowdedAt entries, the share is
	// crowdedShare, so that the rest of the list is left for those that have revoked little.
	tenantShare  = 500
	crowdedAt    = 8_000
	crowdedShare = 5
)

// Revoke implements issuer.Revoker.
func (t *Type) Revoke(ctx context.Context, obj *objects.Object, revocation issuer.Revocation) error {
	name := obj.ID.Name
	if signed, err := t.RevokeIfSigned(ctx, name, revocation); signed {
		return err
	}
	if _, err := t.open(ctx, obj); err != nil {
		return err
	}
	return controllers.Problemf(issuer.CannotRevoke, "Issuer %s does not have the key that signed it; if that was an "+
		"intermediate, revoke that with --file, and if an earlier root, run: certlet rotate-ca --drop-previous %[1]s", name)
}

// RevokeIfSigned implements issuer.KeyHolder.
func (t *Type) RevokeIfSigned(ctx context.Context, name string, revocation issuer.Revocation) (signed bool, _ error) {
	cert := revocation.Certificate
	signers, _ := t.signers(ctx, name, revocation.Authority)
	i := slices.IndexFunc(signers, func(s signer) bool { return s.ca != nil && pki.SignedBy(cert, s.cert) })
	if i < 0 || pki.SelfSigned(cert) {
		return false, nil
	}

	if err := t.record(ctx, signers[i], revocation); err != nil {
		return true, err
	}
	if revocation.Authority == daemon.ForCaller {
		// The leader signs the list as soon as it sees the record.
		return true, nil
	}
	_, err := t.crls.refresh(ctx, signers[i].ca)
	return true, err
}

// RevokeSerial implements issuer.KeyHolder. A CA that cannot take the serial number keeps no other from taking it.
func (t *Type) RevokeSerial(ctx context.Context, name string, serial *big.Int, reason pki.RevocationReason) (hasCAs bool, failed error) {
	signers, notReady := t.signers(ctx, name, daemon.AsLeader)
	if err := t.checkNotOwn(ctx, name, signers, serial); err != nil {
		return true, err
	}
	for _, s := range signers {
		var err error
		switch {
		case s.ca != nil:
			err = t.revokeSerialAt(ctx, s, serial, reason)
		case s.isPresent && notReady != nil:
			err = notReady
		case s.isPresent || t.env.Clock.Now().Before(s.lastLeaf):
			err = controllers.Problemf(issuer.CannotRevoke, "%s may have signed it, and Issuer %s no longer has that key; any other CA of "+
				"the Issuer has revoked it. To cut off the leaves of an earlier root, run: certlet rotate-ca --drop-previous %[2]s", s.describe(), name)
		}
		failed = cmp.Or(failed, err)
	}
	return len(signers) > 0, cmp.Or(failed, notReady)
}

// checkNotOwn refuses the serial number of one of an Issuer's CAs, or of a certificate in their chains. On the Issuer's own CRL,
// such a number could cut off every leaf, and a revocation cannot be undone.
func (t *Type) checkNotOwn(ctx context.Context, name string, signers []signer, serial *big.Int) error {
	var own []*x509.Certificate
	for _, s := range signers {
		if s.ca != nil {
			own = slices.Concat(own, []*x509.Certificate{s.ca.Cert}, s.ca.Chain, s.ca.Roots)
		}
	}
	for _, tenure := range t.book.Tenures(ctx, name) {
		own = append(own, tenure.CA.Certificate.Certificate, tenure.Root.Certificate)
	}

	i := slices.IndexFunc(own, func(cert *x509.Certificate) bool { return cert != nil && cert.SerialNumber.Cmp(serial) == 0 })
	if i < 0 {
		return nil
	}
	return issuer.RefuseOwnCA(name, own[i])
}

func (t *Type) revokeSerialAt(ctx context.Context, by signer, serial *big.Int, reason pki.RevocationReason) error {
	// Nothing else is known of the certificate, so it is taken to last as long as its CA, and to be a CA that all tenants must hear of.
	unknown := &x509.Certificate{SerialNumber: serial, NotAfter: by.cert.NotAfter, IsCA: true}
	if err := t.record(ctx, by, issuer.Revocation{Certificate: unknown, Reason: reason, Authority: daemon.AsLeader}); err != nil {
		return err
	}
	_, err := t.crls.refresh(ctx, by.ca)
	return err
}

// record adds a revocation to the record of the CA that signed the certificate.
func (t *Type) record(ctx context.Context, by signer, revocation issuer.Revocation) error {
	cert := revocation.Certificate
	now := t.env.Clock.Now()
	known := t.book.CA(ctx, by.id)
	switch {
	case !pki.MaySignCRLs(by.cert):
		return cannotSignCRL(by.cert)
	case known.HasRevoked(pki.Serial(cert)):
		return nil
	}
	if err := checkRoom(known, revocation.Tenant); err != nil {
		return err
	}

	// The entry is backdated like the list, for verifiers whose clocks are behind.
	entry := trust.RevocationOf(x509.RevocationListEntry{
		SerialNumber: cert.SerialNumber, RevocationTime: now.Add(-pki.Backdate), ReasonCode: int(revocation.Reason),
	}, cert.NotAfter)
	entry.IsCA = cert.IsCA
	return t.book.CAs.Add(ctx, revocation.Authority, trust.CA{ID: by.id, CRLNumber: 1, Revoked: []trust.Revocation{entry}})
}

// checkRoom returns a Problem if a CA's list has no room for another entry. The tenant is empty for this namespace.
func checkRoom(ca trust.CA, tenant string) error {
	entries, limit := ca.Revoked, maxRevoked
	who, remedy := "the CA has", "replace the CA with: certlet rotate-ca --compromised"
	if tenant != "" && len(entries) < maxRevoked {
		limit = tenantShare
		if len(entries) >= crowdedAt {
			limit = crowdedShare
		}
		entries = slices.DeleteFunc(slices.Clone(entries), func(r trust.Revocation) bool { return !pki.HeldBy(r.Number(), tenant) })
		who, remedy = "namespace "+tenant+" has", "ask whoever runs the signer to revoke it"
	}
	if len(entries) < limit {
		return nil
	}

	first := slices.MinFunc(entries, func(a, b trust.Revocation) int { return a.Until.Compare(b.Until) })
	return controllers.Problemf(issuer.CannotRevoke, "%s %d revoked certificates, which is the limit, and the first "+
		"leaves the list within two weeks of %s; %s", who, len(entries), dates.Format(first.Until), remedy)
}
