package purge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/storage"
)

// ownAnnotations are the annotations that certlet puts on what it writes. Annotations that guard a key, such as
// a policy, are not among them.
var ownAnnotations = []string{
	names.KeysAnnotation, names.SharedAnnotation, names.CertificateNameAnnotation, names.IssuerNameAnnotation, names.SignerAnnotation,
	names.FingerprintAnnotation, names.RenewalInfoAnnotation, names.TemplateAnnotation, names.CredentialAnnotation, names.RequestAnnotation,
	names.RestoredAnnotation, names.RestoredKeysAnnotation, names.SuppliedKeyAnnotation,
}

// stepForSecret decides what becomes of a Secret that has the managed label. keys is the value of --keys.
func stepForSecret(secret *corev1.Secret, keys bool) step {
	record, isRecord := records.OfSecret(secret.Name)

	var s step
	switch {
	case isRecord && record.Purge != records.PurgeAsTarget:
		s = step{action: Delete, kind: secrets, object: secret.ObjectMeta, what: cmp.Or(record.PurgedAs, "a record of certlet's")}
	case holdsUsersKey(secret, record):
		s = stepForTarget(target{kind: secrets, object: secret.ObjectMeta})
	default:
		s = stepForTarget(target{
			kind:             secrets,
			object:           secret.ObjectMeta,
			dataKeys:         slices.Collect(maps.Keys(secret.Data)),
			createdByCertlet: isRecord || storage.CreatedByCertlet(secret),
			// The API server refuses a TLS Secret that lacks tls.key or tls.crt.
			mayLoseData: secret.Type != corev1.SecretTypeTLS,
		})
	}

	if !keys && goesWithKeys(secret, record) {
		s.action = Keep
		s.what = describeWriters(secret, "a key, or a record that belongs with one") + "; goes only with --keys"
	}
	return s
}

// holdsUsersKey reports whether a user has replaced certlet's private key. record is empty if the Secret is not a record.
func holdsUsersKey(secret *corev1.Secret, record records.Kind) bool {
	hadPair := record.HoldsKey || metav1.HasAnnotation(secret.ObjectMeta, names.FingerprintAnnotation)
	return hadPair && len(secret.Data[corev1.TLSPrivateKeyKey]) > 0 && !storage.ReadTLS(secret).Recorded
}

// goesWithKeys reports whether only a purge with --keys may touch a Secret. That is true unless the Secret is known
// to hold nothing that a certlet installed later would miss. record is empty if the Secret is not a record.
func goesWithKeys(secret *corev1.Secret, record records.Kind) bool {
	if record.Purge == records.PurgeAlways {
		return false
	}
	writers := slices.Collect(maps.Values(storage.Owners(secret)))
	return len(writers) == 0 || slices.ContainsFunc(writers, func(id objects.ID) bool { return id.Kind != objects.Bundle })
}

// stepForConfigMap decides what becomes of a ConfigMap. It reports false if certlet has not touched the ConfigMap.
func stepForConfigMap(cm *corev1.ConfigMap) (_ step, found bool) {
	obj := objects.FromConfigMap(cm)
	isObject := metav1.HasLabel(cm.ObjectMeta, names.KindLabel)
	hasStatus := metav1.HasAnnotation(cm.ObjectMeta, names.StatusAnnotation) || metav1.HasLabel(cm.ObjectMeta, names.ReadyLabel)

	s := step{action: Delete, kind: configMaps, object: cm.ObjectMeta}
	switch {
	case isObject && obj.DerivedFrom != "":
		s.what = "the Certificate of " + obj.DerivedFrom
	case isObject && obj.MadeByCertlet():
		s.what = "the built-in " + string(obj.ID.Kind)
	case hasStatus:
		s.action = Edit
		s.what = "yours; loses its status"
		s.remove = removal{labels: []string{names.ReadyLabel}, annotations: []string{names.StatusAnnotation}}
	case !isObject && metav1.HasLabel(cm.ObjectMeta, names.ManagedLabel):
		s = stepForTarget(target{
			kind:             configMaps,
			object:           cm.ObjectMeta,
			dataKeys:         slices.AppendSeq(slices.Collect(maps.Keys(cm.Data)), maps.Keys(cm.BinaryData)),
			createdByCertlet: storage.CreatedByCertlet(cm),
			mayLoseData:      true,
		})
	default:
		return s, false
	}
	return s, true
}

// target is a Secret or ConfigMap that certlet has written to, and that may also hold someone else's data.
type target struct {
	kind             kind
	object           metav1.ObjectMeta
	dataKeys         []string
	createdByCertlet bool
	// mayLoseData is set if certlet's entries may be removed from the data while the other entries stay.
	mayLoseData bool
}

// stepForTarget deletes a target only if certlet created it, and it holds nothing else. Any other target is edited.
func stepForTarget(t target) step {
	owners := storage.Owners(&t.object)
	isForeign := func(key string) bool {
		_, owned := owners[key]
		return !owned
	}
	shared := len(owners) > 0 && slices.ContainsFunc(t.dataKeys, isForeign)
	handedOver := storage.Adoptable(&t.object) || t.object.Annotations[names.CertManagerCertificateName] != "" ||
		t.object.Annotations[names.SuppliedKeyAnnotation] != ""

	if t.createdByCertlet && !shared && !handedOver {
		return step{action: Delete, kind: t.kind, object: t.object, what: describeWriters(&t.object, "made by certlet")}
	}

	s := step{
		action: Edit,
		kind:   t.kind,
		object: t.object,
		what:   "not certlet's alone; keeps its data, and loses certlet's label and annotations",
		remove: removal{labels: []string{names.ManagedLabel}, annotations: ownAnnotations},
	}
	if shared && !handedOver && t.mayLoseData {
		s.remove.data = slices.Sorted(maps.Keys(owners))
		s.what = "shared; loses certlet's label and annotations, and " + strings.Join(s.remove.data, ", ")
	}
	return s
}

// describeWriters names the objects for which certlet wrote a Secret or ConfigMap. It returns otherwise if there are none.
func describeWriters(written metav1.Object, otherwise string) string {
	var writers []string
	for _, id := range storage.Owners(written) {
		writers = append(writers, id.String())
	}
	if len(writers) == 0 {
		return otherwise
	}

	slices.Sort(writers)
	return "written for " + strings.Join(slices.Compact(writers), ", ")
}
