package thingsboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/google/uuid"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

var (
	errNotFound     = apierror.Errorf(apierror.NotFound, "Requested item wasn't found!")
	errInvalidRPCID = apierror.Invalidf("the rpcId must be a UUID")
)

func isNotFound(err error) bool { return err != nil && apierror.AsError(err).Code == apierror.NotFound }

// translateNotFound gives a NotFound error ThingsBoard's message.
func translateNotFound(err error) error {
	if isNotFound(err) {
		return errNotFound
	}
	return err
}

func handleGetPersistent(rc *requestContext) error {
	id := rc.GetPathParam("id")
	if uuid.Validate(id) != nil {
		return errInvalidRPCID
	}
	r, err := rc.api.Calls.GetPersistent(rc.Context(), rc.Principal, id)
	if err != nil {
		return translateNotFound(err)
	}
	return rc.WriteJSON(http.StatusOK, rc.newRPCEntity(r))
}

func handleDeletePersistent(rc *requestContext) error {
	id := rc.GetPathParam("id")
	if uuid.Validate(id) != nil {
		return errInvalidRPCID
	}
	if err := rc.api.Calls.Hide(rc.Context(), rc.Principal, id); err != nil {
		return translateNotFound(err)
	}
	return rc.WriteStatus(http.StatusOK)
}

var persistentSortProperties = []string{"id", "createdTime", "expirationTime"}

func handleListPersistent(rc *requestContext) error {
	device, err := rc.getDeviceParam()
	if err != nil {
		return err
	}
	values := rc.Request.URL.Query()
	query, err := parsePageQuery(values, persistentSortProperties)
	if err != nil {
		return err
	}
	rpcStatus := values.Get("rpcStatus")
	if rpcStatus != "" && !slices.Contains(rpcStatuses, rpcStatus) {
		return apierror.Invalidf("rpcStatus must be one of %v", rpcStatuses)
	}
	release, err := rc.AcquireListSlot()
	if err != nil {
		return err
	}
	defer release()
	entries, err := rc.listSortEntries(device.ID, rpcStatus, query)
	if err != nil {
		return err
	}
	writePage(rc, query, len(entries), 1, func(index, _ int) ([]*rpcEntity, error) {
		r, err := rc.api.Calls.GetPersistent(rc.Context(), rc.Principal, entries[index].id)
		if isNotFound(err) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return []*rpcEntity{rc.newRPCEntity(r)}, nil
	})
	return nil
}

// sortEntry stands for a command while a list is sorted, so that only one whole record is in memory at a time.
type sortEntry struct {
	id      string
	sortKey int64
}

func (q pageQuery) getSortKey(r *record.Record) (sortKey int64) {
	switch q.sortProperty {
	case "createdTime":
		sortKey = r.CreatedAt.UnixMicro()
	case "expirationTime":
		sortKey = r.ExpiresAt.UnixMicro()
	}
	if q.isDescending {
		return -sortKey
	}
	return sortKey
}

// listSortEntries returns the entries of all pages, in order. An empty rpcStatus selects every command.
func (rc *requestContext) listSortEntries(device, rpcStatus string, query pageQuery) (entries []sortEntry, err error) {
	err = rc.api.Calls.EachPersistent(rc.Context(), rc.Principal, device, func(r *record.Record) {
		if rpcStatus == "" || getRPCStatus(r) == rpcStatus {
			entries = append(entries, sortEntry{r.ID, query.getSortKey(r)})
		}
	})
	slices.SortFunc(entries, func(a, b sortEntry) int {
		return cmp.Or(cmp.Compare(a.sortKey, b.sortKey), cmp.Compare(a.id, b.id))
	})
	return slices.Compact(entries), err // a command that ends during the scan is visited twice
}
