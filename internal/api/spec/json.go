package spec

import (
	"encoding/json"
	"errors"

	"go.yaml.in/yaml/v3"
)

// JSON is YAML of any shape, kept as JSON for another program to read. sigs.k8s.io/yaml would
// read it as YAML 1.1, where "no" is false, and round long numbers.
type JSON []byte

// MarshalJSON implements json.Marshaler.
func (j JSON) MarshalJSON() ([]byte, error) { return json.RawMessage(j).MarshalJSON() }

// UnmarshalJSON implements json.Unmarshaler.
func (j *JSON) UnmarshalJSON(text []byte) error { return (*json.RawMessage)(j).UnmarshalJSON(text) }

// UnmarshalYAML implements yaml.Unmarshaler.
func (j *JSON) UnmarshalYAML(node *yaml.Node) (err error) {
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		*j, err = jsonOf[map[string]JSON](node)
	case node.Kind == yaml.SequenceNode:
		*j, err = jsonOf[[]JSON](node)
	case tag == "!!bool":
		*j, err = jsonOf[bool](node)
	case tag != "!!int" && tag != "!!float":
		*j, err = json.Marshal(node.Value)
	case json.Valid([]byte(node.Value)):
		// As typed, since a float would round a long ID.
		*j = JSON(node.Value)
	default:
		*j, err = jsonOf[float64](node)
	}
	return err
}

func jsonOf[T any](node *yaml.Node) (JSON, error) {
	var value T
	if node.Decode(&value) == nil {
		if text, err := json.Marshal(value); err == nil {
			return text, nil
		}
	}
	return nil, errors.New("holds a value that JSON cannot express; put it in quotes")
}
