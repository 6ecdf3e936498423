package create

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

// fields are flags that each set a field of one spec.
type fields struct {
	flags *pflag.FlagSet
	all   []field
}

type field struct {
	flag string
	// path is like privateKey.size.
	path  string
	value func() (documents.Node, error)
}

func (f *fields) declare(flag, path string, value func() (documents.Node, error)) {
	f.all = append(f.all, field{flag, path, value})
}

func (f *fields) text(flag, path, usage string) {
	value := f.flags.String(flag, "", usage)
	f.declare(flag, path, func() (documents.Node, error) { return documents.Text(strings.TrimSpace(*value)), nil })
}

// list declares a flag that takes items with commas between them.
func (f *fields) list(flag, path, usage string) {
	f.declareList(flag, path, f.flags.StringSlice(flag, nil, usage))
}

// repeated declares a flag that is given once for each item, because an item such as "Example, Inc." may hold a comma.
func (f *fields) repeated(flag, path, usage string) {
	f.declareList(flag, path, f.flags.StringArray(flag, nil, usage+" Repeat the flag for more."))
}

func (f *fields) declareList(flag, path string, values *[]string) {
	f.declare(flag, path, func() (documents.Node, error) {
		list := documents.TextList(trimmed(*values)...)
		list.Style = yaml.FlowStyle
		return list, nil
	})
}

func (f *fields) number(flag, path, usage string) {
	value := f.flags.Int(flag, 0, usage)
	f.declare(flag, path, func() (documents.Node, error) { return documents.Scalar(*value), nil })
}

func (f *fields) toggle(flag, path, usage string) {
	value := f.flags.Bool(flag, false, usage)
	f.declare(flag, path, func() (documents.Node, error) { return documents.Scalar(*value), nil })
}

// reference declares a flag that takes NAME or NAME/KEY.
func (f *fields) reference(flag, path, usage string) {
	value := f.flags.String(flag, "", usage)
	f.declare(flag, path, func() (documents.Node, error) { return keyRef(*value), nil })
}

// certificates declares a flag that names a file of certificates.
func (f *fields) certificates(flag, path, usage string) {
	file := f.flags.String(flag, "", usage)
	f.declare(flag, path, func() (documents.Node, error) { return readCertificates(*file) })
}

// firstGiven returns the name of a flag that the user gave, or "".
func (f *fields) firstGiven() string {
	for _, field := range f.all {
		if f.flags.Changed(field.flag) {
			return field.flag
		}
	}
	return ""
}

// writeTo sets the field of each flag that the user gave.
func (f *fields) writeTo(specification documents.Node) error {
	for _, field := range f.all {
		if !f.flags.Changed(field.flag) {
			continue
		}
		value, err := field.value()
		if err != nil {
			return fmt.Errorf("--%s: %w", field.flag, err)
		}
		specification.SetPath(field.path, value)
	}
	return nil
}

// blame puts in front of the daemon's error the flag that sets the field which the error is about.
func (f *fields) blame(err error) error {
	wrong, ok := errors.AsType[*spec.FieldError](err)
	if !ok {
		return err
	}
	var blamed string
	for _, field := range f.all {
		rest, within := strings.CutPrefix(wrong.Path, field.path)
		within = within && (rest == "" || rest[0] == '.' || rest[0] == '[')
		// Of several flags for one field, the one that was given is to blame.
		if within && (blamed == "" || f.flags.Changed(field.flag)) {
			blamed = field.flag
		}
	}
	if blamed == "" {
		return err
	}
	return fmt.Errorf("--%s: %w", blamed, err)
}

// with returns a new mapping with one field.
func with(path string, value documents.Node) documents.Node {
	mapping := documents.Mapping()
	mapping.SetPath(path, value)
	return mapping
}

func keyRef(text string) documents.Node {
	name, key, hasKey := strings.Cut(strings.TrimSpace(text), "/")
	ref := with("name", documents.Text(name))
	if hasKey {
		ref.SetPath("key", documents.Text(key))
	}
	return ref
}

// trimmed drops the spaces that people type after a comma, and the empty item after a last comma.
func trimmed(values []string) (items []string) {
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			items = append(items, value)
		}
	}
	return items
}

func readText(path string) (string, error) {
	data, err := documents.ReadFile(path, nil, pki.MaxPEM)
	if err != nil {
		return "", err
	}
	text, err := pki.DecodeText(data)
	return string(text), err
}

// readCertificates takes only the certificates from a file, so that a private key beside them never reaches a ConfigMap.
func readCertificates(path string) (documents.Node, error) {
	data, err := documents.ReadFile(path, nil, pki.MaxPEM)
	if err != nil {
		return documents.Node{}, err
	}
	roots, err := pki.ParseRoots(data)
	if err != nil {
		return documents.Node{}, fmt.Errorf("%s %w", path, err)
	}
	return documents.Text(string(pki.EncodeCertificates(roots.Certificates...))), nil
}
