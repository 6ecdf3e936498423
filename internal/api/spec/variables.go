package spec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/diag"
)

// StandIn takes the place of a variable while the rest of a spec is checked.
const StandIn = "variable"

// wholeStandIns are for the fields in which a word alone would not do.
var wholeStandIns = map[string]string{
	"server": "https://" + StandIn, "host": "https://" + StandIn, "uris": "spiffe://" + StandIn,
	"email": StandIn + "@" + StandIn, "emailaddresses": StandIn + "@" + StandIn, "ipaddresses": "192.0.2.1",
}

// UnsubstitutedError is that of a spec in which nothing is known to be wrong but for a tool's variables.
type UnsubstitutedError struct {
	first fieldVariable
	// draft is the spec with stand-ins, or nil if they did not get it through all checks.
	draft any
}

func (e *UnsubstitutedError) Error() string {
	return fmt.Sprintf("%s: the variable %s was never substituted; have your tool replace it before this is applied, or write the value",
		truncate(e.first.path), truncate(e.first.text))
}

// Draft takes the result of a Parse function, and lets variables pass. The spec then has stand-ins for them, or is nil.
func Draft[T any](parsed *T, err error) (*T, error) {
	if unsubstituted, ok := errors.AsType[*UnsubstitutedError](err); ok {
		parsed, _ = unsubstituted.draft.(*T)
		return parsed, nil
	}
	return parsed, err
}

// Variables returns what looks like a tool's variables in the values of a spec, but for its passwords.
func Variables(text string) (found []string) {
	// What cannot be read has no values.
	root, _ := expand(documents.Mask(text))
	for path, value := range (documents.Node{Node: root}).Walk() {
		if !strings.HasSuffix(strings.ToLower(path), ".password") {
			found = append(found, documents.Variables(value.Text())...)
		}
	}
	return found
}

type fieldVariable struct{ path, text string }

// blameVariables returns what is wrong with a spec that has failed with err: its variables, or else a mistake beside them.
func blameVariables[T any](text string, check func(*T) error, err error) error {
	if len(text) > maxSize || len(documents.Variables(text)) == 0 {
		return err
	}
	masked, draft, d := documents.Mask(text), new(T), decoder{standIns: true}
	draftErr := d.decode(masked, reflect.ValueOf(draft).Elem())
	if len(d.variables) == 0 && draftErr == nil {
		return err
	}
	if draftErr == nil && !d.incomplete {
		if draftErr = check(draft); draftErr == nil {
			return &UnsubstitutedError{first: d.blamed(err), draft: draft}
		}
	}
	if _, aboutOne := d.variableAt(draftErr); aboutOne || draftErr == nil {
		return &UnsubstitutedError{first: d.blamed(err)}
	}
	if _, syntaxErr := expand(text); syntaxErr != nil && len(d.variables) > 0 {
		return fmt.Errorf("%s. Besides, %s", diag.Truncate(err.Error(), maxQuotedError/2), diag.Truncate(draftErr.Error(), maxQuotedError))
	}
	return draftErr
}

// variableAt returns the first variable in the field that err is about.
func (d *decoder) variableAt(err error) (fieldVariable, bool) {
	if field, ok := errors.AsType[*FieldError](err); ok && field.Path != "" && !field.structural {
		if i := slices.IndexFunc(d.variables, func(v fieldVariable) bool {
			return v.path == field.Path || strings.HasPrefix(v.path, field.Path+".") || strings.HasPrefix(v.path, field.Path+"[")
		}); i >= 0 {
			return d.variables[i], true
		}
	}
	return fieldVariable{}, false
}

func (d *decoder) blamed(err error) fieldVariable {
	if found, ok := d.variableAt(err); ok {
		return found
	}
	return d.variables[0]
}

// standIn reports whether node holds a variable, and if so sets into to a value that lets the other fields be checked.
func (d *decoder) standIn(node *yaml.Node, into reflect.Value, path string) bool {
	if into.Kind() == reflect.Map {
		d.standInPairs(node, path)
	}
	found := documents.Variables(node.Value)
	// A password may look like anything, and is never quoted.
	if len(found) == 0 || into.Type() == reflect.TypeFor[Verbatim]() {
		return false
	}
	text := strings.TrimSpace(documents.ReplaceVariables(node.Value, StandIn))
	name, _, _ := strings.Cut(strings.ToLower(path[strings.LastIndex(path, ".")+1:]), "[")
	switch whole := wholeStandIns[name]; {
	case into.Type() == reflect.TypeFor[Duration]():
		into.SetInt(int64(day))
	case into.Kind() == reflect.String && whole != "" && (text == StandIn || name == "ipaddresses"):
		into.SetString(whole)
	case into.Kind() == reflect.String:
		into.SetString(text)
	case text == StandIn:
		d.incomplete = true
	default:
		return false
	}
	d.variables = append(d.variables, fieldVariable{path, found[0]})
	return true
}

// standInPairs changes the keys and values of a mapping such as labels, which the library then decodes.
func (d *decoder) standInPairs(mapping *yaml.Node, path string) {
	for i, node := range mapping.Content {
		if found := documents.Variables(node.Value); len(found) > 0 {
			d.variables = append(d.variables, fieldVariable{child(path, documents.Unmask(mapping.Content[i-i%2].Value)), found[0]})
			// Two keys must not become one.
			node.Value = documents.ReplaceVariables(node.Value, fmt.Sprint(StandIn, i))
		}
	}
}
