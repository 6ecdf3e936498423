package backup

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

func (b *Backup) add(stage stage, m manifest) {
	makePortable(m)
	// A copy of a record has a name of its own, and so overwrites nothing.
	if !records.Copy.Matches(m.GetName()) {
		storage.SetOwnersAside(m)
	}
	if tooLargeToApply(m) {
		b.notef("%s is too large for a plain kubectl apply; restore with --server-side", m.GetName())
	}
	b.items = append(b.items, item{m, stage})
}

// makePortable removes what ties a manifest to its namespace. That includes owner references, because the garbage
// collector would delete an object whose owner is missing.
func makePortable(m manifest) {
	m.SetNamespace("")
	m.SetUID("")
	m.SetResourceVersion("")
	m.SetGeneration(0)
	m.SetCreationTimestamp(metav1.Time{})
	m.SetDeletionTimestamp(nil)
	m.SetDeletionGracePeriodSeconds(nil)
	m.SetOwnerReferences(nil)
	m.SetFinalizers(nil)
	m.SetManagedFields(nil)

	annotations := m.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	m.SetAnnotations(annotations)
}

// tooLargeToApply reports whether the annotation in which kubectl apply repeats a manifest would exceed the API server's limit.
func tooLargeToApply(m manifest) bool {
	// The margin leaves room for the kind and the namespace, which are added later.
	const margin = 1024

	text, err := json.Marshal(m)
	if err != nil {
		return false
	}
	annotations, _ := json.Marshal(m.GetAnnotations())
	return len(text)+len(annotations)+margin > apivalidation.TotalAnnotationSizeLimitB
}

func (b *Backup) addSecret(secret *corev1.Secret, all status.Objects) {
	stage := stageOfSecret(secret)
	if rule := ruleFor(secret); rule == records.MergeFirst || rule == records.RestoreIfMissing {
		secret = trust.CopyOf(secret)
		metav1.SetMetaDataLabel(&secret.ObjectMeta, names.ManagedLabel, "true")
	}
	setPolicyAside(secret)
	if request := storage.Requested(secret); request == names.RequestCompromised || request == names.RequestDropPrevious {
		// After a restore these would withdraw the roots that were made later.
		delete(secret.Annotations, names.RequestAnnotation)
	}

	isRecord := isManaged(secret) && records.Reserved(secret.Name)
	if isRecord || storage.CreatedByCertlet(secret) {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, names.RestoredAnnotation, secret.Name)
	}

	tokenWriter := storage.Owners(secret)[corev1.ServiceAccountTokenKey]
	switch {
	case secret.Type == corev1.SecretTypeServiceAccountToken:
		// The cluster fills in a new token for the restored ServiceAccount.
		secret.Data = nil
		delete(secret.Annotations, corev1.ServiceAccountUIDKey)
	case tokenWriter.Kind == objects.Kubeconfig:
		// The Kubeconfig's token would give the new namespace access to the old one.
		secret = storage.SecretWith(secret, secret.Name, tokenWriter, nil)
		if len(secret.Data) == 0 {
			return
		}
		delete(secret.Annotations, names.CredentialAnnotation)
	}

	if secret.Type == corev1.SecretTypeOpaque {
		// A Secret's type cannot change, and certlet may have made a lost Secret again as kubernetes.io/tls. A manifest with no type
		// applies to either, and makes an Opaque Secret if there is none.
		secret.Type = ""
	}

	makePortable(secret)
	for _, bundle := range bundlesToLeaveOut(secret, all) {
		secret = storage.SecretWith(secret, secret.Name, bundle, nil)
		if len(secret.Data) == 0 {
			return
		}
	}
	b.add(stage, secret)
}

// setPolicyAside moves a credential's policy to another annotation, so that a restore does not overwrite a live one.
// It also removes any consent to a change, which a restore would give a second time.
func setPolicyAside(credential metav1.Object) {
	annotations := credential.GetAnnotations()
	if text, stated := annotations[names.PolicyAnnotation]; stated {
		annotations[names.RestoredPolicyAnnotation] = text
		delete(annotations, names.PolicyAnnotation)
		delete(annotations, names.AdoptAnnotation)
	}
	delete(annotations, names.ReplacesAnnotation)
}

func (b *Backup) addConfigMap(cm *corev1.ConfigMap, all status.Objects) {
	if storage.CreatedByCertlet(cm) {
		metav1.SetMetaDataAnnotation(&cm.ObjectMeta, names.RestoredAnnotation, cm.Name)
	}

	makePortable(cm)
	for _, bundle := range bundlesToLeaveOut(cm, all) {
		cm = storage.ConfigMapWith(cm, cm.Name, bundle, nil)
		if len(cm.Data)+len(cm.BinaryData) == 0 {
			return
		}
	}
	b.add(stageConfigMaps, cm)
}

// bundlesToLeaveOut returns the Bundles that write to target if target is too large to apply. Their data can be left out,
// because they write it again after a restore. Call makePortable first, so that only what would be applied is measured.
func bundlesToLeaveOut(target manifest, all status.Objects) (bundles []objects.ID) {
	if !tooLargeToApply(target) {
		return nil
	}
	for _, writer := range storage.Owners(target) {
		if all[writer] != nil && all[writer].Bundle != nil {
			bundles = append(bundles, writer)
		}
	}
	return bundles
}
