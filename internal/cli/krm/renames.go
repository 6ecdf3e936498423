package krm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
)

// kustomize keeps track of a build in these annotations. The items of a list are separated by commas.
const (
	previousNames      = "internal." + group + "/previousNames"
	previousNamespaces = "internal." + group + "/previousNamespaces"
	previousKinds      = "internal." + group + "/previousKinds"
	prefixes           = "internal." + group + "/prefixes"
	suffixes           = "internal." + group + "/suffixes"
	needsHashSuffix    = "internal." + group + "/needsHashSuffix"
)

// FollowRenames updates each reference to an Issuer that kustomize has renamed. kustomize would do that itself, but only
// after the last function has run, when the spec has become text that it cannot see into. FollowRenames returns a note for
// each reference to a renamed Secret, which it cannot update.
func FollowRenames(items []documents.Node) (notes []string, err error) {
	known := indexByName(items)
	for _, item := range items {
		if err := known.followIssuers(item); err != nil {
			return nil, err
		}
		if isCertManagers(item) {
			notes = append(notes, known.renamedSecretNotes(item)...)
		}
	}

	// Each of cert-manager's objects is about to become a ConfigMap. If it kept its old names, kustomize would match it with
	// a patch or a reference that is meant for another ConfigMap.
	for _, item := range items {
		if isCertManagers(item) {
			item.Get("metadata", "annotations").Delete(previousNames, previousNamespaces, previousKinds)
		}
	}
	return notes, nil
}

// index holds Secrets and cert-manager's objects under each name that they have had. A key has the form "Kind/name".
type index map[string][]documents.Node

func indexByName(items []documents.Node) index {
	known := index{}
	for _, item := range items {
		kind := item.Get("kind").Text()
		if kind != "Secret" && !isCertManagers(item) {
			continue
		}
		for _, name := range namesOf(item) {
			key := kind + "/" + name
			known[key] = append(known[key], item)
		}
	}
	return known
}

func (known index) followIssuers(item documents.Node) error {
	for _, ref := range issuerRefs(item) {
		issuers := meantBy(item, known[ref.kind+"/"+ref.name.Text()])
		if len(issuers) > 1 {
			return fmt.Errorf("%s: its %s %s could be %s or %s; write the name in full",
				item.Name(), ref.kind, ref.name.Text(), nameOf(issuers[0]), nameOf(issuers[1]))
		}
		if len(issuers) == 1 {
			*ref.name.Node = *documents.Text(nameOf(issuers[0])).Node
		}
	}
	return nil
}

func (known index) renamedSecretNotes(item documents.Node) (notes []string) {
	for _, name := range secretNames(item.Get("spec"), "") {
		renamed := func(secret documents.Node) bool {
			return nameOf(secret) != name || annotation(secret, needsHashSuffix) != ""
		}
		if slices.ContainsFunc(meantBy(item, known["Secret/"+name]), renamed) {
			notes = append(notes, fmt.Sprintf("%s: note: kustomize renames its Secret %s, and no nameReference can follow that "+
				"after a function; write the final name, or run: kustomize build | certlet convert -", item.Name(), name))
		}
	}
	return notes
}

func isCertManagers(obj documents.Node) bool {
	return strings.HasPrefix(obj.Get("apiVersion").Text(), certmanager.Group+"/")
}

func annotation(obj documents.Node, key string) string {
	return obj.Get("metadata", "annotations", key).Text()
}

func nameOf(obj documents.Node) string { return obj.Get("metadata", "name").Text() }

// namesOf returns each name that an object has had.
func namesOf(obj documents.Node) []string {
	all := append(strings.FieldsFunc(annotation(obj, previousNames), func(r rune) bool { return r == ',' }), nameOf(obj))
	slices.Sort(all)
	return slices.Compact(all)
}

// meantBy returns the candidates that are in the referrer's namespace, or are cluster-scoped. If some of them got the same
// prefixes and suffixes as the referrer, it returns only those.
func meantBy(referrer documents.Node, candidates []documents.Node) []documents.Node {
	namespace := referrer.Namespace()
	visible := slices.DeleteFunc(slices.Clone(candidates), func(obj documents.Node) bool {
		return obj.Get("kind").Text() != "ClusterIssuer" && obj.Namespace() != namespace
	})
	alike := slices.DeleteFunc(slices.Clone(visible), func(obj documents.Node) bool {
		return annotation(obj, prefixes) != annotation(referrer, prefixes) || annotation(obj, suffixes) != annotation(referrer, suffixes)
	})
	if len(alike) > 0 {
		return alike
	}
	return visible
}

type issuerRef struct {
	kind string
	name documents.Node
}

// issuerRefs returns the places where an object names an Issuer.
func issuerRefs(obj documents.Node) []issuerRef {
	refs := []issuerRef{
		{"Issuer", obj.Get("metadata", "annotations", certmanager.Group+"/issuer")},
		{"ClusterIssuer", obj.Get("metadata", "annotations", certmanager.Group+"/cluster-issuer")},
	}
	if isCertManagers(obj) {
		ref := obj.Get("spec", "issuerRef")
		refs = append(refs, issuerRef{cmp.Or(ref.Get("kind").Text(), "Issuer"), ref.Get("name")})
	}
	return slices.DeleteFunc(refs, func(ref issuerRef) bool { return ref.name.Node == nil })
}

// secretNames returns the names of the Secrets that node refers to. field is the key of node in its parent, or "" for a whole spec.
func secretNames(node documents.Node, field string) (found []string) {
	switch {
	case field == "secretName":
		return []string{node.Text()}
	case strings.HasSuffix(strings.ToLower(field), "secretref"):
		return []string{node.Get("name").Text()}
	}
	for key, value := range node.Fields() {
		found = append(found, secretNames(value, key)...)
	}
	for _, item := range node.Items() {
		found = append(found, secretNames(item, field)...)
	}
	return found
}
