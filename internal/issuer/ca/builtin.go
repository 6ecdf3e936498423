package ca

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	builtinPrefix   = records.BuiltinCA + " "
	builtinLifetime = 10 * 365 * 24 * time.Hour
)

// reconcileBuiltin makes and rotates the built-in CA, and returns when it next rotates.
func (t *Type) reconcileBuiltin(
	ctx context.Context, obj *objects.Object, report *objects.Report, before rotation.Trust,
) (time.Time, error) {
	secret, err := t.secrets.Get(ctx, records.BuiltinCA)
	if err != nil {
		return time.Time{}, err
	}
	root := readBuiltin(secret)
	request := storage.Requested(secret)
	now := t.env.Clock.Now()

	if secret != nil && !root.Recorded && isUsers(secret, obj.ID) {
		// certlet signs with a CA that a user put here, and changes nothing.
		report.Degraded("NotRotated", "certlet did not make what is in Secret "+records.BuiltinCA+", and will not rotate it; "+
			"replace it before it expires, or delete it to get the built-in CA back")
		return time.Time{}, nil
	}
	if !root.Recorded {
		root, err = t.recoverBuiltin(ctx, secret, root, before.Retire(now), report)
		if err != nil {
			return time.Time{}, err
		}
	}

	storage.WarnOfUnknownRequest(ctx, request, report)
	// A root that is put back still has the annotations from when it was stored, and only the current request must count.
	root.Annotations = map[string]string{names.RequestAnnotation: request}
	root, rotate, err := t.prepareRoot(ctx, records.BuiltinCA, root, report)
	if err != nil {
		return time.Time{}, err
	}
	held := controllers.AsProblem(rotation.CheckLimit(ctx, root.History, request, now))
	if rotate && held != nil {
		report.Degraded(held.Reason, held.Message)
		return time.Time{}, nil
	}

	next := root
	if rotate {
		if next, err = t.newRoot(ctx, obj, root); err != nil {
			return time.Time{}, err
		}
	}
	if err := t.saveBuiltin(ctx, obj.ID, secret, next, !root.Recorded); err != nil {
		return time.Time{}, err
	}

	facts := issuer.Describe(issuer.ObjectRequester{Object: obj}, "", next.Cert)
	report.Certificate(facts)
	if rotate {
		announceBuiltin(ctx, root, next, before, facts, report)
	}
	return scheduleRotation(ctx, next.Cert), nil
}

// prepareRoot brings a root that certlet rotates in line with the records and with the request on its Secret. It reports
// whether a new root must follow. The root may be missing.
func (t *Type) prepareRoot(
	ctx context.Context, secret string, root storage.TLS, report *objects.Report,
) (_ storage.TLS, rotate bool, _ error) {
	if !root.Recorded {
		return root, true, nil
	}
	root, err := t.rotator.Prepare(ctx, secret, root, report)
	if err != nil {
		return root, false, err
	}

	now := t.env.Clock.Now()
	root = root.WithKey(root.Key)
	t.rotator.Retire(ctx, &root, now)
	return root, rotationDue(root, now) || t.book.Distrust(ctx).Compromised(root.Cert), nil
}

// readBuiltin returns what the built-in CA's Secret holds. The Secret may be nil.
func readBuiltin(secret *corev1.Secret) storage.TLS {
	root := storage.ReadTLS(secret)
	if root.IsRoot() && strings.HasPrefix(root.Cert.Subject.CommonName, builtinPrefix) {
		// The name shows that certlet made the root, even if a restore has lost the annotations.
		root.Recorded = true
		root.Signer = storage.SelfSigned
	}
	return root
}

// isUsers reports whether a Secret without certlet's root is a user's doing: it holds another CA, or certlet never wrote its key.
func isUsers(secret *corev1.Secret, builtin objects.ID) bool {
	_, err := storage.ReadCA(secret)
	return err == nil || !slices.Contains(storage.OwnedKeys(secret, builtin), corev1.TLSPrivateKeyKey)
}

// recoverBuiltin deals with a Secret that is missing or damaged, and returns the root to go on from.
// That is usually found, the unusable content, so that a new root is made. After too many losses it is the root that was stored last.
func (t *Type) recoverBuiltin(
	ctx context.Context, secret *corev1.Secret, found storage.TLS, before rotation.Trust, report *objects.Report,
) (storage.TLS, error) {
	if len(before.Replaced) < rotation.MaxPrevious {
		if secret == nil || t.newRootAltered {
			return found, nil
		}
		err := t.saveDamaged(ctx, secret, report)
		return found, err
	}

	// Each loss adds a root that must stay trusted, so losses have the same limit as rotations.
	controllers.WakeAt(ctx, before.NextRetirement())
	last := t.lastBuiltin
	if last.Pair == nil || pki.ID(last.Cert) != before.CA || t.rotator.Withdrawn(ctx, last.Cert) || holdsOtherKey(secret, last) {
		return storage.TLS{}, controllers.Problemf("TooManyRoots",
			"the CA in Secret %s is lost, and %d earlier ones are still trusted, which is the limit; "+
				"restore it from a backup or, to drop those and get a new one, run certlet rotate-ca "+
				"--drop-previous", records.BuiltinCA, len(before.Replaced))
	}
	report.Warn(ctx, throttle.WriteConflict, fmt.Sprintf(
		"%s keeps deleting or damaging Secret %s, so certlet puts the same CA back; make it stop",
		throttle.OtherWriter(ctx, records.BuiltinCA, ""), records.BuiltinCA))
	return last, nil
}

