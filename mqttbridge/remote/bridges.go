package remote

import (
	"strings"

	"github.com/twoway/twoway/internal/registry"
)

// listParents returns the keys that a bridge above child would have, whether or not one is registered.
func (t *Transport) listParents(child deviceKey) (parents []deviceKey) {
	for _, p := range t.bridge.Profiles.Bridges() {
		if !p.HasChildProfile(child.profile.Name) {
			continue
		}
		for ancestor := range registry.TopicAncestors(child.name) {
			if ancestor != child.name {
				parents = append(parents, deviceKey{p, ancestor})
			}
		}
	}
	return parents
}

// findDisabledParent returns the bridge above child if it is disabled, or nil. It does no I/O.
func (t *Transport) findDisabledParent(child deviceKey) *registry.Device {
	for _, key := range t.listParents(child) {
		if parent := t.bridge.FindRegistered(key.profile, key.name); parent != nil && parent.Disabled {
			return parent
		}
	}
	return nil
}

// notifyChildren reports that the children of the device with this key, if it has any, may have become reachable or
// unreachable.
func (t *Transport) notifyChildren(parent deviceKey) {
	if parent.profile.IsBridge() && t.hasChildren(parent) {
		t.bridge.NotifyAllDevicesChanged()
	}
}

// hasChildren reports whether a registered device is below the bridge with this key.
func (t *Transport) hasChildren(parent deviceKey) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for key := range t.groups {
		if parent.profile.HasChildProfile(key.profile.Name) && strings.HasPrefix(key.prefix, parent.name+"/") {
			return true
		}
	}
	return false
}
