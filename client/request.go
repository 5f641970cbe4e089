package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/tracecontext"
)

type request struct {
	method, path   string
	query          url.Values
	body           io.Reader
	contentType    string // of the body; JSON if empty
	accept         string
	idempotencyKey string
	headers        map[string]string // further ones; an empty value is not sent
}

func newGetRequest(path string, query url.Values) request {
	return request{method: http.MethodGet, path: path, query: query}
}

// newJSONRequest requires a body that json.Marshal cannot fail on.
func newJSONRequest[T any](method, path string, body T) request {
	text, _ := json.Marshal(body)
	return request{method: method, path: path, body: bytes.NewReader(text)}
}

func buildPath(collection, name string) string { return "/" + collection + "/" + url.PathEscape(name) }

// doRequest sends r and returns the response if its status is 2xx. The caller closes the body.
func (c *Client) doRequest(ctx context.Context, r request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	ctx = httptrace.WithClientTrace(ctx, trace)
	httpRequest, err := http.NewRequestWithContext(ctx, r.method, c.baseURL+r.path, r.body)
	if err != nil {
		return nil, newInvalidRequestError("%v", err)
	}
	httpRequest.URL.RawQuery = r.query.Encode()
	httpRequest.GetBody = nil // if set, net/http retries the request when a connection breaks
	if r.body != nil {
		httpRequest.Header.Set("Content-Type", cmp.Or(r.contentType, string(JSON)))
	}
	if r.accept != "" {
		httpRequest.Header.Set("Accept", r.accept)
	}
	if r.idempotencyKey != "" {
		httpRequest.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	for name, value := range r.headers {
		if value != "" {
			httpRequest.Header.Set(name, value)
		}
	}
	tracecontext.FromContext(ctx).VisitFields(httpRequest.Header.Set)
	if c.apiKey != "" {
		httpRequest.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	response, err := c.httpClient.Do(httpRequest)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case err != nil && !connected.Load():
		detail := "no connection to the gateway at " + c.baseURL + ": " + err.Error()
		return nil, &Error{Code: Unreachable, Delivery: NotSent, Detail: detail, cause: err}
	case err != nil:
		return nil, newInterruptedError(err)
	case response.StatusCode/100 != 2:
		defer closeBody(response)
		return nil, parseErrorResponse(response)
	}
	return response, nil
}

func closeBody(response *http.Response) { _ = response.Body.Close() }

// doJSON sends r and decodes the JSON response.
func doJSON[T any](ctx context.Context, c *Client, r request) (*T, error) {
	response, err := c.doRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	defer closeBody(response)
	return decodeResponse[T](response)
}

func decodeResponse[T any](response *http.Response) (*T, error) {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, newInterruptedError(err)
	}
	decoded := new(T)
	if json.Unmarshal(body, decoded) != nil {
		return nil, newUnexpectedResponseError(response)
	}
	return decoded, nil
}

func (c *Client) doDelete(ctx context.Context, path string) error {
	response, err := c.doRequest(ctx, request{method: http.MethodDelete, path: path})
	if err != nil {
		return err
	}
	defer closeBody(response)
	if response.StatusCode != http.StatusNoContent {
		return newUnexpectedResponseError(response)
	}
	return nil
}

// exportCSV copies the CSV form of a list to output.
func (c *Client) exportCSV(ctx context.Context, path string, query url.Values, output io.Writer) error {
	query.Set("format", "csv")
	response, err := c.doRequest(ctx, newGetRequest(path, query))
	if err != nil {
		return err
	}
	defer closeBody(response)
	if !hasContentType(response, string(CSV)) {
		return newUnexpectedResponseError(response)
	}
	if _, err := io.Copy(output, response.Body); err != nil {
		return &Error{Code: CutOff, Delivery: Sent, Detail: "the export is incomplete: " + err.Error(), cause: err}
	}
	return nil
}

// A page is one response of a list route. Only one of its slices is set.
type page[T any] struct {
	Devices   []T    `json:"devices"`
	Calls     []T    `json:"calls"`
	Webhooks  []T    `json:"webhooks"`
	Handlers  []T    `json:"handlers"`
	Jobs      []T    `json:"jobs"`
	Results   []T    `json:"results"`
	Schedules []T    `json:"schedules"`
	Next      string `json:"next"`
}

func (p *page[T]) listItems() []T {
	return slices.Concat(p.Devices, p.Calls, p.Webhooks, p.Handlers, p.Jobs, p.Results, p.Schedules)
}

// iteratePages requests each page lazily. The iteration ends after yielding an error.
func iteratePages[T any](
	ctx context.Context, c *Client, path string, buildFilterQuery func() url.Values, pageSize int,
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query := buildFilterQuery()
		setIntParam(query, "limit", pageSize)
		for {
			next, err := doJSON[page[T]](ctx, c, newGetRequest(path, query))
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range next.listItems() {
				if !yield(item, nil) {
					return
				}
			}
			if next.Next == "" {
				return
			}
			query.Set("after", next.Next)
		}
	}
}

// buildQuery omits parameters with empty values.
func buildQuery(parameters map[string]string) url.Values {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

func setIntParam(query url.Values, name string, count int) {
	if count != 0 {
		query.Set(name, strconv.Itoa(count))
	}
}

func buildDryRunQuery(dryRun bool) url.Values {
	return url.Values{"dryRun": {strconv.FormatBool(dryRun)}}
}

func newEmptyQuery() url.Values { return url.Values{} }

// formatTimestamp returns "" for the zero time.
func formatTimestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// GetReply returns the exact bytes of a call's reply, or NotFound if it has none. If wait is positive, it waits up to
// that long for the call to complete.
func (c *Client) GetReply(ctx context.Context, transactionID string, wait time.Duration) ([]byte, error) {
	response, err := c.doRequest(ctx, newGetRequest(buildPath("calls", transactionID)+"/reply", buildWaitQuery(wait)))
	if err != nil {
		return nil, markLookupError(err)
	}
	defer closeBody(response)
	if response.Header.Get(transactionHeader) == "" { // such as a proxy's login page
		return nil, newUnexpectedResponseError(response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, newInterruptedError(err)
	}
	return body, nil
}

func buildWaitQuery(wait time.Duration) url.Values {
	query := url.Values{}
	if wait > 0 {
		query.Set("wait", wait.String())
	}
	return query
}

type rotation struct {
	Grace Duration `json:"grace,omitzero"`
}

func newRotationRequest(collection, name string, grace time.Duration) request {
	return newJSONRequest(http.MethodPost, buildPath(collection, name)+"/rotate", rotation{Duration(grace)})
}
