package auth

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
)

// Labels are the labels that a device must all have. Nil requires none.
type Labels map[string]string

// IsSubsetOf reports whether labels has each entry of l.
func (l Labels) IsSubsetOf(labels map[string]string) bool {
	for name, expected := range l {
		if value, ok := labels[name]; !ok || value != expected {
			return false
		}
	}
	return true
}

// String returns the labels as NAME:VALUE, in order of name.
func (l Labels) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, name+":"+l[name])
	}
	return strings.Join(pairs, ", ")
}

// LabelIndex knows which registered devices have the labels that keys name.
type LabelIndex interface {
	// MatchLabels reports whether device has all of labels. It does no I/O, and may be called under any lock. If it does
	// not find one of them in a part of the index that is being loaded, both results are false.
	MatchLabels(device string, labels Labels) (isMatch, isKnown bool)
	// ListCandidates returns up to maxCount ids from the database. A shorter result has every device with all of labels.
	ListCandidates(ctx context.Context, labels Labels, maxCount int) ([]string, error)
}

// ErrLabelsLoading rejects a request that depends on a part of the LabelIndex that is being loaded.
var ErrLabelsLoading = apierror.Errorf(apierror.Unavailable,
	"this node is loading the devices that have the API key's labels; retry shortly")

// DeviceScope is the devices that a key may use: those that match one of Patterns and have all of Labels.
// Its zero value allows every device.
type DeviceScope struct {
	Patterns Scope
	Labels   Labels
	Index    LabelIndex // without it, no device has Labels
}

// matchDevice decides every question of whether a device is within a key's scope. A device that is not registered has
// no labels.
func (s DeviceScope) matchDevice(id string) (isMatch, isKnown bool) {
	switch {
	case !s.Patterns.Allows(id):
		return false, true
	case s.Labels == nil:
		return true, true
	case s.Index == nil:
		return false, false
	}
	return s.Index.MatchLabels(id, s.Labels)
}

// Allows reports whether a device is known to be within the scope. It does no I/O, and may be called under any lock.
func (s DeviceScope) Allows(id string) bool {
	isMatch, _ := s.matchDevice(id)
	return isMatch
}

// AllowsAll reports whether the scope has neither patterns nor labels.
func (s DeviceScope) AllowsAll() bool { return s.Patterns == nil && s.Labels == nil }

// SetLabelIndex sets the index that evaluates k.Labels. Call it before k is in use.
func (k *Key) SetLabelIndex(index LabelIndex) { k.labelIndex = index }

// DeviceScope returns the device scope of the key's current revision.
func (k *Key) DeviceScope() DeviceScope {
	k = k.Current()
	return DeviceScope{Patterns: k.Devices, Labels: k.Labels, Index: k.labelIndex}
}

// AllowsDevice is DeviceScope.Allows for the key's current revision.
func (k *Key) AllowsDevice(id string) bool { return k.DeviceScope().Allows(id) }

// CheckDevice rejects a device outside the key's scope, whether or not it exists. Only the code Forbidden is final.
func (k *Key) CheckDevice(id string) error {
	isMatch, isKnown := k.DeviceScope().matchDevice(id)
	switch {
	case isMatch:
		return nil
	case !isKnown:
		return ErrLabelsLoading
	}
	return k.newDeviceScopeError(id)
}

// CheckNewDevice rejects a device that would be outside the key's scope once it is registered with labels.
func (k *Key) CheckNewDevice(id string, labels map[string]string) error {
	scope := k.DeviceScope()
	switch {
	case !scope.Patterns.Allows(id):
		return k.newDeviceScopeError(id)
	case !scope.Labels.IsSubsetOf(labels):
		return apierror.Errorf(apierror.Forbidden,
			"key %q covers only devices with the labels %.300s; give device %.128q all of them", k.Name, scope.Labels, id)
	}
	return nil
}

func (k *Key) newDeviceScopeError(id string) error {
	return apierror.Errorf(apierror.Forbidden, "key %q does not cover device %.128q; use a key that does", k.Name, id)
}
