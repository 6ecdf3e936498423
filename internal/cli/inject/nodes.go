package inject

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/documents"
)

// The user's objects are edited as YAML, since a Go type would drop the fields that it does not know, and reorder the rest.

func errorAt(node documents.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}

// toNode returns a value of the Kubernetes API as YAML.
func toNode[T any](value T) (documents.Node, error) {
	text, err := kubeyaml.Marshal(value)
	if err != nil {
		return documents.Node{}, err
	}

	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return documents.Node{}, err
	}
	return documents.Node{Node: document.Content[0]}, nil
}

func quoted(text string) documents.Node {
	return documents.Node{Node: &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}}
}

// named returns the item of a list that has this name.
func named(list documents.Node, name string) documents.Node {
	for _, item := range list.Items() {
		if item.Get("name").Text() == name {
			return item
		}
	}
	return documents.Node{}
}

// checkLists fails unless each field is a list, null or absent.
func checkLists(parent documents.Node, fields ...string) error {
	for _, field := range fields {
		list := parent.Get(field)
		if list.Node != nil && list.Kind != yaml.SequenceNode && list.ShortTag() != "!!null" {
			return errorAt(list, "%s must be a list; begin each item with a dash", field)
		}
	}
	return nil
}

func setList(parent documents.Node, field string, items []documents.Node) {
	parent.SetPath(field, documents.List(items...))
}

// put adds a value to the list in parent's field. If an item already has the same value for key, it is replaced.
func put[T any](parent documents.Node, field, key string, value T) error {
	item, err := toNode(value)
	if err != nil {
		return err
	}

	items := parent.Get(field).Items()
	sameKey := func(old documents.Node) bool { return old.Get(key).Text() == item.Get(key).Text() }
	if i := slices.IndexFunc(items, sameKey); i >= 0 {
		items[i] = item
	} else {
		items = append(items, item)
	}
	setList(parent, field, items)
	return nil
}

// mapping returns a field of parent. If the field is absent or is not a mapping, it is first set to an empty mapping.
func mapping(parent documents.Node, field string) documents.Node {
	if old := parent.Get(field); old.Node == nil || old.Kind != yaml.MappingNode {
		parent.Set(field, documents.Mapping())
	}
	return parent.Get(field)
}
