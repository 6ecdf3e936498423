// Package documents reads and writes files of Kubernetes manifests, and keeps
// the order of their fields and the line of each.
package documents

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on a file.
const (
	// MaxSize is in bytes.
	MaxSize  = 32 << 20
	maxDepth = 100
	// maxValues limits the number of values after YAML anchors are expanded.
	maxValues = 2_000_000
	// maxEntries limits the result of countEntries. It is checked before parsing, which takes a few hundred bytes for each entry.
	maxEntries = 750_000
	// maxObjectValues bounds the memory that writing one object takes. The API server would not store a larger object.
	maxObjectValues = 200_000
)

// Node is a YAML value without anchors, merge keys or comments. Its methods accept nil.
type Node struct{ *yaml.Node }

// Read returns the Kubernetes objects in YAML or JSON. A List is replaced by its items.
func Read(r io.Reader) ([]Node, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	objects, err := parseTemplate(text, lastRepeatWins)
	if err != nil {
		return nil, err
	}
	for _, obj := range objects {
		if obj.Get("kind").Text() == "" {
			return nil, fmt.Errorf("line %d: this is not a Kubernetes object, since it has no kind; add one, or leave the file out", obj.Line)
		}
	}
	return objects, nil
}

// readText reads all of r, and fails if it is larger than MaxSize.
func readText(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(text) > MaxSize {
		return "", fmt.Errorf("it is larger than the limit of %d MiB; split it", MaxSize>>20)
	}
	return string(text), err
}

// errTemplate means that a file is a template that has yet to be rendered. parseTemplate returns it together with the syntax
// error.
var errTemplate = errors.New("it looks like a template, so give certlet what it renders to, as in: helm template . | certlet convert -")

// parseTemplate returns every document in a file, whether or not it is a Kubernetes object. The file may hold a templating tool's
// variables.
func parseTemplate(text string, rule repeatRule) ([]Node, error) {
	if countEntries(text) > maxEntries {
		return nil, fmt.Errorf("it holds more than the limit of %d fields, list items, comments and documents; split it", maxEntries)
	}
	objects, err := parse(text, rule)
	if err == nil {
		return objects, nil
	}

	mayBeTemplate := strings.Contains(text, "{{") || strings.Contains(text, "${") || strings.Contains(text, "{%")
	if !mayBeTemplate {
		return nil, err
	}
	if templateLogic.MatchString(text) {
		return nil, fmt.Errorf("%w; %w", err, errTemplate)
	}
	return parse(Mask(text), rule)
}

func parse(text string, rule repeatRule) (objects []Node, _ error) {
	limits := Limits{Values: maxValues, KiB: 2 * MaxSize >> 10, Depth: maxDepth, NamedFields: true, rule: rule}
	for root, err := range Roots(text) {
		if err != nil {
			return nil, fmt.Errorf("it %w", err)
		}
		limits.repeats = map[*yaml.Node][]repeat{}
		root, err := limits.Expand(root)
		if err != nil {
			return nil, err
		}
		if err := limits.checkSeparator(Node{root}); err != nil {
			return nil, err
		}

		found := unwrapList(Node{root})
		for _, obj := range found {
			if countValues(obj.Node) > maxObjectValues {
				return nil, fmt.Errorf("line %d: this object holds more than the limit of %d values", obj.Line, maxObjectValues)
			}
			if err := limits.checkRepeats(obj); err != nil {
				return nil, err
			}
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// unwrapList returns the items of a Kubernetes List. For any other document, it returns just the document.
func unwrapList(document Node) []Node {
	isList := strings.HasSuffix(document.Get("kind").Text(), "List")
	items := document.Get("items")
	if isList && items.Node != nil {
		return items.Items()
	}
	return []Node{document}
}

// ParseMapping parses text, such as the value of an annotation, as one YAML mapping. Empty text gives an empty mapping.
func ParseMapping(text string) (Node, error) {
	all, err := parseTemplate(text, refuseRepeats)
	if err != nil {
		return Mapping(), err
	}
	if len(all) == 0 {
		return Mapping(), nil
	}
	if len(all) > 1 || !all[0].IsMapping() {
		return Mapping(), errors.New("it must be fields of the form name: value")
	}
	return all[0], nil
}

// countEntries counts the characters that can begin a field, a list item, a comment or a document. The YAML library has
// no limit on entries, and exports no scanner that could tell syntax from text, so characters inside strings are counted too.
func countEntries(text string) (n int) {
	for i, c := range []byte(text) {
		switch c {
		case ',', '[', '{', '#':
			n++
		case '-', ':', '?':
			blankFollows := i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~'
			if blankFollows {
				n++
			}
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
		// An encoder keeps everything that it has written in memory, so use a new encoder for each object.
		encoder := yaml.NewEncoder(&stream)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := encoder.Encode(obj.Node); err != nil {
			return err
		}
		if err := encoder.Close(); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, Unmask(stream.String()))
	return err
}
