package certificates

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

func certificateSecret(obj *objects.Object) []string {
	if obj.Certificate == nil {
		return nil
	}
	return []string{obj.Certificate.SecretName}
}

func caSecret(obj *objects.Object) []string {
	if obj.Issuer.CASecret() == "" {
		return nil
	}
	return []string{obj.Issuer.CASecret()}
}

// mayWrite returns nil if the Certificate may write its Secret, and otherwise why not. secret is nil if it does not exist.
func (c *controller) mayWrite(ctx context.Context, obj *objects.Object, secret *corev1.Secret) error {
	name := obj.Certificate.SecretName
	if holder := c.holder(ctx, obj, secret); holder != obj.ID {
		return controllers.Problemf("SecretInUse", "%s already uses Secret %s; choose another secretName, or delete that Certificate",
			holder, name)
	}
	if err := c.checkNotCASecret(ctx, obj, secret); err != nil {
		return err
	}
	return storage.Claim{
		Owner: obj.ID,
		Keys:  c.keysToClaim(ctx, obj, secret),
		Wants: func(other objects.ID) bool {
			return other.Kind != objects.Certificate && c.objects.Get(ctx, other) != nil
		},
		Inherited: secret != nil && secret.Annotations[names.CertManagerCertificateName] != "",
	}.CheckSecret(secret)
}

// keysToClaim returns the keys of the Secret that must not belong to anyone else. Applying an old copy of the Secret, such as
// a backup, can erase the record of who owns a root's history and the roots that certlet wrote. Those keys are still certlet's,
// so they are left out of the check.
func (c *controller) keysToClaim(ctx context.Context, obj *objects.Object, secret *corev1.Secret) []string {
	keys := keysOf(obj.Certificate)
	if secret == nil {
		return keys
	}
	owners := storage.Owners(secret)
	if owners[corev1.TLSPrivateKeyKey] != obj.ID {
		return keys
	}
	// The trust stores lose their owner together with ca.crt. If only a trust store has no owner, the user put it there.
	_, rootsClaimed := owners[names.CAKey]
	rootsLostOwner := !rootsClaimed && c.wroteRoots(ctx, obj, secret)
	return slices.DeleteFunc(keys, func(key string) bool {
		_, claimed := owners[key]
		switch {
		case claimed:
			return false
		case key == names.CAKey || strings.HasPrefix(key, trustStorePrefix):
			return rootsLostOwner
		}
		return key == names.HistoryKey || key == names.PreviousKeysKey
	})
}

// wroteRoots reports whether certlet treats a ca.crt with no owner as its own. It does if the file has a compromised root, which
// must be removed. It also does if all the roots are from one of the Certificate's Issuers, since a rewrite then loses nothing.
func (c *controller) wroteRoots(ctx context.Context, obj *objects.Object, secret *corev1.Secret) bool {
	stored, _ := pki.ParseCertificates(secret.Data[names.CAKey])
	if len(stored) == 0 {
		return false
	}
	if slices.ContainsFunc(stored, c.distrustFor(ctx, secret).Compromised) {
		return true
	}
	return slices.ContainsFunc(obj.Issuers(), func(issuer string) bool {
		// An Issuer that cannot tell its roots vouches for none.
		roots, _ := c.issuers.Roots(ctx, issuer)
		isForeign := func(root *x509.Certificate) bool { return !pki.HasCA(roots, root) }
		return !slices.ContainsFunc(stored, isForeign)
	})
}

// checkNotCASecret keeps a leaf out of the Secret from which an Issuer takes its CA.
func (c *controller) checkNotCASecret(ctx context.Context, obj *objects.Object, secret *corev1.Secret) error {
	name := obj.Certificate.SecretName
	issuers := c.issuersOn(ctx, name)
	if obj.Certificate.IsCA || len(issuers) == 0 {
		return nil
	}

	// An Issuer that names a leaf's Secret by mistake must not stop that leaf.
	oldest := slices.MinFunc(issuers, objects.Older)
	leafCameFirst := objects.Older(oldest, obj) >= 0
	if secret != nil {
		leafCameFirst = slices.Contains(storage.OwnedKeys(secret, obj.ID), corev1.TLSPrivateKeyKey)
	}
	if leafCameFirst {
		return nil
	}
	return controllers.Problemf("SecretIsCA", "Secret %s is the CA of %s, and was left untouched; "+
		"choose another secretName or, if this Certificate is meant to be that CA, set isCA: true", name, oldest.ID)
}

