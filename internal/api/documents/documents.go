// Package documents reads and writes files of Kubernetes manifests, and keeps
// the order of their fields and the line of each.
package documents

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on a file.
const (
	maxSize  = 32 << 20
	maxDepth = 100
	// maxValues counts what anchors expand to.
	maxValues = 2_000_000
	// maxEntries is checked before parsing, which takes some hundred bytes for each.
	maxEntries = 750_000
	// maxObjectValues bounds the memory of writing one object. The API server stores none so large.
	maxObjectValues = 200_000
)

// Node is a YAML value without anchors, merge keys or comments. Its methods accept nil.
type Node struct{ *yaml.Node }

// Read returns the objects in YAML or JSON, with those of a List in its place.
func Read(r io.Reader) ([]Node, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	objects, err := parseTemplate(text)
	for _, obj := range objects {
		if obj.Get("kind").Text() == "" {
			return nil, fmt.Errorf("line %d: this is not a Kubernetes object, since it has no kind; add one, or leave the file out", obj.Line)
		}
	}
	return objects, err
}

// readText returns a file that is within the limit of size.
func readText(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if len(text) > maxSize {
		return "", fmt.Errorf("it is larger than the limit of %d MiB; split it", maxSize>>20)
	}
	return string(text), err
}

// errTemplate is what parseTemplate returns, beside the syntax error, for a file that has yet to be rendered.
var errTemplate = errors.New("it looks like a template, so give certlet what it renders to, as in: helm template . | certlet convert -")

// parseTemplate returns every document, object or not, of a file that may hold a tool's variables.
func parseTemplate(text string) ([]Node, error) {
	if countEntries(text) > maxEntries {
		return nil, fmt.Errorf("it holds more than the limit of %d fields, list items, comments and documents; split it", maxEntries)
	}
	objects, err := parse(text)
	switch {
	case err == nil || !strings.Contains(text, "{{") && !strings.Contains(text, "${") && !strings.Contains(text, "{%"):
		return objects, err
	case templateLogic.MatchString(text):
		return nil, fmt.Errorf("%w; %w", err, errTemplate)
	}
	return parse(Mask(text))
}

func parse(text string) (objects []Node, _ error) {
	limits := Limits{Values: maxValues, KiB: 2 * maxSize >> 10, Depth: maxDepth, NamedFields: true}
	for root, err := range Roots(text) {
		if err != nil {
			return nil, fmt.Errorf("it %w", err)
		}
		root, err := limits.Expand(root)
		if err != nil {
			return nil, err
		}
		found := []Node{{root}}
		if items := found[0].Get("items"); strings.HasSuffix(found[0].Get("kind").Text(), "List") && items.Node != nil {
			found = items.Items()
		}
		for _, obj := range found {
			if countValues(obj.Node) > maxObjectValues {
				return nil, fmt.Errorf("line %d: this object holds more than the limit of %d values", obj.Line, maxObjectValues)
			}
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// ParseMapping returns the fields in a text such as an annotation's, which may be empty.
func ParseMapping(text string) (Node, error) {
	switch all, err := parseTemplate(text); {
	case err != nil || len(all) == 0:
		return Mapping(), err
	case len(all) > 1 || !all[0].IsMapping():
		return Mapping(), errors.New("it must be fields of the form name: value")
	default:
		return all[0], nil
	}
}

// countEntries counts the marks that can begin a field, an item, a comment or a document. It also
// counts those within text, since the library has no limit, and no scanner that could tell.
func countEntries(text string) (n int) {
	for i, c := range []byte(text) {
		blankFollows := i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~'
		if c == ',' || c == '[' || c == '{' || c == '#' || blankFollows && (c == '-' || c == ':' || c == '?') {
			n++
		}
	}
	return n
}

func countValues(node *yaml.Node) int {
	n := 1
	for _, child := range node.Content {
		n += countValues(child)
	}
	return n
}

// Write writes objects as a YAML stream, or nothing if one cannot be encoded.
func Write(w io.Writer, objects ...Node) error {
	var stream strings.Builder
	for i, obj := range objects {
		if i > 0 {
			stream.WriteString("---\n")
		}
		// An encoder keeps all that it has written, so each object gets its own.
		encoder := yaml.NewEncoder(&stream)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := cmp.Or(encoder.Encode(obj.Node), encoder.Close()); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, Unmask(stream.String()))
	return err
}
