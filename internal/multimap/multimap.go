// Package multimap maps a key to a set of values. It is for caches, where most keys
// have one value, and a set for each would take more memory than what is cached.
package multimap

// Map is ready to use, by one goroutine at a time.
type Map[K, V comparable] struct {
	first map[K]V
	rest  map[K]map[V]struct{}
}

// Add reports whether the key did not have the value yet.
func (m *Map[K, V]) Add(key K, value V) bool {
	if m.first == nil {
		m.first, m.rest = map[K]V{}, map[K]map[V]struct{}{}
	}
	first, taken := m.first[key]
	switch _, among := m.rest[key][value]; {
	case among || taken && first == value:
		return false
	case !taken:
		m.first[key] = value
	case m.rest[key] == nil:
		m.rest[key] = map[V]struct{}{value: {}}
	default:
		m.rest[key][value] = struct{}{}
	}
	return true
}

// Remove takes a value from a key, if it has that.
func (m *Map[K, V]) Remove(key K, value V) {
	if first, taken := m.first[key]; taken && first == value {
		delete(m.first, key)
	} else if delete(m.rest[key], value); len(m.rest[key]) == 0 {
		delete(m.rest, key)
	}
}

// Values returns those of a key, in no order.
func (m *Map[K, V]) Values(key K) []V {
	first, taken := m.first[key]
	if !taken && m.rest[key] == nil {
		return nil
	}
	values := make([]V, 0, 1+len(m.rest[key]))
	if taken {
		values = append(values, first)
	}
	for value := range m.rest[key] {
		values = append(values, value)
	}
	return values
}

// Empty reports whether no key has a value.
func (m *Map[K, V]) Empty() bool { return len(m.first)+len(m.rest) == 0 }
