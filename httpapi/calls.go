package httpapi

import (
	"cmp"
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
)

func handleGetCall(rc *requestContext) error {
	r, err := rc.findCall(rc.GetPathParam("id"))
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, httpio.NewRecordJSON(r))
}

func (rc *requestContext) findCall(id string) (*record.Record, error) {
	if !rc.query.Has("wait") {
		return rc.api.Calls.Get(rc.Context(), rc.Principal, id)
	}
	timeout, err := rc.parseWaitParam()
	if err != nil {
		_, findErr := rc.api.Calls.Get(rc.Context(), rc.Principal, id) // an unknown call is 404 for any value of wait
		return nil, cmp.Or(findErr, err)
	}
	ctx, cancel := rc.WithShutdown()
	defer cancel()
	return rc.api.Calls.Wait(ctx, rc.Principal, id, timeout)
}

func handleCancelCall(rc *requestContext) error {
	r, err := rc.api.Calls.Cancel(rc.Context(), rc.Principal, rc.GetPathParam("id"))
	switch {
	case r == nil:
		return err
	case err != nil:
		rc.writeProblem(newCallProblem(r, err))
		return nil
	}
	return rc.WriteJSON(http.StatusOK, httpio.NewRecordJSON(r))
}

func handleCancelDeviceCalls(rc *requestContext) error {
	cancelledCount, err := rc.api.Calls.CancelDeviceCalls(rc.Context(), rc.Principal, rc.query.Get("device"))
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, map[string]int{"cancelled": cancelledCount})
}

func handleListCalls(rc *requestContext) error {
	query, queryErr := rc.parseCallQuery()
	limit, limitErr := rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	if err := cmp.Or(queryErr, limitErr); err != nil {
		return cmp.Or(calls.CheckDeviceFilter(rc.Principal, query.Device), err) // 403 precedes 400
	}
	return rc.WritePage(func() (any, error) { return rc.loadCallPage(query, limit) })
}

type callPage struct {
	Calls []*httpio.RecordJSON `json:"calls"`
	Next  *string              `json:"next"`
}

func (rc *requestContext) loadCallPage(query record.Query, limit int) (*callPage, error) {
	loaded, err := rc.api.Calls.ListPage(rc.Context(), rc.Principal, query, limit)
	if err != nil {
		return nil, err
	}
	page := &callPage{}
	for _, r := range loaded.Records {
		page.Calls = append(page.Calls, httpio.NewRecordJSON(r))
	}
	if next := loaded.Next; next != (record.Cursor{}) {
		page.Next = new(encodeCallCursor(&query, next))
	}
	return page, nil
}
