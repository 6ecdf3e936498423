package status

import (
	"reflect"
)

// Changes compares two looks at a namespace. It returns the entries that are new or differ, and then one with the reason
// Deleted for each that is gone.
func Changes(before, after []Entry) []Entry {
	type id struct{ kind, name string }
	gone := map[id]Entry{}
	for _, e := range before {
		gone[id{e.Kind, e.Name}] = e
	}

	var changed []Entry
	for _, e := range after {
		old, known := gone[id{e.Kind, e.Name}]
		delete(gone, id{e.Kind, e.Name})
		if !known || !reflect.DeepEqual(old, e) {
			changed = append(changed, e)
		}
	}
	for _, old := range before {
		if _, isGone := gone[id{old.Kind, old.Name}]; isGone {
			changed = append(changed, Entry{Kind: old.Kind, Name: old.Name, Reason: "Deleted", Message: "it does not exist any more"})
		}
	}
	return changed
}
