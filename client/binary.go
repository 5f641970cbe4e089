package client

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
)

// buildRequest returns the request for one call, without its path. Binary params are sent as the body, so that base64
// does not use a quarter of sizes.body.
func (c *Command) buildRequest() (request, error) {
	if c.BinaryParams != nil && len(c.Params) > 0 {
		return request{}, newInvalidRequestError("set either Params or BinaryParams")
	}
	fields := *c
	fields.BinaryParams = nil
	body, err := fields.encode(callBody{})
	if err != nil {
		return request{}, err
	}
	r := request{method: http.MethodPost, idempotencyKey: c.IdempotencyKey, body: bytes.NewReader(body)}
	if c.BinaryParams != nil {
		r.query = convertFieldsToQuery(body)
		r.body = bytes.NewReader(c.BinaryParams)
		r.contentType = "application/octet-stream"
	}
	return r, nil
}

// convertFieldsToQuery requires the result of Command.encode.
func convertFieldsToQuery(body []byte) url.Values {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // encode has validated it
	query := url.Values{}
	for name, value := range fields {
		text := string(value)
		if value[0] == '"' && name != "additionalInfo" {
			_ = json.Unmarshal(value, &text) // a valid string cannot fail
		}
		query.Set(name, text)
	}
	return query
}
