package registry

import (
	"maps"
	"math"
	"time"
	"unique"

	"github.com/maypok86/otter/v2"
)

// preparedImportTTL is how long the cache is bypassed if no KindImportCommitted follows a KindImportPrepared.
const preparedImportTTL = 5 * time.Second

// callSettings are the fields of a device that a call needs under its queue's lock.
type callSettings struct {
	profile, topic string
	maxInFlight    int32
	isDisabled     bool
}

func (s callSettings) toDevice(id string) *Device {
	return &Device{ID: id, Profile: s.profile, Topic: s.topic, MaxInFlight: int(s.maxInFlight), Disabled: s.isDisabled}
}

// A deviceCache has nil for an id that is not registered.
type deviceCache = otter.Cache[string, *Device]

func newDeviceCache() *deviceCache {
	return otter.Must(&otter.Options[string, *Device]{MaximumSize: maxCachedDevices})
}

// applyChanges updates memory for committed changes, and then notifies the listeners. The caller holds applyLock.
// isLocal is set for this node's own changes, whose devices it is likely to need.
func (d *Devices) applyChanges(changes []Change, isLocal bool) {
	if len(changes) == 0 {
		return
	}
	d.mu.Lock()
	d.generation++
	for _, c := range changes {
		switch c.Kind {
		case KindDevice:
			d.applyDeviceChangeLocked(c, isLocal)
		case KindImportPrepared:
			d.bypassCacheUntil.Store(new(time.Now().Add(preparedImportTTL)))
		case KindImportCommitted:
			d.replays.setPending(append(d.replays.pending, &importReplay{c.ImportID, "", map[string]bool{}}))
			d.cache.Store(newDeviceCache())
			d.bypassCacheUntil.Store(nil)
		case KindKeys, KindLimits:
		}
	}
	d.mu.Unlock()
	d.notifyListeners(changes)
	d.resumeReplay()
}

func (d *Devices) applyDeviceChangeLocked(c Change, isLocal bool) {
	id := c.getDeviceID()
	d.reindexLocked(id, c.After)
	if c.ImportID != 0 {
		d.replays.markAppliedEarly(c)
		return
	}
	d.concurrentChanges.add(c)
	if isLocal || c.After == nil {
		d.cache.Load().Set(id, c.After)
	} else {
		d.cache.Load().Invalidate(id)
	}
}

func (d *Devices) notifyListeners(changes []Change) {
	d.labels.applyChanges(changes)
	for _, c := range changes {
		if c.Kind != KindDevice {
			continue
		}
		for _, listener := range d.listeners {
			listener(c.Before, c.After)
		}
	}
}

// isCacheBypassed reports whether an import may have been committed without this node's knowledge. The cache would then
// show some devices as they were before it.
func (d *Devices) isCacheBypassed() bool {
	until := d.bypassCacheUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// reindexLocked makes d.settings and d.prefixes describe device, which is nil if id is not registered. It is
// idempotent, and the devices of an import may be indexed in any order.
func (d *Devices) reindexLocked(id string, device *Device) {
	indexed, wasIndexed := d.settings[id]
	d.setSettingsLocked(id, device)
	if !wasIndexed && (device == nil || !device.HasOwnTopics()) {
		return
	}
	prefixes := newPrefixIndex(&d.prefixes)
	if wasIndexed {
		prefixes.release(indexed.toDevice(id), d.profiles)
		// A prefix that moves to another device may have been indexed for that device already.
		maps.DeleteFunc(prefixes.owners, func(prefix, _ string) bool { return d.prefixes.owners[prefix] != id })
	}
	if device != nil {
		prefixes.claimUnchecked(device, d.profiles)
	}
	prefixes.commit()
}

func (d *Devices) setSettingsLocked(id string, device *Device) {
	hasOwnSettings := device != nil && (device.HasOwnTopics() || device.MaxInFlight != 0 || device.Disabled)
	if hasOwnSettings || (device != nil && d.isIndexed != nil && d.isIndexed(id)) {
		d.settings[device.ID] = callSettings{
			unique.Make(device.Profile).Value(), device.Topic, int32(min(device.MaxInFlight, math.MaxInt32)), device.Disabled,
		}
	} else {
		delete(d.settings, id)
	}
}
