package store

import (
	"math"
	"strconv"
	"strings"

	"github.com/twoway/twoway/internal/record"
)

const (
	summaryColumns = "id, created_at, device, state, idempotency_key, details, " + callSizeExpression

	selectScope = "SELECT " + callScope + " FROM calls WHERE idempotency_key <> '' "
	// selectScopes seeks calls_by_key once for each API key and subject that has used an idempotency key.
	selectScopes = `WITH RECURSIVE scopes (name) AS (
		SELECT (` + selectScope + `ORDER BY 1 LIMIT 1)
		UNION ALL
		SELECT (` + selectScope + `AND ` + callScope + ` > name ORDER BY 1 LIMIT 1) FROM scopes WHERE name IS NOT NULL
	) `
)

// A summaryStatement reads a range of one index. It has only the conditions that select the range, because any other
// could make it read an unbounded number of rows.
type summaryStatement struct {
	dialect
	conditions []string
	args       []any
}

// bind returns the placeholder of a new argument.
func (s *summaryStatement) bind(arg any) string {
	s.args = append(s.args, arg)
	return "$" + strconv.Itoa(len(s.args))
}

func (s *summaryStatement) addCondition(condition string) {
	s.conditions = append(s.conditions, condition)
}

// buildSummaryQuery ignores query.Devices. device may be "" for all.
func (d dialect) buildSummaryQuery(
	query record.SummaryQuery, device string, minCreatedAt int64, maxCount int,
) (text string, args []any) {
	s := &summaryStatement{dialect: d}
	var table, order string
	if query.IsOrderedByEnd() {
		table, order = s.selectEndRange(&query)
	} else {
		table, order = s.selectCreationRange(&query, device, minCreatedAt)
	}
	var with string
	if query.IdempotencyKey != "" {
		// The subquery keeps PostgreSQL from scanning the index that has the order.
		with = selectScopes + ", keyed AS MATERIALIZED (SELECT (SELECT id FROM calls WHERE " + callScope + " = name AND " +
			"idempotency_key = " + s.bind(query.IdempotencyKey) + " AND idempotency_key <> '') AS keyed_id FROM scopes) "
		table = "keyed CROSS JOIN calls"
		if s.postgres {
			table = "keyed, LATERAL (SELECT * FROM calls WHERE id = keyed_id OFFSET 0) calls"
		}
		s.addCondition("id = keyed_id")
	}
	// The subquery hides the limit from PostgreSQL's planner, which would sort all matches if it expected fewer.
	limit := " LIMIT (SELECT CAST(" + s.bind(maxCount) + " AS INTEGER))"
	return with + "SELECT " + summaryColumns +
		" FROM " + table + " WHERE " + strings.Join(s.conditions, " AND ") + " ORDER BY " + order + limit, s.args
}

func (s *summaryStatement) selectEndRange(query *record.SummaryQuery) (table, order string) {
	endedAt := "ended_at"
	if s.postgres {
		endedAt = `CAST(substring(details FROM '"endedAt":([0-9]+)') AS BIGINT)` // as in the index
	}
	table = s.useIndex(s.selectEndIndex(query.State))
	after := query.After
	if !query.IsAscending() {
		if first := (record.Cursor{At: query.EndedBefore.UnixMicro()}); after.ID == "" || after.At >= first.At {
			after = first
		}
		s.addCondition("(" + endedAt + ", id) < (" + s.bind(after.At) + ", " + s.bind(after.ID) + ")")
		return table, endedAt + " DESC, id DESC"
	}
	if first := (record.Cursor{At: query.EndedAfter.UnixMicro() + 1}); after.At < first.At {
		after = first
	}
	maxEndedAt := query.EndedUntil.UnixMicro()
	if !query.EndedBefore.IsZero() {
		maxEndedAt = min(maxEndedAt, query.EndedBefore.UnixMicro())
	}
	s.addCondition("(" + endedAt + ", id) > (" + s.bind(after.At) + ", " + s.bind(after.ID) + ")")
	s.addCondition(endedAt + " <= " + s.bind(maxEndedAt))
	return table, endedAt + ", id"
}

// selectEndIndex adds the predicate of the partial index that it returns, and the condition for its first column.
func (s *summaryStatement) selectEndIndex(state record.State) (name string) {
	if !isFailureState(state) {
		s.addCondition("state IN ('succeeded', 'failed', 'cancelled')")
		return "calls_by_end"
	}
	s.addCondition("state = " + s.bind(string(state)))
	s.addCondition("state IN ('failed', 'cancelled')")
	return "failures_by_end"
}

func isFailureState(state record.State) bool {
	return state == record.Failed || state == record.Cancelled
}

func (s *summaryStatement) selectCreationRange(
	query *record.SummaryQuery, device string, minCreatedAt int64,
) (table, order string) {
	after := query.After
	if after == (record.Cursor{}) {
		after.At = math.MaxInt64
	}
	if !query.Until.IsZero() && after.At >= query.Until.UnixMicro() {
		after = record.Cursor{At: query.Until.UnixMicro()}
	}
	maxCreatedAt := s.bind(after.At)
	s.addCondition("in_outbox = " + s.bind(query.InOutbox))
	s.addCondition("created_at >= " + s.bind(max(minCreatedAt, toUnixMicro(query.Since))))
	s.addCondition("created_at <= " + maxCreatedAt)
	s.addCondition("(created_at < " + maxCreatedAt + " OR id < " + s.bind(after.ID) + ")")
	return s.useIndex(s.selectIndex(query, device)), "created_at DESC, id DESC"
}

// selectIndex adds the conditions for the columns that precede created_at in the index that it returns.
func (s *summaryStatement) selectIndex(query *record.SummaryQuery, device string) (name string) {
	if query.Job != "" && device == "" {
		s.addCondition("job <> '' AND job = " + s.bind(query.Job))
		return "calls_by_job"
	}
	name = "calls"
	isFailure := isFailureState(query.State)
	isOneQueue := query.InOutbox && device != "" // persistent.maxQueued bounds its length
	if isFailure || (isOneQueue && query.State != "") {
		s.addCondition("state = " + s.bind(string(query.State)))
	}
	if isFailure {
		s.addCondition("state IN ('failed', 'cancelled')") // the predicate of the partial indexes
		name = "failures"
	}
	if device == "" {
		return name + "_by_time"
	}
	s.addCondition("device = " + s.bind(device))
	return name + "_by_device"
}