// mayReplace returns nil if the stored key may be overwritten, and otherwise why not.
// Someone who can only write ConfigMaps must not be able to destroy a CA's key, or a working key that certlet did not make.
func (s state) mayReplace() error {
	stored := s.stored
	if stored.Pair == nil || !s.now.Before(stored.Cert.NotAfter) || storage.Adoptable(s.secret) {
		return nil
	}

	fromThisIssuer := stored.Recorded && stored.Issuer == s.issuerName && s.review.Ours
	continuesCA := s.spec.IsCA && (fromThisIssuer || s.fits())
	remedy := "and was left untouched; choose another secretName, or let certlet overwrite it: " + storage.AdoptCommand("Secret", s.secret)
	switch {
	case stored.Cert.IsCA && !continuesCA:
		return controllers.Problemf("SecretIsCA", "Secret %s holds a CA's key that this spec would not carry on, %s", s.secret.Name, remedy)
	case stored.IsRoot() && s.guarded && s.review.DiffersBeyondLifetime():
		// The old key would cross-sign whatever the spec asks for, and so get round the policy.
		return controllers.Problemf("SecretIsCA", "Secret %s holds a root with a policy, "+
			"or that the API server trusts, whose %s this spec would change, %s",
			s.secret.Name, s.review.Mismatch, remedy)
	case !stored.Recorded && !s.adoptable() && s.secret.Annotations[names.CertManagerCertificateName] == "":
		return controllers.Problemf("TargetNotOurs", "Secret %s holds a working certificate that someone else put there, %s",
			s.secret.Name, remedy)
	}
	return nil
}

// holder returns the Certificate that has the right to the Secret. That is the Certificate that last wrote it, if its spec still
// names the Secret or cannot be read. Otherwise it is the oldest Certificate that names the Secret.
func (c *controller) holder(ctx context.Context, obj *objects.Object, secret *corev1.Secret) objects.ID {
	name := obj.Certificate.SecretName
	if secret != nil {
		last := storage.Owners(secret)[corev1.TLSPrivateKeyKey]
		if last.Kind == objects.Certificate {
			if found := c.objects.Get(ctx, last); found != nil && (found.Invalid != nil || found.Certificate.SecretName == name) {
				return last
			}
		}
	}
	return slices.MinFunc(append(c.writersOf(ctx, name), obj), objects.Older).ID
}

// checkCycle refuses a Certificate that would be signed, directly or through other CAs, by the key in its own Secret.
func (c *controller) checkCycle(ctx context.Context, obj *objects.Object) error {
	var path []string
	for at := obj; !slices.Contains(path, at.ID.String()); {
		issuer := c.objects.Get(ctx, objects.ID{Kind: objects.Issuer, Name: at.Certificate.IssuerRef.Name})
		if issuer == nil || issuer.Issuer.CASecret() == "" {
			return nil
		}
		path = append(path, at.ID.String(), issuer.ID.String())
		secret := issuer.Issuer.CASecret()
		writers := c.writersOf(ctx, secret)
		switch {
		case secret == obj.Certificate.SecretName && at == obj:
			return controllers.Problemf("SecretIsCA", "secretName is the CA Secret of the certificate's own Issuer, %s; choose another name",
				issuer.ID.Name)
		case secret == obj.Certificate.SecretName:
			return controllers.Problemf("IssuerCycle", "these would sign each other in a cycle: %s; give the root a selfSigned Issuer",
				strings.Join(path, ", "))
		case len(writers) == 0:
			return nil
		default:
			at = slices.MinFunc(writers, objects.Older)
		}
	}
	return nil
}
