package issuer

import (
	"cmp"
	"context"
	"crypto/x509"
	"math/big"
	"time"

	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// Revoke has the named Issuer revoke a certificate, records that its key has leaked, and writes the audit line.
func (r *Registry) Revoke(ctx context.Context, name string, revocation Revocation) error {
	revokeErr := r.revoke(ctx, name, revocation)
	// Until its CA has revoked it, a tenant's certificate could be a forgery that names someone else's key.
	if workloop.Transient(ctx, revokeErr) || (revokeErr != nil && revocation.Tenant != "") {
		return revokeErr
	}

	cert := revocation.Certificate
	leak := trust.Leak{Key: pki.KeyFingerprint(cert.PublicKey), Issuer: name, Until: r.keyValidUntil(ctx, name, revocation)}
	// The certificate is replaced even while its CA is away. After a refusal it stays, so that the user can ask again.
	if !controllers.HasReason(revokeErr, CannotRevoke) {
		leak.Serial = pki.Serial(cert)
	}
	if err := r.book.AddLeak(ctx, revocation.Authority, leak); err != nil {
		return err
	}

	if revokeErr == nil {
		klog.FromContext(ctx).Info("Audit: revoked a certificate", "serial", pki.Serial(cert), "fingerprint", pki.Fingerprint(cert),
			"names", pki.Names(cert), "issuer", name, "reasonCode", revocation.Reason)
	}
	return revokeErr
}

func (r *Registry) revoke(ctx context.Context, name string, revocation Revocation) error {
	for holder := range typesThatAre[KeyHolder](r) {
		if signed, err := holder.RevokeIfSigned(ctx, name, revocation); signed {
			return err
		}
	}
	obj, err := r.Usable(ctx, name)
	if err != nil {
		return err
	}
	revoker, canRevoke := r.types[obj.Issuer.Type()].(Revoker)
	if !canRevoke {
		return controllers.Problemf(CannotRevoke, "Issuer %s has no CA that could revoke", name)
	}
	return revoker.Revoke(ctx, obj, revocation)
}

// RevokeSerial is Revoke for the leader, when only the certificate's serial number is known. The key can be recorded as leaked only if
// the CA has kept the certificate.
func (r *Registry) RevokeSerial(ctx context.Context, name string, serial *big.Int, reason pki.RevocationReason) error {
	obj, unusable := r.Usable(ctx, name)
	if unusable == nil {
		if finder, keeps := r.types[obj.Issuer.Type()].(Finder); keeps {
			cert, err := finder.Find(ctx, obj, serial)
			if err != nil {
				return err
			}
			if cert.IsCA {
				// Vault also finds its own CAs by their serial numbers.
				return RefuseOwnCA(name, cert)
			}
			return r.Revoke(ctx, name, Revocation{Certificate: cert, Reason: reason, Authority: daemon.AsLeader})
		}
		if obj.Issuer.CA == nil {
			return controllers.Problemf(CannotRevoke, "Issuer %s is of the type %s, which cannot revoke by a serial number; give the "+
				"certificate with --file or, for a remote Issuer, ask whoever runs the signer to revoke the serial number", name, obj.Issuer.Type())
		}
	}

	for holder := range typesThatAre[KeyHolder](r) {
		hasCAs, err := holder.RevokeSerial(ctx, name, serial, reason)
		if err != nil {
			return err
		}
		if hasCAs {
			klog.FromContext(ctx).Info("Audit: revoked a certificate", "serial", pki.SerialText(serial), "issuer", name, "reasonCode", reason)
			return nil
		}
	}
	return cmp.Or(unusable, NotReconciled(name))
}

// RefuseOwnCA is the Problem for a request that an Issuer revoke one of its own CAs, or a certificate in their chains.
func RefuseOwnCA(name string, ca *x509.Certificate) error {
	return controllers.Problemf(CannotRevoke, "serial %s is that of %s, a CA of Issuer %s, so nothing was revoked. To withdraw a root, "+
		"run certlet rotate-ca --compromised on the root's Issuer. To revoke an intermediate, give it with --file, and name its parent "+
		"with --issuer", pki.Serial(ca), pki.Describe(ca), name)
}

// keyValidUntil returns how long some certificate for the key of a revoked one could be valid.
func (r *Registry) keyValidUntil(ctx context.Context, name string, revocation Revocation) time.Time {
	until := dates.Latest(revocation.Certificate.NotAfter, revocation.KeyValidUntil)
	if revocation.Tenant != "" {
		// A tenant's entries must leave in time, or one tenant could fill the records.
		return until
	}
	tenures := r.book.Tenures(observe.Ignore(ctx), name)
	for _, tenure := range tenures {
		until = dates.Latest(until, tenures.LastLeaf(tenure))
	}
	return until
}
