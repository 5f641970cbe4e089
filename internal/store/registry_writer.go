package store

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// A registryWriter implements registry.Writer. It reads and writes devices in bulk, since an import would be too slow
// with round trips for each device. On PostgreSQL it logs each change for the other nodes.
type registryWriter struct {
	changeReader
	store    *Store
	tx       *transaction
	origin   string
	version  int64 // of the change log; 0 on SQLite
	importID int64 // the import that device changes are staged in, or 0
	pending  []registry.Change

	tokenBuffer *tokenBuffer // the import's, or nil if tokens are indexed when their rows are inserted

	// Cached lookups, which include the pending changes. A nil value means that no device has the key.
	byID    map[string]*registry.Device
	byToken map[auth.Hash]*registry.Device
	byUUID  map[string]*registry.Device
}

func (s *Store) newRegistryWriter(ctx context.Context, tx *transaction, origin string) (*registryWriter, error) {
	version, err := selectLatestVersion(ctx, tx)
	return &registryWriter{
		changeReader: changeReader{tx},
		store:        s,
		tx:           tx,
		origin:       origin,
		version:      version,
		byID:         map[string]*registry.Device{},
		byToken:      map[auth.Hash]*registry.Device{},
		byUUID:       map[string]*registry.Device{},
	}, err
}

// ReplaceDevice implements registry.Writer.
func (w *registryWriter) ReplaceDevice(_ context.Context, before, after *registry.Device) error {
	w.pending = append(w.pending, registry.Change{Kind: registry.KindDevice, Before: before, After: after})
	w.cacheDevice(before, nil)
	w.cacheDevice(after, after)
	return nil
}

// cacheDevice caches device, which may be nil, under the id, valid tokens and UUID of keys.
func (w *registryWriter) cacheDevice(keys, device *registry.Device) {
	if keys == nil {
		return
	}
	w.byID[keys.ID] = device
	w.byToken[keys.TokenHash] = device
	w.byUUID[keys.UUID] = device
	for _, token := range keys.PreviousTokens {
		if keys.HasToken(token.Hash) {
			w.byToken[token.Hash] = device
		}
	}
}

// getDeviceTable returns the devices that this writer sees, which include those of its import, for a FROM clause.
func (w *registryWriter) getDeviceTable() string {
	if w.importID == 0 {
		return "devices"
	}
	return "(SELECT * FROM stored_devices WHERE removed_in + 0 = 0) d"
}

func (w *registryWriter) buildDeviceSelect(condition string) string {
	return "SELECT " + deviceColumns + " FROM " + w.getDeviceTable() + " WHERE " + condition
}

// Device implements registry.DeviceReader.
func (w *registryWriter) Device(ctx context.Context, id string) (*registry.Device, error) {
	if device, isCached := w.byID[id]; isCached {
		return device, nil
	}
	return selectOne(ctx, w.tx, scanDevice, w.buildDeviceSelect("id = $1"), id)
}

// DeviceByToken implements registry.DeviceReader.
func (w *registryWriter) DeviceByToken(ctx context.Context, token auth.Hash) (*registry.Device, error) {
	if device, isCached := w.byToken[token]; isCached {
		return device, nil
	}
	for _, id := range w.tokenBuffer.findCandidateIDs(token) {
		device, err := w.Device(ctx, id)
		if err != nil || (device != nil && device.TokenHash == token) {
			return device, err
		}
	}
	query := "SELECT " + deviceColumns + buildTokenMatch(w.tx, w.getDeviceTable(), "$1")
	device, err := selectOne(ctx, w.tx, scanDevice, query, formatHash(token))
	if device != nil || err != nil {
		return device, err
	}
	return findByPreviousToken(ctx, w.tx, w.getDeviceTable(), token)
}

// DeviceByUUID implements registry.DeviceReader.
func (w *registryWriter) DeviceByUUID(ctx context.Context, uuid string) (*registry.Device, error) {
	if device, isCached := w.byUUID[uuid]; isCached {
		return device, nil
	}
	return selectOne(ctx, w.tx, scanDevice, w.buildDeviceSelect("uuid = $1"), uuid)
}

// Prefetch implements registry.Writer.
func (w *registryWriter) Prefetch(ctx context.Context, changes []registry.DeviceChange) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	for i := range changes {
		ids, token, uuid := changes[i].LookupKeys()
		for _, id := range append(ids, w.tokenBuffer.findCandidateIDs(token)...) {
			w.byID[id] = nil
		}
		w.byToken[token] = nil
		w.byUUID[uuid] = nil
	}
	var tokens []string
	for token := range w.byToken {
		tokens = append(tokens, formatHash(token))
	}
	query := w.buildDeviceSelect(buildInList(w.tx, "id", "$1")) + " UNION ALL " +
		"SELECT " + deviceColumns + buildTokenListMatch(w.tx, w.getDeviceTable(), "$2") + " UNION ALL " +
		w.buildDeviceSelect(buildPreviousTokenMatch(buildInList(w.tx, "previous_hash", "$2"))) + " UNION ALL " +
		w.buildDeviceSelect(buildInList(w.tx, "uuid", "$3"))
	ids := encodeList(w.tx, slices.Collect(maps.Keys(w.byID)))
	uuids := encodeList(w.tx, slices.Collect(maps.Keys(w.byUUID)))
	return selectEach(ctx, w.tx, scanDevice, func(device *registry.Device) bool {
		w.cacheDevice(device, device)
		return true
	}, query, ids, encodeList(w.tx, tokens), uuids)
}

// flush writes the pending changes, of which each device has at most one, and clears the cached lookups.
func (w *registryWriter) flush(ctx context.Context) error {
	changes := w.pending
	w.pending = nil
	clear(w.byID)
	clear(w.byToken)
	clear(w.byUUID)
	switch {
	case len(changes) == 0:
		return nil
	case w.importID != 0:
		return w.stageDevices(ctx, changes)
	}
	lastImportID, err := selectOne(ctx, w.tx, scanOne[int64], "SELECT id FROM last_import")
	if err != nil {
		return err
	}
	if ids := listReplacedIDs(changes); len(ids) > 0 {
		condition := buildInList(w.tx, "id", "$1") + " AND added_in + 0 <= $2"
		if err := deleteDeviceRows(ctx, w.tx, condition, encodeList(w.tx, ids), lastImportID); err != nil {
			return err
		}
	}
	if err := w.insertDeviceRows(ctx, lastImportID, changes); err != nil {
		return err
	}
	if err := indexPreviousTokens(ctx, w.tx, changes); err != nil {
		return err
	}
	return w.logChanges(ctx, changes...)
}

// listReplacedIDs returns the ids of the devices that changes update or delete.
func listReplacedIDs(changes []registry.Change) (ids []string) {
	for _, c := range changes {
		if c.Before != nil {
			ids = append(ids, c.Before.ID)
		}
	}
	return ids
}

func (w *registryWriter) logChanges(ctx context.Context, changes ...registry.Change) error {
	if !w.tx.postgres {
		return nil
	}
	var rows [][]any
	for _, c := range changes {
		before, errBefore := encodeDevice(c.Before)
		after, errAfter := encodeDevice(c.After)
		if err := cmp.Or(errBefore, errAfter); err != nil {
			return err
		}
		w.version++
		rows = append(rows, []any{w.version, w.origin, string(c.Kind), c.ImportID, before, after})
	}
	if err := w.tx.insertRows(ctx, "changes", changeColumns, rows); err != nil {
		return err
	}
	return w.tx.exec(ctx, pruneChanges, w.version)
}
