// Package krm reads and writes the ResourceList in which kustomize hands objects to a function.
package krm

import (
	"bytes"
	"io"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
)

const (
	group = "config.kubernetes.io"
	kind  = "ResourceList"
)

// Read returns the items of a ResourceList. For any other text, including invalid YAML, it reports false.
func Read(text []byte) (items []documents.Node, isList bool) {
	// This saves parsing other input twice.
	if !bytes.Contains(text, []byte(kind)) {
		return nil, false
	}

	// documents.Read comes first, because it enforces limits on the input and documents.Roots does not.
	items, err := documents.Read(bytes.NewReader(text))
	if err != nil {
		return nil, false
	}

	for root := range documents.Roots(string(text)) {
		list := documents.Node{Node: root}
		// A ResourceList must be the only document.
		if isList || !isResourceList(list) {
			return nil, false
		}
		isList = true
		if list.Get("items").Node == nil {
			items = nil
		}
	}
	return items, isList
}

// InBuild reports whether obj was handed to a function in the middle of a build. The tool that runs a function marks each object
// with internal annotations, and removes them from its final output.
func InBuild(obj documents.Node) bool {
	for key := range obj.Get("metadata", "annotations").Fields() {
		if strings.HasPrefix(key, "internal."+group+"/") {
			return true
		}
	}
	return false
}

func isResourceList(document documents.Node) bool {
	return document.Get("kind").Text() == kind && strings.HasPrefix(document.Get("apiVersion").Text(), group+"/")
}

// Write writes a ResourceList.
func Write(w io.Writer, items []documents.Node) error {
	list := documents.Mapping()
	list.Set("apiVersion", documents.Text(group+"/v1"))
	list.Set("kind", documents.Text(kind))
	list.Set("items", documents.List(items...))
	return documents.Write(w, list)
}
