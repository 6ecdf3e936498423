// Package documents reads and writes files of Kubernetes manifests, and keeps
// the order of their fields and the line of each.
package documents

import (
	"cmp"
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
func Read(r io.Reader) (objects []Node, err error) {
	text, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; split it", maxSize>>20)
	}
	if countEntries(text) > maxEntries {
		return nil, fmt.Errorf("it holds more than the limit of %d fields, list items, comments and documents; split it", maxEntries)
	}
	limits := Limits{Values: maxValues, KiB: 2 * maxSize >> 10, Depth: maxDepth}
	for root, err := range Roots(string(text)) {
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
			if obj.Get("kind").Text() == "" {
				return nil, fmt.Errorf("line %d: this is not a Kubernetes object, since it has no kind", obj.Line)
			}
			if countValues(obj.Node) > maxObjectValues {
				return nil, fmt.Errorf("line %d: this object holds more than the limit of %d values", obj.Line, maxObjectValues)
			}
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// countEntries counts the marks that can begin a field, an item, a comment or a document. It also
// counts those within text, since the library has no limit, and no scanner that could tell.
func countEntries(text []byte) (n int) {
	for i, c := range text {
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

// Write writes objects as a YAML stream.
func Write(w io.Writer, objects ...Node) error {
	for i, obj := range objects {
		if i > 0 {
			if _, err := io.WriteString(w, "---\n"); err != nil {
				return err
			}
		}
		// An encoder keeps all that it has written, so each object gets its own.
		encoder := yaml.NewEncoder(w)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := cmp.Or(encoder.Encode(obj.Node), encoder.Close()); err != nil {
			return err
		}
	}
	return nil
}
