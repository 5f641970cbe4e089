package registry

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Profiles reports which topics a device would use.
type Profiles interface {
	// TopicPrefixes lists the topics that, with everything below them, belong to a device
	// of this profile and topic name. It fails if there is no such profile, or if
	// the name cannot be used with it.
	TopicPrefixes(profile, topicName string) ([]string, error)
}

// NestingProfiles are Profiles of which some let one device's topic prefix be below another's.
type NestingProfiles interface {
	Profiles
	// CanNest reports whether the device's prefixes may be above or below those of another for which it is true.
	CanNest(profile, topicName string) bool
}

func canNest(device *Device, profiles Profiles) bool {
	nesting, supportsNesting := profiles.(NestingProfiles)
	return supportsNesting && nesting.CanNest(device.Profile, device.TopicName())
}

const defaultTopicRoot = "devices/"

// DefaultTopicPrefix returns the topic prefix that a device owns regardless of its profile.
func DefaultTopicPrefix(id string) string { return defaultTopicRoot + id }

func parseDefaultTopicOwner(topic string) string {
	rest, ok := strings.CutPrefix(topic, defaultTopicRoot)
	if !ok {
		return ""
	}
	id, _, _ := strings.Cut(rest, "/")
	return id
}

// listCustomPrefixes returns the topic prefixes of device that are outside its DefaultTopicPrefix.
func listCustomPrefixes(device *Device, profiles Profiles) ([]string, error) {
	prefixes, err := profiles.TopicPrefixes(device.Profile, device.TopicName())
	isDefault := func(prefix string) bool { return parseDefaultTopicOwner(prefix) == device.ID }
	return slices.DeleteFunc(prefixes, isDefault), err
}

// A prefixIndex prevents devices' topic prefixes from overlapping, unless both can nest: a topic then belongs to the
// longer prefix. It omits default prefixes, so a device with the default topics uses no memory. An index with a base
// holds uncommitted changes to that base.
type prefixIndex struct {
	base   *prefixIndex
	owners map[string]string       // prefix → device id; "" hides the base's owner
	counts map[string]prefixCounts // by topic; added to the base's
}

type prefixCounts struct {
	descendants         int32 // prefixes strictly below the topic
	nestableDescendants int32 // those of them that can nest
	nestableOwners      int32 // 1 if the topic itself is a prefix that can nest
}

func (a prefixCounts) add(b prefixCounts) prefixCounts {
	return prefixCounts{
		a.descendants + b.descendants, a.nestableDescendants + b.nestableDescendants, a.nestableOwners + b.nestableOwners,
	}
}

func newPrefixIndex(base *prefixIndex) prefixIndex {
	return prefixIndex{base: base, owners: map[string]string{}, counts: map[string]prefixCounts{}}
}

// claim assigns device its prefixes, unless one overlaps a prefix of another device.
func (index *prefixIndex) claim(device *Device, profiles Profiles) error {
	prefixes, err := index.checkOverlap(device, profiles)
	index.setOwner(prefixes, device.ID, canNest(device, profiles), +1)
	return err
}

func (index *prefixIndex) checkOverlap(device *Device, profiles Profiles) ([]string, error) {
	prefixes, err := listCustomPrefixes(device, profiles)
	if err != nil {
		return nil, err
	}
	isNestable := canNest(device, profiles)
	for _, prefix := range prefixes {
		if err := index.checkPrefix(prefix, isNestable); err != nil {
			return nil, err
		}
	}
	if err := index.checkPrefix(DefaultTopicPrefix(device.ID), false); err != nil {
		return nil, err
	}
	return prefixes, nil
}

func (index *prefixIndex) checkPrefix(prefix string, isNestable bool) error {
	owner, ownerPrefix := index.findLongestPrefix(prefix)
	if owner != "" && (!isNestable || ownerPrefix == prefix || index.getCounts(ownerPrefix).nestableOwners == 0) {
		return fmt.Errorf("its topic %s overlaps those of device %q", prefix, owner)
	}
	counts := index.getCounts(prefix)
	conflictCount := counts.descendants
	if isNestable {
		conflictCount -= counts.nestableDescendants
	}
	if conflictCount > 0 || prefix+"/" == defaultTopicRoot {
		return fmt.Errorf("its topic %s has another device's topics below it", prefix)
	}
	return nil
}

// claimUnchecked is claim for a device that has been checked already.
func (index *prefixIndex) claimUnchecked(device *Device, profiles Profiles) {
	prefixes, _ := listCustomPrefixes(device, profiles) // none if this node lacks the profile
	index.setOwner(prefixes, device.ID, canNest(device, profiles), +1)
}

func (index *prefixIndex) release(device *Device, profiles Profiles) {
	prefixes, _ := listCustomPrefixes(device, profiles) // they were valid when claimed
	index.setOwner(prefixes, "", canNest(device, profiles), -1)
}

func (index *prefixIndex) setOwner(prefixes []string, owner string, isNestable bool, delta int32) {
	ancestorChange := prefixCounts{descendants: delta}
	if isNestable {
		ancestorChange.nestableDescendants = delta
	}
	for _, prefix := range prefixes {
		index.owners[prefix] = owner
		for ancestor := range TopicAncestors(prefix) {
			if ancestor != prefix {
				index.counts[ancestor] = index.counts[ancestor].add(ancestorChange)
			} else if isNestable {
				index.counts[prefix] = index.counts[prefix].add(prefixCounts{nestableOwners: delta})
			}
		}
	}
}

func (index *prefixIndex) findOwner(topic string) string {
	owner, _ := index.findLongestPrefix(topic)
	return owner
}

// findLongestPrefix returns "" for both if no prefix is topic or an ancestor of it.
func (index *prefixIndex) findLongestPrefix(topic string) (owner, prefix string) {
	for prefix := range TopicAncestors(topic) {
		owner, ok := index.owners[prefix]
		if !ok && index.base != nil {
			owner = index.base.owners[prefix]
		}
		if owner != "" {
			return owner, prefix
		}
	}
	return "", ""
}

func (index *prefixIndex) getCounts(topic string) prefixCounts {
	if index.base == nil {
		return index.counts[topic]
	}
	return index.counts[topic].add(index.base.counts[topic])
}

func (index *prefixIndex) commit() {
	for prefix, owner := range index.owners {
		setOrDelete(index.base.owners, prefix, owner)
	}
	for topic := range index.counts {
		setOrDelete(index.base.counts, topic, index.getCounts(topic))
	}
}

func setOrDelete[V comparable](m map[string]V, key string, value V) {
	var zero V
	if value == zero {
		delete(m, key)
	} else {
		m[key] = value
	}
}

// TopicAncestors yields a/b/c, a/b, a.
func TopicAncestors(topic string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := len(topic); end > 0; end = strings.LastIndexByte(topic[:end], '/') {
			if !yield(topic[:end]) {
				return
			}
		}
	}
}
