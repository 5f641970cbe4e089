package httpapi

import (
	"cmp"
	"strconv"
	"time"

	"github.com/twoway/twoway/internal/devicecsv"
	"github.com/twoway/twoway/internal/jobs"
)

// exportPageSize is the number of results that an export holds in memory.
const exportPageSize = 4000

var jobResultColumns = []string{"device", "state", "delivery", "code", "transactionId", "stage", "endedAt", "detail"}

type jobResultPage struct {
	Results []jobResultJSON `json:"results"`
	Next    *string         `json:"next"`
}

func handleListJobResults(rc *requestContext) error {
	var query jobs.ResultQuery
	var isCSV bool
	var errs [5]error
	errs[0] = rc.readTextParam("state", (*string)(&query.State))
	isCSV, errs[1] = rc.parseFormatParam()
	query.After, errs[2] = rc.decodeCursor()
	query.Limit, errs[3] = rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	errs[4] = rc.readTextParam("code", (*string)(&query.Code))
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	id := rc.GetPathParam("id")
	if isCSV {
		return rc.exportJobResults(id, query)
	}
	return rc.WritePage(func() (any, error) {
		loaded, err := rc.api.Jobs.Results(rc.Context(), rc.Principal, id, query)
		page := &jobResultPage{Next: encodeOptionalCursor(loaded.Next)}
		for _, result := range loaded.Results {
			page.Results = append(page.Results, newJobResultJSON(result))
		}
		return page, err
	})
}

func (rc *requestContext) exportJobResults(id string, query jobs.ResultQuery) error {
	release, err := rc.AcquireListSlot()
	if err != nil {
		return err
	}
	defer release()
	query.After = ""
	query.Limit = exportPageSize
	page, err := rc.api.Jobs.Results(rc.Context(), rc.Principal, id, query)
	if err != nil {
		return err
	}
	rc.Writer.Header().Set("Content-Disposition", `attachment; filename="job-`+id+`.csv"`)
	stream := rc.StartStream(contentTypeCSV)
	writer := devicecsv.NewRowWriter(stream, jobResultColumns)
	for err == nil {
		for _, result := range page.Results {
			writer.WriteRow(formatJobResultRow(&result))
			stream.FlushIfFull()
		}
		if page.Next == "" || stream.HasFailed() {
			break
		}
		query.After = page.Next
		page, err = rc.api.Jobs.Results(rc.Context(), rc.Principal, id, query)
	}
	writer.End(err)
	endExport(stream, err)
	return nil
}

// formatJobResultRow returns the cells for jobResultColumns.
func formatJobResultRow(result *jobs.Result) []string {
	var stage, endedAt string
	if result.Stage > 0 {
		stage = strconv.Itoa(result.Stage)
	}
	if !result.EndedAt.IsZero() {
		endedAt = result.EndedAt.UTC().Format(time.RFC3339Nano)
	}
	return []string{
		result.Device, string(result.State), string(result.Delivery), string(result.Code), result.TransactionID,
		stage, endedAt, result.Detail,
	}
}
