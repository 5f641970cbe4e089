package topic

import (
	"strings"

	"github.com/twoway/twoway/internal/base/smallmap"
)

// NameTree keeps a value for each topic, and finds those that a filter matches. Its zero value is empty. It is not safe
// for concurrent use, except by readers. mochi's tree would take about 2.5 KiB for each device's status topic.
type NameTree[V any] struct {
	root       nameNode[V]
	topicCount int
}

// A nameNode is one topic level. Each but the root has a value or a child.
type nameNode[V any] struct {
	children smallmap.Map[string, *nameNode[V]]
	value    V
	hasValue bool
}

// Get returns the value of one topic.
func (t *NameTree[V]) Get(name string) (value V, found bool) {
	node := &t.root
	for level := range strings.SplitSeq(name, "/") {
		node, found = node.children.Get(level)
		if !found {
			return value, false
		}
	}
	return node.value, node.hasValue
}

// Set stores or replaces the value of a valid topic.
func (t *NameTree[V]) Set(name string, value V) {
	node := &t.root
	for level := range strings.SplitSeq(name, "/") {
		child, found := node.children.Get(level)
		if !found {
			child = &nameNode[V]{}
			node.children.Set(strings.Clone(level), child) // the node may outlive name
		}
		node = child
	}
	if !node.hasValue {
		t.topicCount++
	}
	node.value = value
	node.hasValue = true
}

// Delete removes a topic, if it is stored.
func (t *NameTree[V]) Delete(name string) {
	if _, found := t.Get(name); found {
		t.root.deleteDescendant(name)
		t.topicCount--
	}
}

// deleteDescendant removes the value at path, which exists, and the nodes that become empty.
func (n *nameNode[V]) deleteDescendant(path string) {
	level, remainder, hasRemainder := strings.Cut(path, "/")
	child, _ := n.children.Get(level)
	if hasRemainder {
		child.deleteDescendant(remainder)
	} else {
		*child = nameNode[V]{children: child.children}
	}
	if !child.hasValue && child.children.IsEmpty() {
		n.children.Delete(level)
	}
}

// Len is the number of topics stored.
func (t *NameTree[V]) Len() int { return t.topicCount }

// Values returns the values of all topics, including those that start with $, in no order.
func (t *NameTree[V]) Values() []V { return t.root.appendSubtree(make([]V, 0, t.topicCount)) }

// Match returns the values of the topics that a valid filter matches, in no order.
func (t *NameTree[V]) Match(filter string) []V { return t.root.appendMatches(nil, filter, true) }

// appendMatches appends the values that filter matches, relative to n.
func (n *nameNode[V]) appendMatches(values []V, filter string, isRoot bool) []V {
	level, remainder, hasRemainder := strings.Cut(filter, "/")
	visitChild := func(child *nameNode[V]) {
		switch {
		case level == "#" || remainder == "#": // a trailing # also matches its parent level
			values = child.appendSubtree(values)
		case hasRemainder:
			values = child.appendMatches(values, remainder, false)
		case child.hasValue:
			values = append(values, child.value)
		}
	}
	if level == "+" || level == "#" {
		for childLevel, child := range n.children.All() {
			if !isRoot || !excludesSystemTopic(childLevel, filter) {
				visitChild(child)
			}
		}
	} else if child, found := n.children.Get(level); found {
		visitChild(child)
	}
	return values
}

func (n *nameNode[V]) appendSubtree(values []V) []V {
	if n.hasValue {
		values = append(values, n.value)
	}
	for _, child := range n.children.All() {
		values = child.appendSubtree(values)
	}
	return values
}
