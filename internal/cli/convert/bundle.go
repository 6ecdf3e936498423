package convert

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// bundle converts trust-manager's. One with both kinds of target becomes two.
func (c *Converter) bundle(obj documents.Node) (result Result, _ error) {
	name, spec := obj.Get("metadata", "name").Text(), obj.Get("spec").Clone()
	sources, notes := bundleSources(spec.Get("sources"))
	target := spec.Get("target")
	if len(sources) == 0 && len(notes) > 0 {
		return Result{}, errors.New("all its sources are chosen by selector, and certlet takes sources by name; list each one")
	} else if len(sources) > 0 {
		spec.Set("sources", documents.List(sources...))
	}
	target.Delete("namespaceSelector")
	setPKCS12Profile(target.Get("additionalFormats", "pkcs12"))

	id := objects.ID{Kind: objects.Bundle, Name: name}
	for _, kinds := range [][2]string{{"configMap", "secret"}, {"secret", "configMap"}} {
		if !target.Get(kinds[0]).IsMapping() {
			continue
		}
		own := spec.Clone()
		own.Get("target").Delete(kinds[1])
		ref := own.Get("target", kinds[0])
		if ref.Set("name", documents.Text(name)); ref.Delete("metadata") {
			notes = append(notes, fmt.Sprintf("target.%s.metadata is left out; put it on the target yourself, and certlet keeps it", kinds[0]))
		}
		// The API server ignores the namespace of trust-manager's Bundle.
		converted, _, err := toConfigMap(obj, id, c.Namespace, own)
		if err != nil {
			return Result{}, err
		} else if result.Object.Node == nil {
			result = converted
		} else {
			result.Added = append(result.Added, converted.Object)
			result.notef("a Bundle has one target, so the Secret is that of a second, %s", id.Name)
		}
		id.Name += "-secret"
	}
	if result.Object.Node == nil {
		return Result{}, errors.New("target: give configMap or secret, with a key; " + ifPatch)
	}
	result.Notes = append(result.Notes, notes...)
	result.notef("it now reads and writes in one namespace: apply it in each that needs it, with its sources from trust-manager's namespace")
	return result, nil
}

// bundleSources returns those that have a name.
func bundleSources(sources documents.Node) (kept []documents.Node, notes []string) {
	for i, source := range sources.Items() {
		ref := cmp.Or(source.Get("configMap"), source.Get("secret"))
		if ref.Get("selector").Node != nil {
			notes = append(notes, fmt.Sprintf("sources[%d] is left out, since certlet takes no selector; "+
				"before you apply this, add a source for each object that it selects", i))
			continue
		}
		if ref.Get("includeAllKeys").Text() == "true" {
			notes = append(notes, fmt.Sprintf("sources[%d] now reads only %s, since certlet has no includeAllKeys; "+
				"before you apply this, add a source for each key", i, names.CAKey))
		}
		ref.Delete("includeAllKeys")
		kept = append(kept, source)
	}
	return kept, notes
}

// setPKCS12Profile spells out trust-manager's defaults, where certlet's differ.
func setPKCS12Profile(store documents.Node) {
	if store.Get("password").Text() == "" {
		store.Delete("password", "profile")
	} else if store.Get("profile").Node == nil {
		store.Set("profile", documents.Text("LegacyRC2"))
	}
}
