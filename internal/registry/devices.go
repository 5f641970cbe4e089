package registry

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/text/unicode/norm"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/base/workerpool"
)

// maxCachedDevices bounds the cache. Beyond it a call costs one indexed read.
const maxCachedDevices = 200_000

// maxFindAttempts bounds how often Find reads a device again because another device was changed meanwhile.
const maxFindAttempts = 5

// DeviceReader finds one device. Each method returns nil if there is none.
type DeviceReader interface {
	Device(ctx context.Context, id string) (*Device, error)
	// DeviceByToken also finds a device by a previous token that is in its grace period.
	DeviceByToken(ctx context.Context, token auth.Hash) (*Device, error)
	DeviceByUUID(ctx context.Context, uuid string) (*Device, error)
}

// DeviceStore is the storage that Devices needs.
type DeviceStore interface {
	DeviceReader
	IDUsageReader
	// EachDevice visits the matching devices in order of id until visit returns false.
	EachDevice(ctx context.Context, query DeviceQuery, visit func(*Device) bool) error
	// DeviceIDs returns the first maxCount matching ids, in order. If query has many labels, the result may include
	// devices that lack one.
	DeviceIDs(ctx context.Context, query DeviceQuery, maxCount int) ([]string, error)
	// EachInSnapshot is EachDevice for the devices as they were at one version of the log.
	EachInSnapshot(ctx context.Context, query DeviceQuery, visit func(*Device) bool) (version int64, err error)
	ChangeStore
	ImportStore
}

// DeviceQuery selects devices. Its zero value selects all.
type DeviceQuery struct {
	After          string            // ids above this one
	IDs            []string          // unless nil, only these ids
	Text           string            // in the id or name, in any letter case
	Name           string            // exactly this name
	Via            string            // behind this gateway device
	Labels         map[string]string // all of them
	TopicPrefix    string            // with a topic below this one
	HasOwnSettings bool              // only those with their own topic, profile or maxInFlight, or that are disabled

	// ScopeLabels are those of the reader's key. They only shorten the scan, so the reader still checks each device.
	ScopeLabels auth.Labels
	FirstLabel  string // the name of the one of Labels whose index a DeviceStore scans, or "" for any
}

// Devices is the directory of registered devices.
type Devices struct {
	store          DeviceStore
	profiles       Profiles
	labels         *labelIndex
	secrets        *secretbox.Box
	listeners      []func(before, after *Device)
	runner         txRunner
	initialVersion int64 // the version of the change log at OpenDevices

	isIndexed func(id string) bool // may be nil

	cache            atomic.Pointer[deviceCache] // replaced when an import is committed
	bypassCacheUntil atomic.Pointer[time.Time]   // see isCacheBypassed

	importPermit      *semaphore.Weighted
	concurrentChanges changeQueue
	applyLock         fifoLock // serializes the updates of memory, and the notifications
	replays           replayQueue
	replayer          *workerpool.Coalescer

	mu         sync.RWMutex
	generation int                     // counts the applied transactions
	settings   map[string]callSettings // see Peek
	prefixes   prefixIndex
}

// OpenDevices reads which topics belong to which device, and the settings for Peek. isIndexed may be nil.
func OpenDevices(
	ctx context.Context, store DeviceStore, profiles Profiles, isIndexed func(id string) bool,
) (*Devices, error) {
	d := &Devices{
		isIndexed:    isIndexed,
		settings:     map[string]callSettings{},
		store:        store,
		profiles:     profiles,
		labels:       newLabelIndex(store),
		secrets:      secretbox.New(nil),
		prefixes:     newPrefixIndex(nil),
		importPermit: semaphore.NewWeighted(1),
		applyLock:    newFIFOLock(),
	}
	d.runner = &localRunner{store, d.applyLock}
	d.replayer = workerpool.NewCoalescer(d.runReplay)
	d.cache.Store(newDeviceCache())
	var conflict error
	query := DeviceQuery{HasOwnSettings: isIndexed == nil}
	version, err := store.EachInSnapshot(ctx, query, func(device *Device) bool {
		d.setSettingsLocked(device.ID, device)
		if !device.HasOwnTopics() {
			return true
		}
		if err := d.prefixes.claim(device, profiles); err != nil {
			conflict = fmt.Errorf("stored device %q: %w", device.ID, err)
		}
		return conflict == nil
	})
	if err != nil {
		return nil, err
	}
	d.initialVersion = version
	return d, conflict
}

// OnChange adds a listener, before the directory is in use. before is nil for a
// new device and after for a deleted one.
func (d *Devices) OnChange(listener func(before, after *Device)) {
	d.listeners = append(d.listeners, listener)
}

// Get returns a device, or an error with the code apierror.UnknownDevice.
func (d *Devices) Get(id string) (*Device, error) {
	device, err := d.Find(id)
	if device == nil && err == nil {
		return nil, NewUnknownDeviceError(id)
	}
	return device, err
}

// Find is Get, but returns nil for a device that does not exist. It may read the database, so call it under no lock.
func (d *Devices) Find(id string) (*Device, error) { return d.FindContext(context.Background(), id) }

