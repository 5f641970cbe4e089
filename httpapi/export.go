package httpapi

import (
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
)

var contentTypeCSV = []string{"text/csv; charset=utf-8"}

// parseFormatParam reports whether a list is requested as a CSV export.
func (rc *requestContext) parseFormatParam() (isCSV bool, err error) {
	switch format := rc.query.Get("format"); {
	case format == "json" || format == "":
		return false, nil
	case format != "csv":
		return false, apierror.Invalidf("the query parameter format must be json or csv")
	case rc.query.Has("limit") || rc.query.Has("after"):
		return false, apierror.Invalidf("an export has no pages; omit limit and after")
	}
	return true, nil
}

// endExport flushes stream, and aborts the response if exportErr is set. The status is already sent, and a clean end
// would hide the truncation.
func endExport(stream *httpio.Stream, exportErr error) {
	stream.Flush()
	if exportErr != nil {
		panic(http.ErrAbortHandler)
	}
}
