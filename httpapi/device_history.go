package httpapi

import (
	"cmp"
	"fmt"

	"github.com/twoway/twoway/internal/history"
)

type historyPage struct {
	Entries []*history.Entry `json:"entries"`
	Omitted history.Counts   `json:"omitted"`
	Next    *string          `json:"next"`
}

func handleListHistory(rc *requestContext) error {
	query, err := rc.parseHistoryQuery()
	if err != nil {
		return cmp.Or(rc.Principal.CheckDevice(query.DeviceID), err) // 403 precedes 400
	}
	return rc.WritePage(func() (any, error) {
		loaded, err := rc.api.Devices.ListHistory(rc.Context(), rc.Principal, query)
		if err != nil {
			return nil, err
		}
		page := &historyPage{Entries: loaded.Entries, Omitted: loaded.Omitted}
		if next := loaded.Next; next != nil {
			page.Next = new(encodeCursor(fmt.Sprint(next.At, next.ID)))
		}
		return page, nil
	})
}

func (rc *requestContext) parseHistoryQuery() (query history.Query, err error) {
	query.DeviceID = rc.GetPathParam("device")
	query.MaxCount, err = rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	err = cmp.Or(err, rc.readTimeParam("since", &query.Since), rc.readTimeParam("until", &query.Until))
	if err != nil {
		return query, err
	}
	position, err := rc.decodeCursor()
	if position == "" {
		return query, err
	}
	query.After = &history.Cursor{}
	if _, err := fmt.Sscanln(position, &query.After.At, &query.After.ID); err != nil {
		return query, errInvalidCursor
	}
	return query, nil
}
