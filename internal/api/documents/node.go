package documents

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Mapping returns an empty mapping.
func Mapping() Node { return Node{&yaml.Node{Kind: yaml.MappingNode}} }

// List returns a list of the given items.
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

// Text returns a string node, which is written in quotes unless it is certain not to need them.
func Text(value string) Node {
	node := new(yaml.Node)
	node.SetString(value)
	if node.Style == 0 && !needsNoQuotes.MatchString(value) && value != "v1" {
		node.Style = yaml.DoubleQuotedStyle
		if strings.Contains(value, `"`) {
			// Inside double quotes, each quote would get a backslash, which would break a template action such as {{ index . "name" }}.
			node.Style = yaml.SingleQuotedStyle
		}
	}
	return Node{node}
}

// Scalar returns a number or a boolean.
func Scalar[T int | bool](value T) Node {
	return Node{&yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}}
}

// IsMapping reports whether n is a mapping.
func (n Node) IsMapping() bool { return n.Node != nil && n.Kind == yaml.MappingNode }

// Fields yields the keys and values of a mapping. It yields nothing if n is not a mapping.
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

// Items returns the items of a list, or nil if n is not a list.
func (n Node) Items() (items []Node) {
	if n.Node != nil && n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			items = append(items, Node{item})
		}
	}
	return items
}

// Get returns the value at a path of field names. If there is none, the result's Node is nil.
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

// maxPath truncates the paths that Walk builds, so that a huge key is not copied for each value below it.
const maxPath = 1024

// walk yields every value below n. It returns false once yield has asked to stop.
func (n Node) walk(path string, yield func(string, Node) bool) bool {
	path = path[:min(len(path), maxPath)]
	for key, value := range n.Fields() {
		fieldPath := strings.TrimPrefix(path+"."+key, ".")
		if !value.visit(fieldPath, yield) {
			return false
		}
	}
	for i, item := range n.Items() {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if !item.visit(itemPath, yield) {
			return false
		}
	}
	return true
}

// visit is like walk, but yields n itself first.
func (n Node) visit(path string, yield func(string, Node) bool) bool {
	if !yield(path, n) {
		return false
	}
	return n.walk(path, yield)
}

// Remove finds value anywhere below n, and removes it from the mapping or list that holds it.
func (n Node) Remove(value Node) {
	if i := slices.Index(n.Content, value.Node); i >= 0 {
		first := i
		if n.Kind == yaml.MappingNode {
			first = i - 1 // The key goes too.
		}
		n.Content = slices.Delete(n.Content, first, i+1)
	}
	for _, child := range n.Content {
		Node{child}.Remove(value)
	}
}

// Text returns the text of a scalar. It returns "" for null and for anything that is not a scalar.
func (n Node) Text() string {
	if n.Node == nil || n.ShortTag() == "!!null" {
		return ""
	}
	return n.Value
}

// Strings returns a mapping of strings, such as labels, as a Go map.
func (n Node) Strings() map[string]string {
	all := map[string]string{}
	for key, value := range n.Fields() {
		all[key] = value.Text()
	}
	return all
}

// Set sets a field of a mapping. An existing field keeps its position, and a new field goes last.
func (n Node) Set(key string, value Node) {
	if old := n.Get(key); old.Node != nil {
		*old.Node = *value.Node
		return
	}
	n.Content = append(n.Content, Text(key).Node, value.Node)
}

// SetPath sets the field at a path such as privateKey.size, and adds the mappings on the way to it. Unlike Set, it never puts a key in
// quotes, so the path must be the program's, and not text from a user.
func (n Node) SetPath(path string, value Node) {
	key, rest, nested := strings.Cut(path, ".")
	if n.Get(key).Node == nil {
		n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, Mapping().Node)
	}
	if nested {
		n.Get(key).SetPath(rest, value)
		return
	}
	n.Set(key, value)
}

// Delete removes the given fields from a mapping, and reports whether any of them was there.
func (n Node) Delete(keys ...string) (found bool) {
	if !n.IsMapping() {
		return false
	}
	for i := 0; i < len(n.Content); {
		if !slices.Contains(keys, n.Content[i].Value) {
			i += 2
			continue
		}
		n.Content = slices.Delete(n.Content, i, i+2)
		found = true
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

// Name returns a Kubernetes object's kind and name, as Kind/name.
func (n Node) Name() string { return n.Get("kind").Text() + "/" + n.Get("metadata", "name").Text() }

// Namespace returns a Kubernetes object's namespace, or "" if it names none.
func (n Node) Namespace() string { return n.Get("metadata", "namespace").Text() }

// Group returns the API group in a Kubernetes object's apiVersion, or "" for the core group.
func (n Node) Group() string {
	if group, _, found := strings.Cut(n.Get("apiVersion").Text(), "/"); found {
		return group
	}
	return ""
}
