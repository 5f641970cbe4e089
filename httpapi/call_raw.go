package httpapi

import (
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/calls"
)

// rawCallQueryNames are the query parameters of a call whose body is its payload: every field except the params.
var rawCallQueryNames = slices.DeleteFunc(slices.Clone(callFieldNames), func(name string) bool {
	return name == "params" || name == "paramsBase64"
})

// readRawCall reads a call's fields from the query, and its binary params from the body.
func (rc *requestContext) readRawCall(input *calls.Input, priorErr error) error {
	if err := rc.ReadCallHeader(&input.CallRequest, priorErr); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(rc.query))
	if !rc.query.Has("method") {
		return apierror.Invalidf("the query parameter %s needs the query parameter method, which makes the body a "+
			"binary payload; in a JSON call, %[1]s is a field of the body", names[0])
	}
	for _, name := range names {
		value, err := rc.encodeQueryField(name)
		if err != nil {
			return err
		}
		if err := (callFields{input}).setField(name, value); err != nil {
			return apierror.Invalidf("the query parameter %s %v", name, err)
		}
	}
	body, err := rc.ReadBody(rc.Sizes.Body, "sizes.body")
	if err != nil {
		return err
	}
	defer body.Release()
	input.Params = body.Bytes
	input.IsBinary = true
	return nil
}

// encodeQueryField returns the JSON value that the query parameter name would have as a field of a body.
func (rc *requestContext) encodeQueryField(name string) (jsondecode.Value, error) {
	text := rc.query.Get(name)
	switch name {
	case "waitForDevice", "persistent":
		value, err := rc.parseBoolParam(name)
		return strconv.AppendBool(nil, value), err
	case "weight", "retries", "expirationTime", "additionalInfo":
		return rc.parseJSONParam(name)
	case "notBefore":
		text = strings.ReplaceAll(text, " ", "+") // the unescaped + of a UTC offset is decoded as a space
	}
	quoted, err := jsontext.AppendQuote(nil, text)
	if err != nil {
		return nil, apierror.Invalidf("the query parameter %s must be UTF-8", name)
	}
	return quoted, nil
}

// parseJSONParam parses a query parameter that is one JSON value, within sizes.nesting.
func (rc *requestContext) parseJSONParam(name string) (jsondecode.Value, error) {
	value := jsondecode.Value(strings.TrimSpace(rc.query.Get(name)))
	switch {
	case !jsontext.Value(value).IsValid():
		return nil, apierror.Invalidf("the query parameter %s must be a JSON value, such as 3", name)
	case value.ExceedsDepth(rc.Sizes.Nesting):
		return nil, apierror.Errorf(apierror.TooLarge,
			"the query parameter %s is nested more than %d levels deep (sizes.nesting)", name, rc.Sizes.Nesting)
	}
	return value, nil
}
