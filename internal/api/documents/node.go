package documents

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Mapping returns an empty one.
func Mapping() Node { return Node{&yaml.Node{Kind: yaml.MappingNode}} }

// List returns one of these items.
func List(items ...Node) Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, item.Node)
	}
	return Node{list}
}

// TextList returns a list of strings.
func TextList(values ...string) Node {
	list := List()
	for _, value := range values {
		list.Content = append(list.Content, Text(value).Node)
	}
	return list
}

// Text returns a string, in quotes unless it is sure to need none.
func Text(value string) Node {
	node := new(yaml.Node)
	node.SetString(value)
	if node.Style == 0 && !needsNoQuotes.MatchString(value) && value != "v1" {
		node.Style = yaml.DoubleQuotedStyle
		if strings.Contains(value, `"`) {
			// A backslash before each would break a template's action.
			node.Style = yaml.SingleQuotedStyle
		}
	}
	return Node{node}
}

// IsMapping reports whether it is one.
func (n Node) IsMapping() bool { return n.Node != nil && n.Kind == yaml.MappingNode }

// Fields yields those of a mapping.
func (n Node) Fields() iter.Seq2[string, Node] {
	return func(yield func(string, Node) bool) {
		if !n.IsMapping() {
			return
		}
		for pair := range slices.Chunk(slices.Clone(n.Content), 2) {
			if !yield(pair[0].Value, Node{pair[1]}) {
				return
			}
		}
	}
}

// Items returns those of a list.
func (n Node) Items() (items []Node) {
	if n.Node != nil && n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			items = append(items, Node{item})
		}
	}
	return items
}

// Get follows a path of fields.
func (n Node) Get(path ...string) Node {
	if len(path) == 0 {
		return n
	}
	for key, value := range n.Fields() {
		if key == path[0] {
			return value.Get(path[1:]...)
		}
	}
	return Node{}
}

// Walk yields every value below n, each after the field or list that holds it, with a path such as spec.tls[0].hosts.
func (n Node) Walk() iter.Seq2[string, Node] {
	return func(yield func(string, Node) bool) { n.walk("", yield) }
}

// maxPath keeps a huge key from being copied for each value below it.
const maxPath = 1024

func (n Node) walk(path string, yield func(string, Node) bool) bool {
	path = path[:min(len(path), maxPath)]
	for key, value := range n.Fields() {
		if path := strings.TrimPrefix(path+"."+key, "."); !yield(path, value) || !value.walk(path, yield) {
			return false
		}
	}
	for i, item := range n.Items() {
		if path := fmt.Sprintf("%s[%d]", path, i); !yield(path, item) || !item.walk(path, yield) {
			return false
		}
	}
	return true
}

// Remove takes a value that is anywhere below n out of its mapping or list.
func (n Node) Remove(value Node) {
	if i := slices.Index(n.Content, value.Node); i >= 0 && n.Kind == yaml.MappingNode {
		n.Content = slices.Delete(n.Content, i-1, i+1)
	} else if i >= 0 {
		n.Content = slices.Delete(n.Content, i, i+1)
	}
	for _, child := range n.Content {
		Node{child}.Remove(value)
	}
}

// Text is a scalar's, and otherwise "".
func (n Node) Text() string {
	if n.Node == nil || n.ShortTag() == "!!null" {
		return ""
	}
	return n.Value
}

// Strings returns a mapping such as labels.
func (n Node) Strings() map[string]string {
	all := map[string]string{}
	for key, value := range n.Fields() {
		all[key] = value.Text()
	}
	return all
}

// Set gives a mapping a field, in the place that it had if it had one.
func (n Node) Set(key string, value Node) {
	if old := n.Get(key); old.Node != nil {
		*old.Node = *value.Node
		return
	}
	n.Content = append(n.Content, Text(key).Node, value.Node)
}

// Delete removes fields, and reports whether one was there.
func (n Node) Delete(keys ...string) (found bool) {
	for i := 0; n.IsMapping() && i < len(n.Content); i += 2 {
		if slices.Contains(keys, n.Content[i].Value) {
			n.Content, i, found = slices.Delete(n.Content, i, i+2), i-2, true
		}
	}
	return found
}

// Clone returns a deep copy.
func (n Node) Clone() Node {
	if n.Node == nil {
		return n
	}
	copied := *n.Node
	copied.Content = nil
	for _, child := range n.Content {
		copied.Content = append(copied.Content, Node{child}.Clone().Node)
	}
	return Node{&copied}
}

// Name is an object's Kind/name.
func (n Node) Name() string { return n.Get("kind").Text() + "/" + n.Get("metadata", "name").Text() }

// Namespace is an object's, or "".
func (n Node) Namespace() string { return n.Get("metadata", "namespace").Text() }

// Group is that of an object's apiVersion.
func (n Node) Group() string {
	if group, _, found := strings.Cut(n.Get("apiVersion").Text(), "/"); found {
		return group
	}
	return ""
}
