package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/twoway/twoway/internal/auth"
)

// A key's new labels are loaded before it takes effect. After one of these timeouts it is suspended until they are.
const (
	localPreloadTimeout = 10 * time.Second
	// peerPreloadTimeout is short, because later changes, such as a revocation, wait for it.
	peerPreloadTimeout = time.Second
)

// IndexLabels makes the keys evaluate their labels for devices, and waits until it has loaded those labels. Call it
// before the keys are in use, and stop when they no longer are, also after an error.
func (k *Keys) IndexLabels(ctx context.Context, devices *Devices) (stop func(), err error) {
	k.mu.Lock()
	k.labels = devices.labels
	labels := listLabels(k.List()...)
	for _, key := range k.List() {
		key.SetLabelIndex(k.labels)
	}
	k.labels.setLabels(labels)
	k.mu.Unlock()
	k.labels.setListener(k.handleLabelChanges)
	return k.labels.stop, k.labels.waitUntilLoaded(ctx, labels)
}

// LabelIndex returns the index for a scope that another node has sent. It is nil before IndexLabels.
func (k *Keys) LabelIndex() auth.LabelIndex {
	if k.labels == nil {
		return nil
	}
	return k.labels
}

// CheckLabelsUsable returns an error while this node cannot evaluate labels.
func (k *Keys) CheckLabelsUsable(labels auth.Labels) error {
	switch {
	case labels == nil:
		return nil
	case k.labels == nil:
		return auth.ErrLabelsLoading
	}
	return k.labels.checkUsable(labels)
}

// OnScopeChange adds a listener for a key from whose scope a device may have been removed, by a change of the device or
// of the key. It is called in the background, under no lock.
func (k *Keys) OnScopeChange(listener func(*auth.Key)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.scopeListeners = append(k.scopeListeners, listener)
}

func listLabels(keys ...*auth.Key) map[label]bool {
	labels := map[label]bool{}
	for _, key := range keys {
		for name, value := range key.Labels {
			labels[label{name, value}] = true
		}
	}
	return labels
}

// preloadLabels waits for at most timeout until the labels of keys are loaded, and keeps them until release.
func (k *Keys) preloadLabels(ctx context.Context, timeout time.Duration, keys ...*auth.Key) (release func()) {
	labels := listLabels(keys...)
	if k.labels == nil || len(labels) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	k.labels.addReferences(labels, 1)
	_ = k.labels.waitUntilLoaded(ctx, labels) // see getSuspensionLocked
	return func() { k.labels.addReferences(labels, -1) }
}

// preloadEditedLabels is preloadLabels for the result of Update, as far as this node can predict that.
func (k *Keys) preloadEditedLabels(ctx context.Context, name string, edit func(*auth.Key) error) (release func()) {
	var draft auth.Key
	if key := k.index.Load().byName[name]; key != nil {
		draft = *key
	}
	if err := cmp.Or(edit(&draft), checkKey(&draft)); err != nil {
		draft.Labels = nil // Update reports the error
	}
	return k.preloadLabels(ctx, localPreloadTimeout, &draft)
}

// getSuspensionLocked returns why key must be suspended, or nil. Without its labels, its lists and streams would
// silently omit devices, or include one that has left its scope.
func (k *Keys) getSuspensionLocked(key *auth.Key) error {
	return cmp.Or(k.suspension, k.CheckLabelsUsable(key.Labels))
}

// refreshSuspensionsLocked applies getSuspensionLocked to the keys that satisfy isSelected, and to their secrets, and
// so notifies their watches. It returns those keys.
func (k *Keys) refreshSuspensionsLocked(isSelected func(*auth.Key) bool) (selected []*auth.Key) {
	index := k.index.Load()
	causes := map[string]error{}
	for name, key := range index.byName {
		if isSelected(key) {
			causes[name] = k.getSuspensionLocked(key)
			key.SetSuspension(causes[name])
			selected = append(selected, key)
		}
	}
	for _, bound := range index.byHash {
		if cause, ok := causes[bound.Name]; ok {
			bound.SetSuspension(cause)
		}
	}
	return selected
}

// applyScopeChangesLocked follows the replacement of before with a new keyIndex.
func (k *Keys) applyScopeChangesLocked(before *keyIndex) {
	if k.labels != nil {
		k.labels.setLabels(listLabels(k.List()...))
	}
	edited := k.refreshSuspensionsLocked(func(key *auth.Key) bool {
		previous := before.byName[key.Name]
		return previous != nil && previous != key &&
			(!reflect.DeepEqual(previous.Devices, key.Devices) || !reflect.DeepEqual(previous.Labels, key.Labels))
	})
	if len(edited) > 0 {
		go notifyScopeListeners(k.scopeListeners, edited)
	}
}

// handleLabelChanges is the listener of the labelIndex.
func (k *Keys) handleLabelChanges(changed map[label]bool) {
	k.mu.Lock()
	affected := k.refreshSuspensionsLocked(func(key *auth.Key) bool {
		for name, value := range key.Labels {
			if changed[label{name, value}] {
				return true
			}
		}
		return false
	})
	listeners := k.scopeListeners
	k.mu.Unlock()
	notifyScopeListeners(listeners, affected)
}

func notifyScopeListeners(listeners []func(*auth.Key), keys []*auth.Key) {
	for _, key := range keys {
		for _, listener := range listeners {
			listener(key)
		}
	}
}

// normalizeKeyLabels validates key.Labels, and replaces them with their Unicode NFC, in which devices' are stored.
func normalizeKeyLabels(key *auth.Key) error {
	switch {
	case key.Labels == nil:
		return nil
	case len(key.Labels) == 0:
		return errors.New("labels is empty; name at least one label, or use null for devices with any labels")
	}
	normalized := make(auth.Labels, len(key.Labels))
	for name, value := range key.Labels {
		normalized[norm.NFC.String(name)] = norm.NFC.String(value)
	}
	if len(normalized) < len(key.Labels) {
		return errors.New("labels has one name twice, in different Unicode forms")
	}
	if err := checkLabels(normalized); err != nil {
		return fmt.Errorf("labels: %w", err)
	}
	key.Labels = normalized
	return nil
}
