package devices

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// A page that is selected by its number needs a total and an offset, and each costs a scan. So the ids of a list are
// sorted once and cached, and a page reads only its own devices.

const (
	maxSortedListBytes = 128 << 20
	sortedListTTL      = time.Minute
	// minSnapshotSize is the number of ids from which the later pages of a list ignore changes to the registry.
	minSnapshotSize = 10_000
	// maxConcurrentSorts bounds the memory of the lists that are being built.
	maxConcurrentSorts = 2
)

// Order is the field by which devices are sorted. Their ids break ties.
type Order int

// The values of Order.
const (
	ByID           Order = iota
	ByName               // the id stands for a missing name
	ByCreationTime       // see ParseCreationTime
)

// SortedQuery selects and sorts devices.
type SortedQuery struct {
	Text         string // see registry.DeviceQuery
	Order        Order
	IsDescending bool
}

// SortedListCache holds the recent results of Service.ListSortedIDs.
type SortedListCache struct {
	lists       *otter.Cache[sortedListKey, sortedList]
	sortPermits *semaphore.Weighted
}

type sortedListKey struct {
	SortedQuery
	scope string
}

type sortedList struct {
	ids        []string
	generation int // of the registry, before ids were read
}

// NewSortedListCache returns an empty cache.
func NewSortedListCache() *SortedListCache {
	lists := otter.Must(&otter.Options[sortedListKey, sortedList]{
		MaximumWeight:    maxSortedListBytes,
		ExpiryCalculator: otter.ExpiryWriting[sortedListKey, sortedList](sortedListTTL),
		Weigher: func(key sortedListKey, list sortedList) uint32 {
			const listOverheadBytes, idOverheadBytes = 256, 24
			size := listOverheadBytes + len(key.Text) + len(key.scope)
			for _, id := range list.ids {
				size += idOverheadBytes + len(id)
			}
			return uint32(min(size, maxSortedListBytes+1))
		},
	})
	return &SortedListCache{lists, semaphore.NewWeighted(maxConcurrentSorts)}
}

func (c *SortedListCache) findIDs(key sortedListKey, generation int, isLaterPage bool) (ids []string, isFound bool) {
	list, isFound := c.lists.GetIfPresent(key)
	return list.ids, isFound && (list.generation == generation || (isLaterPage && len(list.ids) >= minSnapshotSize))
}

// ListSortedIDs returns the ids of the devices within the principal's scope that match query. The caller must not
// modify them. With isLaterPage a large list may be sortedListTTL old, so read its devices with GetMany.
func (s *Service) ListSortedIDs(
	ctx context.Context, principal auth.Principal, query SortedQuery, isLaterPage bool,
) ([]string, error) {
	cache := s.SortedLists
	scope := principal.DeviceScope()
	key := sortedListKey{query, fmt.Sprintf("%#v %#v", scope.Patterns, scope.Labels)}
	if ids, isFound := cache.findIDs(key, s.Registry.Generation(), isLaterPage); isFound {
		return ids, nil
	}
	if err := cache.sortPermits.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer cache.sortPermits.Release(1)
	generation := s.Registry.Generation()
	if ids, isFound := cache.findIDs(key, generation, isLaterPage); isFound {
		return ids, nil
	}
	ids, err := s.sortIDs(ctx, principal, query)
	if err != nil {
		return nil, err
	}
	cache.lists.Set(key, sortedList{ids, generation})
	return ids, nil
}

type sortEntry struct {
	id, name  string
	createdAt int64
}

func (s *Service) sortIDs(ctx context.Context, principal auth.Principal, query SortedQuery) ([]string, error) {
	var entries []sortEntry
	var loadingErr error
	addEntry := func(entry sortEntry) {
		if principal.AllowsDevice(entry.id) {
			entries = append(entries, entry)
		} else if err := principal.CheckDevice(entry.id); errors.Is(err, auth.ErrLabelsLoading) {
			loadingErr = err
		}
	}
	if err := s.scanSortEntries(ctx, principal, query, addEntry); err != nil || loadingErr != nil {
		return nil, cmp.Or(err, loadingErr)
	}
	slices.SortFunc(entries, func(a, b sortEntry) int {
		return cmp.Or(cmp.Compare(a.createdAt, b.createdAt), strings.Compare(a.name, b.name), strings.Compare(a.id, b.id))
	})
	ids := make([]string, len(entries))
	for i := range entries {
		ids[i] = strings.Clone(entries[i].id) // the cache would otherwise retain the ids outside the scope
	}
	if query.IsDescending {
		slices.Reverse(ids)
	}
	return ids, nil
}

// scanSortEntries sets only the fields that query.Order needs, and may visit devices outside the principal's scope.
func (s *Service) scanSortEntries(
	ctx context.Context, principal auth.Principal, query SortedQuery, visit func(sortEntry),
) error {
	filter := registry.DeviceQuery{Text: query.Text, ScopeLabels: principal.DeviceScope().Labels}
	if query.Order != ByID {
		return s.Registry.ForEach(ctx, filter, func(device *registry.Device) bool {
			if query.Order == ByName {
				visit(sortEntry{id: device.ID, name: cmp.Or(device.Name, device.ID)})
			} else {
				visit(sortEntry{id: device.ID, createdAt: ParseCreationTime(device.UUID)})
			}
			return true
		})
	}
	for {
		ids, err := s.Registry.ListIDs(ctx, filter, MaxScanSize)
		for _, id := range ids {
			visit(sortEntry{id: id})
		}
		if len(ids) < MaxScanSize {
			return err
		}
		filter.After = ids[len(ids)-1]
	}
}

// ParseCreationTime returns the Unix milliseconds in a device's UUID, or 0 if its version holds no time. The gateway
// generates version 7, and ThingsBoard version 1.
func ParseCreationTime(deviceUUID string) int64 {
	parsed, err := uuid.Parse(deviceUUID)
	if err != nil || (parsed.Version() != 1 && parsed.Version() != 7) {
		return 0
	}
	return time.Unix(parsed.Time().UnixTime()).UnixMilli()
}

// GetMany returns, in the order of ids, the registered devices that are within the principal's scope.
func (s *Service) GetMany(ctx context.Context, principal auth.Principal, ids []string) ([]*registry.Device, error) {
	devicesByID := make(map[string]*registry.Device, len(ids))
	err := s.Registry.ForEach(ctx, registry.DeviceQuery{IDs: ids}, func(device *registry.Device) bool {
		devicesByID[device.ID] = device
		return true
	})
	var found []*registry.Device
	for _, id := range ids {
		if device := devicesByID[id]; device != nil && principal.AllowsDevice(id) {
			found = append(found, redact(principal, device))
		}
	}
	return found, err
}
