package validate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
)

// LegacyGroup was cert-manager's API group before its version 0.11.
const LegacyGroup = "certmanager.k8s.io"

// Result holds what a check found out about an object, apart from an error.
type Result struct {
	// Ours is set if certlet reads the object.
	Ours bool
	// Notes say what was not checked, or what a policy will change. Warnings say what is likely to be a mistake.
	Notes, Warnings []string
}

// Checker checks each object in the context of all the others, such as its Issuer and that Issuer's policies.
type Checker struct {
	policies   *Policies
	references *references
	cycles     *cycles
}

// NewChecker returns a Checker for these objects.
func NewChecker(all []documents.Node) *Checker {
	return &Checker{policies: NewPolicies(all), references: newReferences(all), cycles: newCycles(all)}
}

// Check returns an error if the daemon or certlet inject would refuse obj.
func (c *Checker) Check(obj documents.Node) (Result, error) {
	isOurWorkload, err := checkWorkload(obj)
	if err != nil {
		return Result{Ours: true}, err
	}
	ours, err := Object(obj)
	if err != nil {
		return Result{Ours: ours}, err
	}
	if err := c.cycles.check(obj); err != nil {
		return Result{Ours: ours}, err
	}

	result := Result{
		Ours:     ours || isOurWorkload,
		Warnings: slices.Concat(unconverted(obj), Warnings(obj), c.references.unanswered(obj)),
		Notes:    VariableNotes(obj),
	}
	// A policy cannot judge a spec whose values are still variables.
	if len(result.Notes) > 0 {
		return result, nil
	}
	result.Notes, err = c.policies.Check(obj)
	return result, err
}

// Warnings returns the warnings that the daemon will put into the status of a valid object.
func Warnings(obj documents.Node) []string {
	if parsed, _ := read(obj); parsed != nil && parsed.Certificate != nil {
		return parsed.Certificate.Unwise()
	}
	return nil
}

// unconverted warns about a cert-manager resource that certlet does not read, even with --cert-manager-compat.
func unconverted(obj documents.Node) []string {
	isCertManagers := strings.HasSuffix("."+obj.Group(), "."+certmanager.Group) || obj.Group() == LegacyGroup
	if !isCertManagers || servedByCompat(obj) {
		return nil
	}

	kind := obj.Get("kind").Text()
	version := obj.Get("apiVersion").Text()
	return []string{fmt.Sprintf("certlet does not read a %s of %s; give it to certlet convert, or remove it", kind, version)}
}

// VariableNotes returns a note if the fields that certlet reads contain variables, such as ${NAME}, for another tool to substitute.
func VariableNotes(obj documents.Node) []string {
	found := slices.Concat(variablesIn(obj.Get("metadata", "annotations").Strings()), variablesIn(podAnnotations(obj)))

	remedy := "Have your tool substitute it before this is applied"
	if parsed, _ := read(obj); parsed != nil {
		certManagerSpec, _, _ := certmanager.Spec(obj.Get("spec"))
		inSpec := spec.Variables(certManagerSpec + obj.Get("data", names.SpecKey).Text())
		found = append(found, inSpec...)

		hasKustomizeVars := slices.ContainsFunc(inSpec, func(v string) bool { return strings.HasPrefix(v, "$(") })
		if hasKustomizeVars && certManagerSpec == "" {
			remedy += "; kustomize's vars do not reach data.spec, so convert what kustomize builds"
		}
	}

	if len(found) == 0 {
		return nil
	}
	slices.Sort(found)
	return []string{fmt.Sprintf("what holds a variable was not checked: %.300s. %s", strings.Join(slices.Compact(found), ", "), remedy)}
}
