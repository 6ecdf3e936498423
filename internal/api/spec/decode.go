// Package spec defines what users write under data.spec. Parsing fills in
// defaults, puts names into one form, and refuses whatever it would otherwise ignore.
package spec

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/diag"
)

// Limits on a spec.
const (
	maxSize  = 256 << 10
	maxDepth = 16
	// maxValues counts what anchors expand to.
	maxValues = 20000
	// maxNames bounds the alternative names of one certificate.
	maxNames = 250
)

// refuser is a struct with fields that cert-manager has and certlet does not.
type refuser interface {
	// refused maps each such field to the reason and the way round.
	refused() map[string]string
}

func parse[T any](text string, check func(*T) error) (*T, error) {
	parsed := new(T)
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("data.spec is missing or empty; put the object's fields there")
	}
	err := decode(text, parsed)
	if err == nil {
		err = check(parsed)
	}
	if err != nil {
		return nil, blameVariables(text, check, err)
	}
	return parsed, nil
}

// decode sets the fields of *into that text gives, and leaves the others.
func decode[T any](text string, into *T) error {
	return new(decoder).decode(text, reflect.ValueOf(into).Elem())
}

// decoder reads one spec.
type decoder struct {
	// standIns makes it list a tool's variables, and put other values in their place.
	standIns  bool
	variables []fieldVariable
	// incomplete means that one of them stands for what nothing can stand in for.
	incomplete bool
}

func (d *decoder) decode(text string, into reflect.Value) error {
	root, err := expand(text)
	if root == nil || err != nil {
		return err
	}
	return d.decodeNode(root, into, "")
}

// expand returns the one document in text, or nil if there is none.
func expand(text string) (*yaml.Node, error) {
	if len(text) > maxSize {
		return nil, fmt.Errorf("the spec is larger than the limit of %d KiB", maxSize>>10)
	}
	var found *yaml.Node
	for root, err := range documents.Roots(text) {
		if err != nil {
			return nil, fmt.Errorf("the spec %w", err)
		}
		if found != nil {
			return nil, errors.New("the spec holds several YAML documents; give each object a ConfigMap of its own")
		}
		found = root
	}
	if found == nil {
		return nil, nil
	}
	limits := documents.Limits{Values: maxValues, KiB: maxSize >> 10, Depth: maxDepth, NamedFields: true}
	return limits.Expand(found)
}

// decodeNode walks the YAML and the Go value together. No library both names the field
// of an error and keeps text as typed, nor does one read field names in any letter case.
func (d *decoder) decodeNode(node *yaml.Node, into reflect.Value, path string) error {
	if node.ShortTag() == "!!null" {
		into.SetZero()
		return nil
	}
	if into.Kind() == reflect.Pointer {
		if into.IsNil() {
			into.Set(reflect.New(into.Type().Elem()))
		}
		into = into.Elem()
	}
	if d.standIns && d.standIn(node, into, path) {
		return nil
	}
	switch target := into.Addr().Interface().(type) {
	case yaml.Unmarshaler:
		return at(path, target.UnmarshalYAML(node))
	case encoding.TextUnmarshaler:
		if node.Kind != yaml.ScalarNode {
			return fieldError(path, "must be a single value")
		}
		return at(path, target.UnmarshalText([]byte(node.Value)))
	}
	switch into.Kind() {
	case reflect.Struct:
		return d.decodeStruct(node, into, path)
	case reflect.Slice:
		return d.decodeList(node, into, path)
	case reflect.String:
		if node.Kind != yaml.ScalarNode {
			return fieldError(path, "must be a single value; put it in quotes if it holds a colon or brackets")
		}
		// The text as typed: the country NO is not false, nor the postal code 01234 octal.
		into.SetString(strings.TrimSpace(node.Value))
		return nil
	}
	if node.Decode(into.Addr().Interface()) != nil || into.Kind() == reflect.Int && node.ShortTag() != "!!int" {
		return fieldError(path, "must be %s", map[reflect.Kind]string{
			reflect.Bool: "true or false, without quotes",
			reflect.Int:  "a whole number, without quotes",
			reflect.Map:  "pairs of key: text, each key once",
		}[into.Kind()])
	}
	return nil
}

func (d *decoder) decodeList(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.SequenceNode {
		return structureError(path, "must be a list; put [ ] around a single item")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := d.decodeNode(item, into.Index(i), index(path, i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeStruct(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.MappingNode {
		return fieldError(path, "must be fields of the form name: value")
	}
	given := maps.Collect(documents.Node{Node: node}.Fields())
	if _, isManifest := given["apiVersion"]; path == "" && (isManifest || given["spec"].Node != nil) {
		return errors.New("data.spec holds a whole manifest; keep only the fields that stand under its spec")
	}
	fields := fieldsOf(into.Type())
	set := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(fields, func(name string) bool { return strings.EqualFold(name, key) })
		if i < 0 {
			return unknownField(path, key, fields, into)
		}
		if set[fields[i]] {
			return structureError(child(path, fields[i]), "is given twice")
		}
		set[fields[i]] = true
		if err := d.decodeNode(given[key].Node, into.Field(i), child(path, fields[i])); err != nil {
			return err
		}
	}
	return nil
}

// knownFields holds the results of fieldsOf, since the signer reads a spec for each request.
var knownFields sync.Map

// fieldsOf returns the names of the exported fields, which come first in each struct.
func fieldsOf(t reflect.Type) []string {
	if names, known := knownFields.Load(t); known {
		return names.([]string)
	}
	var names []string
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	knownFields.Store(t, names)
	return names
}

func unknownField(path, key string, known []string, parent reflect.Value) error {
	if r, ok := parent.Interface().(refuser); ok {
		for field, why := range r.refused() {
			if strings.EqualFold(field, key) {
				return structureError(child(path, field), "is not supported: %s", why)
			}
		}
	}
	if len(known) == 0 {
		return structureError(child(path, truncate(key)), "is not a known field; remove it")
	}
	return structureError(child(path, truncate(key)), "is not a known field; did you mean %s?", diag.Nearest(key, known))
}
