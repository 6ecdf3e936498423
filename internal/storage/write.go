package storage

import (
	"maps"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// SecretWith returns a copy of current, or a new Secret if that is nil, in which
// owner's keys are exactly data.
func SecretWith(current *corev1.Secret, name string, owner objects.ID, data Data) *corev1.Secret {
	next := current.DeepCopy()
	if next == nil {
		next = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	if next.Data == nil {
		next.Data = map[string][]byte{}
	}
	if foreign(next, data) {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, names.SharedAnnotation, "true")
	}
	for _, key := range record(&next.ObjectMeta, owner, data) {
		delete(next.Data, key)
	}
	for key, value := range data {
		if value != nil {
			next.Data[key] = value
		}
	}
	return next
}

// foreign reports whether a Secret in which certlet owns no key yet holds other keys than those in data.
func foreign(secret *corev1.Secret, data Data) bool {
	if len(Owners(secret)) > 0 || secret.Annotations[names.CertManagerCertificateName] != "" {
		return false
	}
	for key, value := range secret.Data {
		if _, wanted := data[key]; !wanted && len(value) > 0 {
			return true
		}
	}
	return false
}

// Shared reports whether the Secret is someone else's, in which certlet only has keys.
// It must not be deleted with its object, nor labelled so that another tool copies it.
func Shared(secret *corev1.Secret) bool {
	return secret.Annotations[names.SharedAnnotation] != "" && !Adoptable(secret)
}

// DataOf returns the text and the binary keys of a ConfigMap together, in the form of a Secret's data.
func DataOf(cm *corev1.ConfigMap) Data {
	data := Data{}
	maps.Copy(data, cm.BinaryData)
	for key, text := range cm.Data {
		data[key] = []byte(text)
	}
	return data
}

// ConfigMapWith is SecretWith, for a ConfigMap.
func ConfigMapWith(current *corev1.ConfigMap, name string, owner objects.ID, data Data) *corev1.ConfigMap {
	next := current.DeepCopy()
	if next == nil {
		next = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	text, binary := map[string]string{}, map[string][]byte{}
	maps.Copy(text, next.Data)
	maps.Copy(binary, next.BinaryData)
	for _, key := range record(&next.ObjectMeta, owner, data) {
		delete(text, key)
		delete(binary, key)
	}
	for key, value := range data {
		switch {
		case value == nil:
		case utf8.Valid(value):
			text[key] = string(value)
		default:
			binary[key] = value
		}
	}
	next.Data, next.BinaryData = text, binary
	return next
}

// record notes in meta that owner has exactly the keys in data. It returns those keys, and the keys that owner had before.
func record(meta *metav1.ObjectMeta, owner objects.ID, data Data) []string {
	touched := slices.AppendSeq(OwnedKeys(meta, owner), maps.Keys(data))
	owners := Owners(meta)
	for _, key := range touched {
		delete(owners, key)
		if data[key] != nil {
			owners[key] = owner
		}
	}
	metav1.SetMetaDataAnnotation(meta, names.KeysAnnotation, encodeOwners(owners))
	delete(meta.Annotations, names.RestoredKeysAnnotation)
	metav1.SetMetaDataLabel(meta, names.ManagedLabel, "true")
	return touched
}

// UseUpAdoption removes certlet.io/adopt from next if next differs from current, which may be nil. On a Secret with a policy, the
// annotation allows only one change. Otherwise anyone who can write ConfigMaps could go on changing the Secret.
func UseUpAdoption(current, next *corev1.Secret) {
	if Adoptable(next) && !semantic.DeepEqual(current, next) {
		delete(next.Annotations, names.AdoptAnnotation)
		delete(next.Annotations, names.SharedAnnotation)
	}
}
