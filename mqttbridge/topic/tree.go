package topic

import (
	"strconv"
	"strings"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// FilterIndex wraps mochi's topic tree, which misses some matches of a trailing # against its parent
// level. Appending lastLevel to every topic avoids that case. No valid topic contains that level.
const lastLevel = "/\x00"

// The first level keeps mochi from giving $share and $SYS a meaning of its own.
const firstLevel = "t/"

func toTreePath(text string) string {
	if strings.HasSuffix(text, "#") {
		return firstLevel + text
	}
	return firstLevel + text + lastLevel
}

// FilterIndex finds the values whose filters match a topic, in time independent of the number of other filters. Calls
// of Match may run concurrently with each other, but not with Add or Remove.
type FilterIndex[V comparable] struct {
	tree   *mochi.TopicsIndex
	values map[string]filterEntry[V]
	ids    map[filterEntry[V]]string
	nextID int
}

type filterEntry[V comparable] struct {
	filter string
	value  V
}

// NewFilterIndex returns an empty index.
func NewFilterIndex[V comparable]() *FilterIndex[V] {
	return &FilterIndex[V]{
		tree: mochi.NewTopicsIndex(), values: map[string]filterEntry[V]{}, ids: map[filterEntry[V]]string{},
	}
}

// Add stores a value under a valid filter.
func (f *FilterIndex[V]) Add(filter string, value V) {
	entry := filterEntry[V]{filter, value}
	if _, known := f.ids[entry]; known {
		return
	}
	f.nextID++
	id := strconv.Itoa(f.nextID)
	f.ids[entry] = id
	f.values[id] = entry
	f.tree.Subscribe(id, packets.Subscription{Filter: toTreePath(filter)})
}

// Remove undoes Add.
func (f *FilterIndex[V]) Remove(filter string, value V) {
	entry := filterEntry[V]{filter, value}
	if id, known := f.ids[entry]; known {
		f.tree.Unsubscribe(toTreePath(filter), id)
		delete(f.ids, entry)
		delete(f.values, id)
	}
}

// Match returns the values whose filters match a topic, in no order.
func (f *FilterIndex[V]) Match(name string) []V {
	if len(f.values) == 0 {
		return nil
	}
	var matches []V
	for id := range f.tree.Subscribers(toTreePath(name)).Subscriptions {
		if entry := f.values[id]; !excludesSystemTopic(name, entry.filter) {
			matches = append(matches, entry.value)
		}
	}
	return matches
}
