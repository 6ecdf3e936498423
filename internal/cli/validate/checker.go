package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
)

// Result is what there is to say of an object, beside an error.
type Result struct {
	// Ours means that certlet has a use for it.
	Ours bool
	// Notes say what was not checked, or what a policy will change. Warnings say what is likely to be a mistake.
	Notes, Warnings []string
}

// Checker checks objects, each beside all the others.
type Checker struct {
	policies   *Policies
	references *references
}

// NewChecker returns one for these objects.
func NewChecker(all []documents.Node) *Checker { return &Checker{NewPolicies(all), newReferences(all)} }

// Check returns an error if the daemon would refuse obj.
func (c *Checker) Check(obj documents.Node) (result Result, err error) {
	if result.Ours, err = Object(obj); err != nil {
		return result, err
	}
	result.Warnings = slices.Concat(unconverted(obj), Warnings(obj), c.references.unanswered(obj))
	if result.Notes = VariableNotes(obj); len(result.Notes) == 0 {
		result.Notes, err = c.policies.Check(obj)
	}
	return result, err
}

// Warnings are those that the daemon will put into the status of a valid object.
func Warnings(obj documents.Node) []string {
	if parsed, _ := read(obj); parsed != nil && parsed.Certificate != nil {
		return parsed.Certificate.Unwise()
	}
	return nil
}

// unconverted warns of what only cert-manager reads, even under --cert-manager-compat.
func unconverted(obj documents.Node) []string {
	kind, version := obj.Get("kind").Text(), obj.Get("apiVersion").Text()
	served := version == certmanager.Group+"/v1" && (kind == "Issuer" || kind == "Certificate")
	if served || !strings.HasSuffix("."+obj.Group(), "."+certmanager.Group) {
		return nil
	}
	return []string{fmt.Sprintf("certlet does not read a %s of %s; give it to certlet convert, or remove it", kind, version)}
}

// VariableNotes names a tool's variables in what certlet reads of obj.
func VariableNotes(obj documents.Node) []string {
	var found []string
	remedy := "Have your tool substitute it before this is applied"
	annotations := obj.Get("metadata", "annotations").Strings()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if strings.HasPrefix(key, names.Prefix) && key != names.StatusAnnotation {
			found = append(found, documents.Variables(annotations[key])...)
		}
	}
	if parsed, _ := read(obj); parsed != nil {
		text, _, _ := certmanager.Spec(obj.Get("spec"))
		inSpec := spec.Variables(text + obj.Get("data", names.SpecKey).Text())
		found = append(found, inSpec...)
		if text == "" && slices.ContainsFunc(inSpec, func(v string) bool { return strings.HasPrefix(v, "$(") }) {
			remedy += "; kustomize's vars do not reach data.spec, so convert what kustomize builds"
		}
	}
	if len(found) == 0 {
		return nil
	}
	slices.Sort(found)
	return []string{fmt.Sprintf("what holds a variable was not checked: %.300s. %s", strings.Join(slices.Compact(found), ", "), remedy)}
}
