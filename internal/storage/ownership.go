package storage

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// Data is the keys that one object wants. A nil value asks for the key's absence.
type Data map[string][]byte

// ownerAnnotations say who wrote which key. A restore overwrites only the keys that its backup has, so the two are merged.
// For a key that is in both, the data is the backup's, and so is the owner.
func ownerAnnotations(obj metav1.Object) []string {
	annotations := obj.GetAnnotations()
	return []string{annotations[names.KeysAnnotation], annotations[names.RestoredKeysAnnotation]}
}

// Owners maps each claimed key of obj to the object that wrote it.
func Owners(obj metav1.Object) map[string]objects.ID {
	owners := map[string]objects.ID{}
	for _, text := range ownerAnnotations(obj) {
		if text == "" {
			continue
		}
		var stored map[string][]string
		// A damaged record claims nothing, which is the safe side.
		_ = json.Unmarshal([]byte(text), &stored)
		for owner, keys := range stored {
			kind, name, _ := strings.Cut(owner, "/")
			for _, key := range keys {
				owners[key] = objects.ID{Kind: objects.Kind(kind), Name: name}
			}
		}
	}
	return owners
}

// MayHaveOwner is false if no object of this kind owns a key of obj. It is much quicker than Owners.
func MayHaveOwner(obj metav1.Object, kind objects.Kind) bool {
	return slices.ContainsFunc(ownerAnnotations(obj), func(text string) bool { return strings.Contains(text, `"`+string(kind)+"/") })
}

// SetOwnersAside moves the owners of a backup's manifest to the annotation that overwrites no live owners.
func SetOwnersAside(manifest metav1.Object) {
	if owners := Owners(manifest); len(owners) > 0 {
		annotations := manifest.GetAnnotations()
		annotations[names.RestoredKeysAnnotation] = encodeOwners(owners)
		delete(annotations, names.KeysAnnotation)
	}
}

func encodeOwners(owners map[string]objects.ID) string {
	stored := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(owners)) {
		owner := owners[key].String()
		stored[owner] = append(stored[owner], key)
	}
	text, err := json.Marshal(stored)
	utilruntime.Must(err) // Strings always encode.
	return string(text)
}

// OwnedKeys returns the keys of obj that are owner's.
func OwnedKeys(obj metav1.Object, owner objects.ID) []string {
	owners := Owners(obj)
	maps.DeleteFunc(owners, func(_ string, id objects.ID) bool { return id != owner })
	return slices.Sorted(maps.Keys(owners))
}
