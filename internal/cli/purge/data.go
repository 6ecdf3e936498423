package purge

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/storage"
)

// records are the annotations that certlet puts on what it writes. Those that guard a key are not among them.
var records = []string{
	names.KeysAnnotation, names.SharedAnnotation, names.CertificateNameAnnotation, names.IssuerNameAnnotation, names.SignerAnnotation,
	names.FingerprintAnnotation, names.RenewalInfoAnnotation, names.TemplateAnnotation, names.CredentialAnnotation, names.RequestAnnotation,
	names.RestoredAnnotation,
}

// stepForSecret is for one that has the managed label.
func stepForSecret(secret *corev1.Secret, keys bool) step {
	s := step{action: Delete, kind: secrets, object: secret.ObjectMeta, what: "a record of certlet's"}
	switch isRecord := names.Reserved(secret.Name) && secret.Name != names.BuiltinCA; {
	case isRecord && strings.HasPrefix(secret.Name, names.CRLPrefix):
		s.what = "the revocations of a CA"
	case isRecord && strings.HasPrefix(secret.Name, names.IssuerStatePrefix):
		s.what = "the roots or the account of an Issuer"
	case isRecord:
	case holdsUsersKey(secret):
		s = stepForTarget(secrets, secret.ObjectMeta, nil, false, false)
	default:
		created := secret.Name == names.BuiltinCA || storage.CreatedByCertlet(secret)
		// That type must have both of its keys.
		s = stepForTarget(secrets, secret.ObjectMeta, slices.Collect(maps.Keys(secret.Data)), created, secret.Type != corev1.SecretTypeTLS)
	}
	if !keys && goesWithKeys(secret) {
		s.action, s.what = Keep, describeWriters(secret, "a key, or a record that belongs with one")+"; goes only with --keys"
	}
	return s
}

// holdsUsersKey reports whether someone has put a key of their own where certlet's was.
func holdsUsersKey(secret *corev1.Secret) bool {
	hadPair := secret.Name == names.BuiltinCA || metav1.HasAnnotation(secret.ObjectMeta, names.FingerprintAnnotation)
	return hadPair && len(secret.Data[corev1.TLSPrivateKeyKey]) > 0 && !storage.ReadTLS(secret).Recorded
}

// goesWithKeys is true of all but the Secrets that are known to hold nothing that a certlet installed later would miss.
func goesWithKeys(secret *corev1.Secret) bool {
	if strings.HasPrefix(secret.Name, names.ChallengePrefix) {
		return false
	}
	writers := slices.Collect(maps.Values(storage.Owners(secret)))
	return len(writers) == 0 || slices.ContainsFunc(writers, func(id objects.ID) bool { return id.Kind != objects.Bundle })
}

// stepForConfigMap reports false for one that certlet has not touched.
func stepForConfigMap(cm *corev1.ConfigMap) (_ step, found bool) {
	s := step{action: Delete, kind: configMaps, object: cm.ObjectMeta}
	_, isObject := cm.Labels[names.KindLabel]
	switch obj := objects.FromConfigMap(cm); {
	case isObject && obj.DerivedFrom != "":
		s.what = "the Certificate of " + obj.DerivedFrom
	case isObject && obj.MadeByCertlet():
		s.what = "the built-in " + string(obj.ID.Kind)
	case metav1.HasAnnotation(cm.ObjectMeta, names.StatusAnnotation) || metav1.HasLabel(cm.ObjectMeta, names.ReadyLabel):
		s.action, s.what = Edit, "yours; loses its status"
		s.remove = removal{labels: []string{names.ReadyLabel}, annotations: []string{names.StatusAnnotation}}
	case !isObject && metav1.HasLabel(cm.ObjectMeta, names.ManagedLabel):
		keys := slices.AppendSeq(slices.Collect(maps.Keys(cm.Data)), maps.Keys(cm.BinaryData))
		s = stepForTarget(configMaps, cm.ObjectMeta, keys, storage.CreatedByCertlet(cm), true)
	default:
		return s, false
	}
	return s, true
}

// stepForTarget deletes a Secret or ConfigMap only if certlet made it, and it holds nothing else.
func stepForTarget(k kind, target metav1.ObjectMeta, keys []string, created, mayLoseKeys bool) step {
	owners := storage.Owners(&target)
	shared := len(owners) > 0 && slices.ContainsFunc(keys, func(key string) bool { _, ours := owners[key]; return !ours })
	handedOver := storage.Adoptable(&target) || target.Annotations[names.CertManagerCertificateName] != ""

	s := step{action: Edit, kind: k, object: target, remove: removal{labels: []string{names.ManagedLabel}, annotations: records}}
	switch {
	case created && !shared && !handedOver:
		s.action, s.what, s.remove = Delete, describeWriters(&target, "made by certlet"), removal{}
	case shared && !handedOver && mayLoseKeys:
		s.remove.data = slices.Sorted(maps.Keys(owners))
		s.what = "shared; loses certlet's label and annotations, and " + strings.Join(s.remove.data, ", ")
	default:
		s.what = "not certlet's alone; keeps its data, and loses certlet's label and annotations"
	}
	return s
}

func describeWriters(target metav1.Object, otherwise string) string {
	var writers []string
	for _, id := range storage.Owners(target) {
		writers = append(writers, id.String())
	}
	if slices.Sort(writers); len(writers) == 0 {
		return otherwise
	}
	return "written for " + strings.Join(slices.Compact(writers), ", ")
}
