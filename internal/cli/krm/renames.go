package krm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
)

// The annotations in which kustomize keeps track of a build. Lists have commas between their items.
const (
	previousNames      = "internal." + group + "/previousNames"
	previousNamespaces = "internal." + group + "/previousNamespaces"
	previousKinds      = "internal." + group + "/previousKinds"
	prefixes           = "internal." + group + "/prefixes"
	suffixes           = "internal." + group + "/suffixes"
	needsHashSuffix    = "internal." + group + "/needsHashSuffix"
)

// FollowRenames points references to Issuers at the names that kustomize has given those. kustomize does that itself only
// after the last function, when a spec is text that it cannot see into. There is a note for each reference that cannot follow.
func FollowRenames(items []documents.Node) (notes []string, err error) {
	known := map[string][]documents.Node{}
	for _, item := range items {
		if kind := item.Get("kind").Text(); kind == "Secret" || isCertManagers(item) {
			for _, name := range namesOf(item) {
				known[kind+"/"+name] = append(known[kind+"/"+name], item)
			}
		}
	}
	for _, item := range items {
		for _, ref := range issuerRefs(item) {
			switch issuers := meantBy(item, known[ref.kind+"/"+ref.name.Text()]); len(issuers) {
			case 0:
			case 1:
				*ref.name.Node = *documents.Text(nameOf(issuers[0])).Node
			default:
				return nil, fmt.Errorf("%s: its %s %s could be %s or %s; write the name in full",
					item.Name(), ref.kind, ref.name.Text(), nameOf(issuers[0]), nameOf(issuers[1]))
			}
		}
		if !isCertManagers(item) {
			continue
		}
		for _, name := range secretNames(item.Get("spec"), "") {
			renamed := func(secret documents.Node) bool {
				return nameOf(secret) != name || annotation(secret, needsHashSuffix) != ""
			}
			if slices.ContainsFunc(meantBy(item, known["Secret/"+name]), renamed) {
				notes = append(notes, fmt.Sprintf("%s: note: kustomize renames its Secret %s, and no nameReference can follow that "+
					"after a function; write the final name, or run: kustomize build | certlet convert -", item.Name(), name))
			}
		}
	}
	for _, item := range items {
		if isCertManagers(item) {
			// Else kustomize would take the ConfigMap for what a patch, or a reference to another ConfigMap, means by the old name.
			item.Get("metadata", "annotations").Delete(previousNames, previousNamespaces, previousKinds)
		}
	}
	return notes, nil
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

// meantBy returns the candidates that a referrer can see. Of several, it prefers those that were renamed along with it.
func meantBy(referrer documents.Node, candidates []documents.Node) []documents.Node {
	namespace := referrer.Get("metadata", "namespace").Text()
	visible := slices.DeleteFunc(slices.Clone(candidates), func(obj documents.Node) bool {
		return obj.Get("kind").Text() != "ClusterIssuer" && obj.Get("metadata", "namespace").Text() != namespace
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
	if ref := obj.Get("spec", "issuerRef"); isCertManagers(obj) {
		refs = append(refs, issuerRef{cmp.Or(ref.Get("kind").Text(), "Issuer"), ref.Get("name")})
	}
	return slices.DeleteFunc(refs, func(ref issuerRef) bool { return ref.name.Node == nil })
}

// secretNames returns those that a spec, or a field of one, names.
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
