package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/record"
)

// callSizeExpression estimates record.Record.Size. Neither database reads a blob to find its length.
const callSizeExpression = `512 + length(details) + coalesce(length(params), 0) +
	coalesce(length(additional_info), 0) + coalesce(length(reply), 0)`

// ListCalledDevices implements record.Store. The query seeks the index once for each device.
func (s *Store) ListCalledDevices(ctx context.Context, prefix string, maxCount int) ([]string, error) {
	const query = `WITH RECURSIVE called (device) AS (
			SELECT min(device) FROM calls WHERE device >= $1
			UNION ALL
			SELECT (SELECT min(calls.device) FROM calls WHERE calls.device > called.device)
			FROM called WHERE called.device < $2
		) SELECT device FROM called WHERE device < $2 LIMIT $3`
	return selectAll(ctx, s.reader, scanOne[string], query, prefix, prefix+string(utf8.MaxRune), maxCount)
}

// ListCallSummaries implements record.Store.
func (s *Store) ListCallSummaries(
	ctx context.Context, query record.SummaryQuery, maxCount int,
) ([]record.Summary, error) {
	if query.Devices == nil {
		return s.selectSummaries(ctx, query, "", math.MinInt64, maxCount)
	}
	var newest []record.Summary
	minCreatedAt := int64(math.MinInt64)
	for _, device := range query.Devices {
		summaries, err := s.selectSummaries(ctx, query, device, minCreatedAt, maxCount)
		if err != nil {
			return nil, err
		}
		newest = append(newest, summaries...)
		slices.SortFunc(newest, func(a, b record.Summary) int {
			return query.Compare(query.GetCursor(&a), query.GetCursor(&b))
		})
		if len(newest) >= maxCount {
			newest = newest[:maxCount]
			minCreatedAt = newest[maxCount-1].CreatedAt
		}
	}
	return newest, nil
}

// selectSummaries ignores query.Devices. device may be "" for all.
func (s *Store) selectSummaries(
	ctx context.Context, query record.SummaryQuery, device string, minCreatedAt int64, maxCount int,
) ([]record.Summary, error) {
	text, args := s.buildSummaryQuery(query, device, minCreatedAt, maxCount)
	return selectAll(ctx, s.reader, scanSummary, text, args...)
}

func scanSummary(rows *sql.Rows) (summary record.Summary, err error) {
	var details []byte
	err = rows.Scan(&summary.ID, &summary.CreatedAt, &summary.Device, &summary.State, &summary.IdempotencyKey, &details,
		&summary.Size)
	if err != nil {
		return summary, err
	}
	var d callDetails
	err = json.Unmarshal(details, &d)
	summary.Method = d.Method
	summary.Persistent = d.Persistent
	summary.EndedAt = d.EndedAt
	summary.Job = d.Job
	return summary, err
}

// LoadCalls implements record.Store.
func (s *Store) LoadCalls(ctx context.Context, ids []string) ([]*record.Record, error) {
	query := selectCalls + "WHERE " + buildInList(s.reader, "id", "$1")
	return selectAll(ctx, s.reader, scanCall, query, encodeList(s.reader, ids))
}
