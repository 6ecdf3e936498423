package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/storage"
)

// issued returns a Certificate, and the Secret that it has written.
func (w waiter) issued(ctx context.Context, name string) (*objects.Object, *corev1.Secret, error) {
	obj, err := w.Named(ctx, name, objects.Certificate)
	if err != nil {
		return nil, nil, err
	}

	secret, err := w.secret(ctx, obj.Certificate.SecretName)
	writtenByOther := err == nil && secret.Annotations[names.CertificateNameAnnotation] != obj.ID.Name
	if apierrors.IsNotFound(err) || writtenByOther {
		return nil, nil, fmt.Errorf("%s has no certificate to renew or revoke yet; see why with: certlet status %[1]s", obj.ID)
	}
	return obj, secret, err
}

// request leaves a request on a Secret, and returns the Secret once the daemon has carried the request out.
// Meanwhile it shows what holds up the object that writes the Secret.
func (w waiter) request(ctx context.Context, secret *corev1.Secret, request string, writer objects.ID) (*corev1.Secret, error) {
	if err := w.leaveRequest(ctx, secret, request); err != nil {
		return nil, err
	}
	return w.awaitRequest(ctx, secret, request, writer)
}

func (w waiter) leaveRequest(ctx context.Context, secret *corev1.Secret, request string) error {
	if earlier := storage.Requested(secret); earlier == names.RequestCompromised && request != earlier {
		//nolint:staticcheck // Secret is a kind.
		return fmt.Errorf("Secret %s still waits for %s, which must not be withdrawn; see that certlet is running", secret.Name, earlier)
	}
	patch, err := json.Marshal(corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{names.RequestAnnotation: request}}})
	if err != nil {
		return err
	}
	_, err = w.Client.CoreV1().Secrets(w.Name).Patch(ctx, secret.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// awaitRequest returns a Secret once the request that was left on it is gone. before is the Secret as it was until then.
func (w waiter) awaitRequest(ctx context.Context, before *corev1.Secret, request string, writer objects.ID) (*corev1.Secret, error) {
	name := before.Name
	pending := fmt.Sprintf("the request is on Secret %s, and stays there until a running certlet has carried it out", name)
	secret, err := w.awaitSecret(ctx, name, writer, pending, func(secret *corev1.Secret) bool { return storage.Requested(secret) == "" })
	if err != nil {
		return nil, err
	}
	if storage.Reissues(request) && bytes.Equal(secret.Data[corev1.TLSCertKey], before.Data[corev1.TLSCertKey]) {
		return nil, fmt.Errorf("the request is gone from Secret %s, but its certificate is the same; an admission webhook, a policy "+
			"or another writer may have undone the change. See: kubectl get events -n %s", name, w.Name)
	}
	return secret, nil
}

// awaitSecret returns a Secret once it is done. Meanwhile it shows the trouble of the Secret's writer, or else pending.
func (w waiter) awaitSecret(
	ctx context.Context, name string, writer objects.ID, pending string, isDone func(*corev1.Secret) bool,
) (*corev1.Secret, error) {
	var secret *corev1.Secret
	var refused refusalTimer
	err := w.await(ctx, func(ctx context.Context) (string, error) {
		var err error
		secret, err = w.secret(ctx, name)
		if err != nil || isDone(secret) {
			return "", err
		}

		obj, err := w.Valid(ctx, writer)
		if err != nil {
			return "", err
		}
		awaited, isRefusal := pending, false
		if trouble := obj.Status().Problem(); trouble != nil {
			awaited = fmt.Sprintf("%s: %s", writer, trouble.Message)
			isRefusal = w.stopsIfRefused && policy.IsRefusal(trouble.Reason)
		}
		if refused.stands(w, awaited, isRefusal) {
			return "", diag.CheckFailed(fmt.Sprintf("stopped waiting, since a policy refuses: %s\n"+
				"The request stays on Secret %s, and certlet carries it out once the policy allows", awaited, name))
		}
		return awaited, nil
	})
	return secret, err
}
