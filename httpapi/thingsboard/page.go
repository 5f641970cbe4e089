package thingsboard

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
)

// pageQuery holds the query parameters that all of ThingsBoard's lists have.
type pageQuery struct {
	pageIndex, pageSize int64
	sortProperty        string
	isDescending        bool
}

// parsePageQuery accepts sortProperties, of which the first is the default.
func parsePageQuery(values url.Values, sortProperties []string) (pageQuery, error) {
	pageSize, sizeErr := strconv.ParseInt(values.Get("pageSize"), 10, 32)
	pageIndex, indexErr := strconv.ParseInt(values.Get("page"), 10, 32)
	sortProperty := cmp.Or(values.Get("sortProperty"), sortProperties[0])
	sortOrder := strings.ToUpper(cmp.Or(values.Get("sortOrder"), "ASC"))
	switch {
	case sizeErr != nil || indexErr != nil || pageSize < 1 || pageIndex < 0:
		return pageQuery{}, apierror.Invalidf("pageSize (1 or more) and page (0 or more) are required")
	case !slices.Contains(sortProperties, sortProperty):
		return pageQuery{}, apierror.Invalidf("sortProperty must be one of %s", strings.Join(sortProperties, ", "))
	case sortOrder != "ASC" && sortOrder != "DESC":
		return pageQuery{}, apierror.Invalidf("sortOrder must be ASC or DESC")
	}
	return pageQuery{pageIndex, pageSize, sortProperty, sortOrder == "DESC"}, nil
}

// writePage streams the page that query selects from a list of totalCount elements. It calls loadElements with
// ranges of at most chunkSize indexes, and that omits the elements that no longer exist.
func writePage[T any](
	rc *requestContext, query pageQuery, totalCount, chunkSize int, loadElements func(start, end int) ([]T, error),
) {
	start := int(min(query.pageIndex*query.pageSize, int64(totalCount)))
	end := start + int(min(query.pageSize, int64(totalCount-start)))
	out := rc.StartStream(httpio.ContentTypeJSON)
	out.WriteString(`{"data":[`)
	separator := ""
	for ; start < end && !out.HasFailed(); start += chunkSize {
		elements, err := loadElements(start, min(start+chunkSize, end))
		if err != nil {
			panic(http.ErrAbortHandler) // the status is already sent, and a clean end would hide the missing elements
		}
		for _, element := range elements {
			out.WriteString(separator)
			httpio.WriteLine(out, element)
			separator = ","
		}
	}
	pageCount := (int64(totalCount) + query.pageSize - 1) / query.pageSize
	hasNext := query.pageIndex+1 < pageCount
	footer := fmt.Sprintf(`],"totalPages":%d,"totalElements":%d,"hasNext":%t}`, pageCount, totalCount, hasNext)
	out.WriteString(footer + "\n")
	out.Flush()
}
