package documents

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Mapping returns an empty one.
func Mapping() Node { return Node{&yaml.Node{Kind: yaml.MappingNode}} }

// Text returns a string, in quotes unless it is sure to need none.
func Text(value string) Node {
	node := new(yaml.Node)
	node.SetString(value)
	if node.Style == 0 && !needsNoQuotes.MatchString(value) && value != "v1" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return Node{node}
}

// Fields yields those of a mapping.
func (n Node) Fields() iter.Seq2[string, Node] {
	return func(yield func(string, Node) bool) {
		if n.Node == nil || n.Kind != yaml.MappingNode {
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
	for i := 0; n.Node != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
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
