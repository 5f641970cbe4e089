package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/auth"
)

// countPageSize is the number of devices that a count reads before it releases the connection.
const countPageSize = "1024"

// CountDeviceCommands implements status.CommandStore.
func (s *Store) CountDeviceCommands(ctx context.Context, device string) (int, error) {
	if !s.HasCalls() {
		return 0, nil
	}
	query := "SELECT count(*) FROM " + s.useIndex("calls_by_device") + " WHERE device = $1 AND in_outbox = TRUE"
	return selectOne(ctx, s.reader, scanOne[int], query, device)
}

// CountCommands implements status.CommandStore.
func (s *Store) CountCommands(ctx context.Context, scope auth.DeviceScope) (count, scannedCount int, err error) {
	if !s.HasCalls() {
		return 0, 0, nil
	}
	if scope.AllowsAll() {
		query := "SELECT count(*) FROM " + s.useIndex("calls_by_time") + " WHERE in_outbox = TRUE"
		err = selectEach(ctx, s.reader, scanOne[int], func(total int) bool {
			count = total
			return true
		}, query)
		return count, count, err
	}
	for _, prefix := range listDisjointPrefixes(scope.Patterns) {
		err := s.visitQueueLengths(ctx, prefix, func(queue queueLength) {
			scannedCount += queue.length
			if scope.Allows(queue.device) {
				count += queue.length
			}
		})
		if err != nil {
			return 0, 0, err
		}
	}
	return count, scannedCount, nil
}

// listDisjointPrefixes returns prefixes of which each device in scope has exactly one.
func listDisjointPrefixes(scope auth.Scope) (disjoint []string) {
	if scope == nil {
		return []string{""}
	}
	prefixes := make([]string, len(scope))
	for index, pattern := range scope {
		prefixes[index], _, _ = strings.Cut(pattern, "*")
	}
	slices.Sort(prefixes)
	for _, prefix := range prefixes {
		if len(disjoint) == 0 || !strings.HasPrefix(prefix, disjoint[len(disjoint)-1]) {
			disjoint = append(disjoint, prefix)
		}
	}
	return disjoint
}

type queueLength struct {
	device string
	length int
}

// visitQueueLengths visits each device that starts with prefix and has open commands.
func (s *Store) visitQueueLengths(ctx context.Context, prefix string, visit func(queueLength)) error {
	query := "SELECT device, count(*) FROM " + s.useIndex("outbox_by_device") +
		" WHERE in_outbox = TRUE AND device >= $1 AND device < $2 GROUP BY device ORDER BY device LIMIT " + countPageSize
	for from := prefix; ; {
		page, err := selectAll(ctx, s.reader, func(rows *sql.Rows) (queue queueLength, err error) {
			err = rows.Scan(&queue.device, &queue.length)
			return queue, err
		}, query, from, prefix+string(utf8.MaxRune))
		if len(page) == 0 {
			return err
		}
		for _, queue := range page {
			visit(queue)
			from = queue.device + "\x01" // the next storable text
		}
	}
}