// FindContext is Find, but waits for the database only until ctx ends.
func (d *Devices) FindContext(ctx context.Context, id string) (*Device, error) {
	if !d.isCacheBypassed() {
		if device, isCached := d.cache.Load().GetIfPresent(id); isCached {
			return device, nil
		}
	}
	if isValid := CheckID(id) == nil; !isValid {
		return nil, nil
	}
	for attempt := 1; ; attempt++ {
		generation := d.Generation()
		device, err := d.store.Device(ctx, id)
		if err != nil {
			return nil, err
		}
		isIndexCurrent := d.cacheDevice(strings.Clone(id), device, generation)
		if isIndexCurrent || attempt == maxFindAttempts {
			return device, nil
		}
	}
}

// cacheDevice caches a row that was read at generation, unless a change since then may have outdated it. While the
// indexes lag behind an import it also indexes the row, so that a device is never used with its earlier topics.
func (d *Devices) cacheDevice(id string, device *Device, generation int) (isIndexCurrent bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	isLagging := d.isIndexLagging()
	if d.generation != generation {
		return !isLagging
	}
	d.cache.Load().Set(id, device)
	if isLagging {
		d.reindexLocked(id, device)
		d.resumeReplay()
	}
	return true
}

func (d *Devices) isIndexLagging() bool { return d.replays.isPending() || d.isCacheBypassed() }

// Peek is Find without I/O. It always finds a device that is disabled or has its own profile, topic or maxInFlight,
// or whose id satisfies the isIndexed of OpenDevices, though possibly with only those fields set. For any other device
// that is not cached it returns isKnown false: the device then has the defaults, if it exists.
func (d *Devices) Peek(id string) (device *Device, isKnown bool) {
	if device, isCached := d.cache.Load().GetIfPresent(id); isCached || CheckID(id) != nil {
		return device, true
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	settings, isKnown := d.settings[id]
	if !isKnown {
		return nil, false
	}
	return settings.toDevice(id), true
}

// NewUnknownDeviceError is the error for an id that no device has.
func NewUnknownDeviceError(id string) error {
	return apierror.Errorf(apierror.UnknownDevice,
		"no device has the id %.128q; list them with GET /devices, or register it with POST /devices", id)
}

// FindByToken returns the device that has token, or nil. It caches the device, whose calls are about to need it.
// The TokenHash of the result is that of token, even if that is a previous one.
func (d *Devices) FindByToken(token string) (*Device, error) {
	generation := d.Generation()
	hash := auth.HashSecret(token)
	device, err := d.store.DeviceByToken(context.Background(), hash)
	if device == nil || err != nil {
		return nil, err
	}
	return d.acceptLogin(device, hash, generation)
}

// acceptLogin caches a device that was read at generation, and returns it bound to the credential with hash.
func (d *Devices) acceptLogin(device *Device, hash auth.Hash, generation int) (_ *Device, err error) {
	if d.isIndexLagging() {
		_, err = d.Find(device.ID) // indexes its topics
	} else if _, isCached := d.cache.Load().GetIfPresent(device.ID); !isCached {
		d.cacheDevice(device.ID, device, generation)
	}
	if err != nil {
		return nil, err
	}
	return device.bindToken(hash), nil
}

// Generation returns a number that changes whenever this node applies a change of devices.
func (d *Devices) Generation() int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.generation
}

// FindByUUID returns the device that has a UUID, or nil.
func (d *Devices) FindByUUID(ctx context.Context, uuid string) (*Device, error) {
	return d.store.DeviceByUUID(ctx, strings.ToLower(uuid))
}

// ForEach visits the matching devices in order of id until visit returns false.
func (d *Devices) ForEach(ctx context.Context, query DeviceQuery, visit func(*Device) bool) error {
	query, canMatch := d.prepareQuery(query)
	if !canMatch {
		return nil
	}
	return d.store.EachDevice(ctx, query, visit)
}

// MaxIndexedLabels is how many of a query's labels the database checks, because a join has a limit on its tables.
// ForEach also checks the rest, and ListIDs does not.
const MaxIndexedLabels = 8

// ListIDs returns the first maxCount ids that may match query, in order. It is many times faster than ForEach, but may
// include devices that ForEach would omit.
func (d *Devices) ListIDs(ctx context.Context, query DeviceQuery, maxCount int) ([]string, error) {
	query, canMatch := d.prepareQuery(query)
	if !canMatch {
		return nil, nil
	}
	return d.store.DeviceIDs(ctx, query, maxCount)
}

// normalize returns the query with Labels and Text in Unicode NFC, as they are stored.
func (q *DeviceQuery) normalize() DeviceQuery {
	normalized := *q
	normalized.Text = norm.NFC.String(q.Text)
	normalized.Labels = make(map[string]string, len(q.Labels))
	for name, value := range q.Labels {
		normalized.Labels[norm.NFC.String(name)] = norm.NFC.String(value)
	}
	return normalized
}

func (q *DeviceQuery) canMatch() bool { return isSearchableText(q.Text) && isSearchableText(q.Name) }

// isSearchableText reports whether an id or name could contain text. The database would misread or reject other text.
func isSearchableText(text string) bool { return checkText("", text, maxTextBytes) == nil }

// FindTopicOwner returns the id of the device whose topics include this one, or "". A topic
// under devices/X belongs to X even if X is not registered.
func (d *Devices) FindTopicOwner(topic string) string {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if id := d.prefixes.findOwner(topic); id != "" {
		return id
	}
	return parseDefaultTopicOwner(topic)
}

// CheckTopics returns an error if the topics of an unregistered device are invalid or overlap those of another.
func (d *Devices) CheckTopics(device *Device) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	_, err := d.prefixes.checkOverlap(device, d.profiles)
	return err
}
