package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// devicePageSize is how many rows a listing reads at once, so that a slow visitor holds no connection.
const devicePageSize = 256

// EachDevice implements registry.DeviceStore.
func (s *Store) EachDevice(ctx context.Context, query registry.DeviceQuery, visit func(*registry.Device) bool) error {
	return eachDevice(ctx, s.reader, query, visit)
}

// DeviceIDs implements registry.DeviceStore.
func (s *Store) DeviceIDs(ctx context.Context, query registry.DeviceQuery, maxCount int) ([]string, error) {
	// One joined string is much cheaper than a row per id. No id contains a slash.
	text, args := buildDeviceQuery(s.reader, "d.id", query, maxCount)
	aggregate := "SELECT coalesce(string_agg(id, '/'), '') FROM (" + text + ") page"
	joined, err := selectAll(ctx, s.reader, scanOne[string], aggregate, args...)
	if len(joined) == 0 || joined[0] == "" {
		return nil, err
	}
	ids := strings.Split(joined[0], "/")
	slices.Sort(ids) // neither database guarantees the order of string_agg
	return ids, nil
}

// EachInSnapshot implements registry.DeviceStore.
func (s *Store) EachInSnapshot(
	ctx context.Context, query registry.DeviceQuery, visit func(*registry.Device) bool,
) (version int64, err error) {
	options := &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	err = s.reader.transact(ctx, options, func(tx *transaction) (err error) {
		version, err = selectLatestVersion(ctx, tx)
		if err != nil {
			return err
		}
		return eachDevice(ctx, tx, query, visit)
	})
	return version, err
}

func eachDevice(ctx context.Context, db preparer, query registry.DeviceQuery, visit func(*registry.Device) bool) error {
	for {
		text, args := buildDeviceQuery(db, "d."+strings.ReplaceAll(deviceColumns, ", ", ", d."), query, devicePageSize)
		page, err := selectAll(ctx, db, scanDevice, text, args...)
		if err != nil {
			return err
		}
		for _, device := range page {
			if auth.Labels(query.Labels).IsSubsetOf(device.Labels) && !visit(device) {
				return nil
			}
			query.After = device.ID
		}
		if len(page) < devicePageSize {
			return nil
		}
	}
}

// listLabelNames starts with query.FirstLabel.
func listLabelNames(query registry.DeviceQuery) []string {
	names := slices.Collect(maps.Keys(query.Labels))
	if index := slices.Index(names, query.FirstLabel); index > 0 {
		names[0], names[index] = names[index], names[0]
	}
	return names
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

func buildDeviceQuery(db preparer, columns string, query registry.DeviceQuery, maxCount int) (text string, args []any) {
	bind := func(value string) string {
		args = append(args, value)
		return fmt.Sprint("$", len(args))
	}
	// With labels, the first one's index gives the order, so a rare label scans no other device.
	var from, where string
	id := "id"
	labelCount := 0
	for _, name := range listLabelNames(query) {
		value := query.Labels[name]
		from += fmt.Sprintf("device_labels l%d CROSS JOIN ", labelCount)
		where += fmt.Sprintf(" AND l%[1]d.name = %[2]s AND l%[1]d.value = %[3]s", labelCount, bind(name), bind(value))
		if labelCount == 0 {
			id = "l0.device"
			where += " AND id = l0.device AND d.added_in = l0.added_in + 0"
		} else {
			where += fmt.Sprintf(" AND l%[1]d.device = l0.device AND l%[1]d.added_in = l0.added_in", labelCount)
		}
		labelCount++
		if labelCount == registry.MaxIndexedLabels {
			break
		}
	}
	if query.Text != "" {
		pattern := "%" + likeEscaper.Replace(strings.ToLower(query.Text)) + "%"
		where += " AND search_text LIKE " + bind(pattern) + ` ESCAPE '\'`
	}
	if query.Name != "" {
		where += " AND d.name <> '' AND d.name = " + bind(query.Name)
	}
	if query.Via != "" {
		where += " AND via <> '' AND via = " + bind(query.Via)
	}
	if query.TopicPrefix != "" {
		where += " AND topic <> '' AND topic > " + bind(query.TopicPrefix+"/")
		where += " AND topic < " + bind(query.TopicPrefix+"0") // '0' is the byte after '/'
	}
	if query.HasOwnSettings {
		where += " AND (topic <> '' OR max_in_flight <> 0 OR disabled OR profile <> " + bind(registry.DefaultProfile) + ")"
	}
	if query.IDs != nil {
		list, _ := json.Marshal(query.IDs) // ids are valid text
		elements := getJSONElementsFunction(db)
		where += fmt.Sprintf(" AND %s IN (SELECT value FROM %s(%s))", id, elements, bind(string(list)))
	}
	where = id + " > " + bind(query.After) + where
	args = append(args, maxCount)
	const format = "SELECT %s FROM %sdevices d WHERE %s ORDER BY %s LIMIT $%d"
	return fmt.Sprintf(format, columns, from, where, id, len(args)), args
}
