package command

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// awaitPublished waits until the Issuer has taken up the CA in a Secret. If the Issuer's certificates must wait until servers
// have that CA's CRL, it returns the time at which they will move.
func (w waiter) awaitPublished(ctx context.Context, issuer objects.ID, secret *corev1.Secret) (moveAt time.Time, err error) {
	chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return time.Time{}, err
	}

	err = w.await(ctx, func(ctx context.Context) (string, error) {
		state, err := w.secret(ctx, storage.StateName(issuer.Name))
		taken := rotation.ReadTrust(state)
		published := taken != nil && slices.ContainsFunc(chain, func(ca *x509.Certificate) bool { return pki.ID(ca) == taken.CA })
		switch {
		case apierrors.IsNotFound(err):
			// No issuers controller runs, so nothing holds the certificates back.
			return "", nil
		case !published:
			return fmt.Sprintf("%s has yet to publish its CA; see why with: certlet status %[1]s", issuer), err
		case len(taken.Lagging) > 0:
			return rotation.ExplainLagging(taken.Lagging, issuer.Name), nil
		case taken.Undecided:
			return fmt.Sprintf("%s has yet to see that its Bundles have the new CA", issuer), nil
		}
		moveAt = taken.CRLReachesAllAt
		return "", nil
	})
	return moveAt, err
}

// awaitLeaves waits for the Issuer's certificates to come from the CA in a Secret, and counts them.
func (w waiter) awaitLeaves(ctx context.Context, issuer *objects.Object, secret *corev1.Secret) (moved int, err error) {
	read := storage.ReadCA
	if issuer.Issuer.CA.VaultTransit != nil {
		read = storage.ReadKeylessCA
	}
	ca, err := read(secret)
	if err != nil {
		return 0, err
	}
	all, err := w.Objects(ctx)
	if err != nil {
		return 0, err
	}

	signer := string(storage.ByCA(pki.ID(ca.Cert)))
	err = w.await(ctx, func(ctx context.Context) (string, error) {
		records, err := w.Records(ctx)
		var behind []objects.ID
		moved = 0
		for _, record := range records {
			leaf := all[objects.ID{Kind: objects.Certificate, Name: record.Annotations[names.CertificateNameAnnotation]}]
			if !leaf.IsCertificateFor(record.Name) || leaf.Certificate.IssuerRef.Name != issuer.ID.Name {
				continue
			}
			if record.Annotations[names.SignerAnnotation] == signer {
				moved++
			} else {
				behind = append(behind, leaf.ID)
			}
		}

		if len(behind) == 0 {
			return "", err
		}
		return fmt.Sprintf("reissued %d of %d; waiting for %s", moved, moved+len(behind), behind[0]), err
	})
	return moved, err
}

// awaitRootsGone waits until no object publishes these roots. It fails if the only objects that still do are stuck.
func (w waiter) awaitRootsGone(ctx context.Context, roots []*x509.Certificate) error {
	return w.await(ctx, func(ctx context.Context) (string, error) {
		all, err := w.Objects(ctx)
		if err != nil {
			return "", err
		}
		holders, err := w.Holders(ctx, roots)
		if err != nil {
			return "", err
		}

		var stuck []error
		for _, holder := range holders {
			// certlet takes the root out of a Secret that a Certificate has written, whatever has become of that Certificate.
			if holder.Writer.Kind == objects.Certificate && holder.IsRoots {
				return fmt.Sprintf("%s still holds the old root; see that certlet is running", holder.Target), nil
			}
			trouble := "no longer exists, so delete it"
			if writer := all[holder.Writer]; writer != nil {
				if willCatchUp(writer) {
					return fmt.Sprintf("%s still holds the old root; waiting for %s", holder.Target, holder.Writer), nil
				}
				trouble = "is not ready: " + writer.Status().Condition(objects.Ready).Message
			}
			stuck = append(stuck, fmt.Errorf("the CA is rotated, but %s still holds the old root; its writer, %s, %s",
				holder.Target, holder.Writer, trouble))
		}
		return "", errors.Join(stuck...)
	})
}

// willCatchUp reports whether an object follows a change without the user's help.
func willCatchUp(obj *objects.Object) bool {
	ready := obj.Status().Condition(objects.Ready)
	if ready == nil || ready.Status == metav1.ConditionTrue || ready.Reason == waitingForIssuer {
		return true
	}
	return obj.ID.Kind == objects.Bundle && !slices.Contains(cannotWrite, ready.Reason)
}

// waitingForIssuer is the reason of an object that will be Ready once its Issuer has been reconciled.
const waitingForIssuer = "WaitingForIssuer"

// cannotWrite are the reasons for which a Bundle leaves its target alone. With any other, it publishes what it can.
var cannotWrite = []string{
	"InvalidSpec", "InvalidPolicy", "InvalidPassword", "BundleTooLarge", "TargetNotOurs", "TargetInUse", "TargetImmutable",
}