// saveBuiltin writes the root over current, which may be nil. fromScratch means that the root is new, and follows no other.
func (t *Type) saveBuiltin(ctx context.Context, owner objects.ID, current *corev1.Secret, root storage.TLS, fromScratch bool) error {
	data, err := root.Data(false)
	if err != nil {
		return err
	}
	_, err = t.secrets.Save(ctx, owner, current, root.Secret(current, records.BuiltinCA, owner, data))
	t.newRootAltered = fromScratch && throttle.IsAltered(err)
	if err != nil {
		return err
	}
	t.lastBuiltin = root
	return nil
}

// announceBuiltin writes the Event for a new root that has taken the place of old.
func announceBuiltin(ctx context.Context, old, next storage.TLS, before rotation.Trust, facts objects.Issuance, report *objects.Report) {
	switch {
	case old.Recorded && next.Compromised == pki.ID(old.Cert):
		report.Warn(ctx, "RotatedCompromised",
			"made a new CA and dropped every previous root; connections fail until clients and servers have reloaded")
	case old.Recorded:
		report.Event(ctx, "Rotated", "made a new CA, cross-signed by the old one; every certificate is being reissued; "+facts.String())
	case len(before.Current) > 0:
		report.Warn(ctx, "CALost", "the key of the built-in CA is lost: its Secret was deleted or damaged. certlet made a new CA, "+
			"and keeps the old root published so that existing certificates work on. To change the CA on purpose, use certlet rotate-ca")
	default:
		report.Event(ctx, "Created", "made the built-in CA; its roots are in the ConfigMap "+records.BuiltinBundle+"; "+facts.String())
	}
}

// scheduleRotation sets the timer for the next rotation of a root, and returns its time.
func scheduleRotation(ctx context.Context, root *x509.Certificate) time.Time {
	due := pki.Renewal{}.Time(root)
	controllers.WakeAt(ctx, due)
	return due
}

func rotationDue(root storage.TLS, now time.Time) bool {
	return !root.Recorded || storage.Reissues(root.Requested()) || !now.Before(pki.Renewal{}.Time(root.Cert))
}

func rootTemplate(name, namespace string, key pki.KeyType) *pki.Request {
	// Each root has a name of its own, for verifiers that pick a root by name alone.
	suffix := " " + rand.Text()[:8]
	subject := pkix.Name{CommonName: name[:min(len(name), pki.MaxCommonName-len(suffix))] + suffix, OrganizationalUnit: []string{namespace}}
	return &pki.Request{
		Subject: subject.ToRDNSequence(), Lifetime: builtinLifetime, IsCA: true, Key: key,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
	}
}

// holdsOtherKey reports whether writing root over the Secret, which may be nil, would lose a key.
func holdsOtherKey(secret *corev1.Secret, root storage.TLS) bool {
	if secret == nil {
		return false
	}
	key, err := pki.ParseKey(secret.Data[corev1.TLSPrivateKeyKey])
	return err == nil && !pki.SameKey(key.Public(), root.Cert.PublicKey)
}

func (t *Type) newRoot(ctx context.Context, obj *objects.Object, old storage.TLS) (storage.TLS, error) {
	key, err := pki.P256.Generate()
	if err != nil {
		return storage.TLS{}, err
	}
	template := rootTemplate(records.BuiltinCA, t.env.Namespace, pki.P256)
	request := issuer.Request{Requester: issuer.ObjectRequester{Object: obj}, Template: template, Previous: old}
	root, err := t.gate.Issue(ctx, t.selfSigned, request, key)
	return root.TLS, err
}

// saveDamaged copies a damaged CA before it is overwritten, since its key may be whole.
func (t *Type) saveDamaged(ctx context.Context, damaged *corev1.Secret, report *objects.Report) error {
	name := records.DamagedCA.Name(names.Hash([]byte(string(damaged.UID) + damaged.ResourceVersion)))
	if t.secrets.Version(ctx, name) != "" {
		return nil
	}
	if _, err := t.secrets.Put(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: damaged.Data}); err != nil {
		return err
	}
	report.Warn(ctx, "CADamaged", fmt.Sprintf(
		"Secret %s no longer holds a working CA. What it held is now in Secret %s; delete that when you have no use for it", damaged.Name, name))
	return nil
}
