package httpapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
)

var callQueryNames = []string{
	"device", "state", "method", "persistent", "idempotencyKey", "job", "since", "until", "endedAfter", "endedBefore",
	"direction", "limit", "after",
}

func (rc *requestContext) parseCallQuery() (record.Query, error) {
	query := record.Query{Device: rc.query.Get("device"), State: record.State(rc.query.Get("state"))}
	if query.State != "" && !slices.Contains(record.States, query.State) {
		return query, apierror.Invalidf("the query parameter state must be one of %v", record.States)
	}
	if rc.query.Has("persistent") {
		isPersistent, err := rc.parseBoolParam("persistent")
		if err != nil {
			return query, err
		}
		query.Persistent = &isPersistent
	}
	if direction := rc.query.Get("direction"); rc.query.Has("direction") {
		if direction != "inbound" && direction != "outbound" {
			return query, apierror.Invalidf("the query parameter direction must be inbound or outbound")
		}
		query.IsInbound = new(direction == "inbound")
	}
	err := cmp.Or(
		rc.readTextParam("method", &query.Method),
		rc.readTextParam("idempotencyKey", &query.IdempotencyKey),
		rc.readTextParam("job", &query.Job),
		rc.readTimeParam("since", &query.Since),
		rc.readTimeParam("until", &query.Until),
		rc.readTimeParam("endedAfter", &query.EndedAfter),
		rc.readTimeParam("endedBefore", &query.EndedBefore))
	if err != nil {
		return query, err
	}
	query.After, err = rc.decodeCallCursor(&query)
	return query, err
}

// getCursorPrefix keeps the cursor of one order from being used with another.
func getCursorPrefix(query *record.Query) string {
	switch {
	case query.IsAscending():
		return "ended "
	case query.IsOrderedByEnd():
		return "before "
	}
	return ""
}

func encodeCallCursor(query *record.Query, cursor record.Cursor) string {
	return encodeCursor(fmt.Sprintf("%s%d %s", getCursorPrefix(query), cursor.At, cursor.ID))
}

func (rc *requestContext) decodeCallCursor(query *record.Query) (cursor record.Cursor, err error) {
	position, err := rc.decodeCursor()
	if position == "" {
		return cursor, err
	}
	position, hasPrefix := strings.CutPrefix(position, getCursorPrefix(query))
	_, err = fmt.Sscan(position, &cursor.At, &cursor.ID)
	if !hasPrefix || err != nil || registry.CheckID(cursor.ID) != nil {
		return cursor, errInvalidCursor
	}
	return cursor, nil
}
