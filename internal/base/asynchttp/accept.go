package asynchttp

import (
	"mime"
	"net/http"
	"strconv"
	"strings"
)

const eventStreamType = "text/event-stream"

// AcceptsEventStream reports whether the request's Accept header names text/event-stream with a quality above zero.
// A Server passes such a request to net/http, because its own responses cannot be streamed.
func AcceptsEventStream(request *http.Request) bool {
	for _, value := range request.Header["Accept"] {
		for mediaRange := range strings.SplitSeq(value, ",") {
			mediaType, _, _ := strings.Cut(mediaRange, ";")
			if strings.EqualFold(strings.TrimSpace(mediaType), eventStreamType) {
				return !hasZeroQuality(mediaRange)
			}
		}
	}
	return false
}

func hasZeroQuality(mediaRange string) bool {
	_, parameters, _ := mime.ParseMediaType(mediaRange)
	quality, err := strconv.ParseFloat(parameters["q"], 64)
	return err == nil && quality == 0
}
