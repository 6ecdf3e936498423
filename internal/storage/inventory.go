package storage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/pki"
)

const maxSubject = 120

// Found is a certificate in a Secret or ConfigMap whose expiry is not in any object's status.
// It describes the certificate, and holds none of the stored data.
type Found struct {
	Kind, Name, Key      string
	Subject, Fingerprint string
	NotAfter             time.Time
	// Writer is the object that wrote the key, if one did. Orphaned means that the object has stopped keeping the key current.
	Writer   objects.ID
	Orphaned bool
}

// SoonestFirst orders certificates by their expiry, and then by their place.
func SoonestFirst(a, b Found) int {
	return cmp.Or(a.NotAfter.Compare(b.NotAfter), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key),
		cmp.Compare(a.Fingerprint, b.Fingerprint))
}

// Inventory is what was found in one Secret or ConfigMap.
type Inventory struct {
	Found []Found
	// Damaged are the keys with a certificate that cannot be read.
	Damaged []string
}

// Lookup returns an object, or nil.
type Lookup func(objects.ID) *objects.Object

// InventoryOfSecret leaves out certlet's records, and what a Certificate, Issuer or Kubeconfig keeps current.
func InventoryOfSecret(secret *corev1.Secret, lookup Lookup) Inventory {
	managed := secret.Labels[names.ManagedLabel] != ""
	record, isRecord := records.OfSecret(secret.Name)
	if managed && isRecord && !record.InInventory {
		return Inventory{}
	}
	return inventory("Secret", secret, secret.Data, lookup)
}

// InventoryOfConfigMap is InventoryOfSecret, for a ConfigMap.
func InventoryOfConfigMap(cm *corev1.ConfigMap, lookup Lookup) Inventory {
	return inventory("ConfigMap", cm, DataOf(cm), lookup)
}

func inventory(kind string, holder metav1.Object, data map[string][]byte, lookup Lookup) (all Inventory) {
	owners := Owners(holder)
	// A Bundle or an orphan can have one certificate in several formats, which counts once.
	listed := map[string]objects.ID{}
	for _, key := range slices.SortedFunc(maps.Keys(data), leafFirst) {
		writer, written := owners[key]
		current := written && writes(lookup(writer), kind, holder.GetName())
		if current && writer.Kind != objects.Bundle {
			continue
		}
		certs, damaged := pki.Find(data[key])
		if damaged > 0 {
			all.Damaged = append(all.Damaged, key)
		}
		for _, cert := range certs {
			found := Found{Kind: kind, Name: holder.GetName(), Key: key, Subject: cert.Subject.String(), Fingerprint: pki.Fingerprint(cert),
				NotAfter: cert.NotAfter, Writer: writer, Orphaned: written && !current}
			if written && listed[found.Fingerprint] == writer {
				continue
			}
			if found.Subject == "" && len(cert.DNSNames) > 0 {
				found.Subject = "DNS:" + cert.DNSNames[0]
			}
			found.Subject = diag.Truncate(found.Subject, maxSubject)
			listed[found.Fingerprint] = writer
			all.Found = append(all.Found, found)
		}
	}
	slices.SortFunc(all.Found, SoonestFirst)
	return all
}

// leafFirst puts tls.crt before the keys that repeat it.
func leafFirst(a, b string) int {
	switch corev1.TLSCertKey {
	case a:
		return -1
	case b:
		return 1
	}
	return cmp.Compare(a, b)
}

// writes reports whether the spec of obj still names this Secret or ConfigMap as its target. obj may be nil.
func writes(obj *objects.Object, kind, name string) bool {
	switch {
	case obj == nil:
		return false
	case obj.Bundle != nil:
		return obj.Bundle.Target.String() == kind+" "+name
	case obj.Issuer != nil && kind == "ConfigMap" && name == records.BuiltinBundle:
		return true
	}
	return obj.SecretName() == name
}
