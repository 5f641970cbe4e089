package httpapi

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/suggest"
)

const (
	defaultPageSize = 100
	maxPageSize     = 10_000
)

var errInvalidCursor = apierror.Invalidf("the query parameter after must be the next of an earlier page")

// parseQuery sets rc.query. It rejects a parameter that is not in allowedNames, or is repeated and is not label.
func (rc *requestContext) parseQuery(allowedNames []string) (err error) {
	if rc.Request.URL.RawQuery == "" {
		return nil
	}
	rc.query, err = url.ParseQuery(rc.Request.URL.RawQuery)
	if err != nil {
		return apierror.Invalidf("the query cannot be read: %v", err)
	}
	for name, values := range rc.query {
		if !slices.Contains(allowedNames, name) {
			return apierror.Invalidf("%v", suggest.NewUnknownNameError("query parameter", name, allowedNames))
		}
		if len(values) > 1 && name != "label" {
			return apierror.Invalidf("the query parameter %s is given twice", name)
		}
	}
	return nil
}

// parseBoolParam parses a query parameter that is true or false. Its name without a value means true.
func (rc *requestContext) parseBoolParam(name string) (bool, error) {
	text := rc.query.Get(name)
	if text == "" {
		return rc.query.Has(name), nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, apierror.Invalidf("the query parameter %s must be true or false", name)
	}
	return value, nil
}

// parseIntParam parses a query parameter that is an integer from 1 to maxValue.
func (rc *requestContext) parseIntParam(name string, defaultValue, maxValue int) (int, error) {
	if !rc.query.Has(name) {
		return defaultValue, nil
	}
	value, err := strconv.Atoi(rc.query.Get(name))
	if err != nil || value < 1 || value > maxValue {
		return 0, apierror.Invalidf("the query parameter %s must be a number from 1 to %d", name, maxValue)
	}
	return value, nil
}

// parseWaitParam parses the query parameter wait, which must be present.
func (rc *requestContext) parseWaitParam() (time.Duration, error) {
	timeout, err := httpio.ParseWait(rc.query.Get("wait"))
	if err != nil {
		return 0, apierror.Invalidf("the query parameter wait %v", err)
	}
	return timeout, nil
}

// encodeCursor returns a page cursor that needs no escaping in a URL.
func encodeCursor(position string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(position))
}

// decodeCursor returns the position in the query parameter after, or "" for the first page.
func (rc *requestContext) decodeCursor() (position string, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(rc.query.Get("after"))
	if err != nil {
		return "", errInvalidCursor
	}
	return string(decoded), nil
}

// readTextParam rejects an empty value, such as that of an unset variable, which would select every call.
func (rc *requestContext) readTextParam(name string, target *string) error {
	const maxBytes = 1024 // that of a method
	*target = rc.query.Get(name)
	if rc.query.Has(name) && (*target == "" || len(*target) > maxBytes) {
		return apierror.Invalidf("the query parameter %s must have 1 to %d bytes", name, maxBytes)
	}
	return nil
}

func (rc *requestContext) readTimeParam(name string, target *time.Time) (err error) {
	if !rc.query.Has(name) {
		return nil
	}
	// The plus sign of an offset is decoded as a space if the client has not escaped it.
	*target, err = httpio.ParseTimestamp(strings.Replace(rc.query.Get(name), " ", "+", 1))
	if err != nil {
		return apierror.Invalidf("the query parameter %s %v", name, err)
	}
	return nil
}

// encodeOptionalCursor returns nil for the position "", which follows the last page.
func encodeOptionalCursor(position string) *string {
	if position == "" {
		return nil
	}
	return new(encodeCursor(position))
}
