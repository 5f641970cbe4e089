// Package smallmap provides a map for the case that there are many, and most have one entry. A built-in map allocates
// eight slots for its first entry.
package smallmap

import "iter"

// Map stores one entry inline, and the others in a built-in map. Its zero value is empty. It is not safe for concurrent
// use, except by readers.
type Map[K comparable, V any] struct {
	inlineKey      K
	inlineValue    V
	hasInlineEntry bool
	overflow       map[K]V
}

// Get returns the value of key.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	if m.hasInlineEntry && m.inlineKey == key {
		return m.inlineValue, true
	}
	value, found = m.overflow[key]
	return value, found
}

// Set stores or replaces the value of key.
func (m *Map[K, V]) Set(key K, value V) {
	_, isInOverflow := m.overflow[key]
	if !isInOverflow && (!m.hasInlineEntry || m.inlineKey == key) {
		*m = Map[K, V]{inlineKey: key, inlineValue: value, hasInlineEntry: true, overflow: m.overflow}
		return
	}
	if m.overflow == nil {
		m.overflow = map[K]V{}
	}
	m.overflow[key] = value
}

// Delete removes key, if it is present.
func (m *Map[K, V]) Delete(key K) {
	if m.inlineKey == key {
		*m = Map[K, V]{overflow: m.overflow}
	}
	delete(m.overflow, key)
	if len(m.overflow) == 0 {
		m.overflow = nil
	}
}

// IsEmpty reports whether m has no entry.
func (m *Map[K, V]) IsEmpty() bool { return !m.hasInlineEntry && len(m.overflow) == 0 }

// All iterates over the entries, in no order. The loop must not modify m.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if m.hasInlineEntry && !yield(m.inlineKey, m.inlineValue) {
			return
		}
		for key, value := range m.overflow {
			if !yield(key, value) {
				return
			}
		}
	}
}

// Keys returns the keys, in no order.
func (m *Map[K, V]) Keys() (keys []K) {
	for key := range m.All() {
		keys = append(keys, key)
	}
	return keys
}
