package httpapi

import (
	"net/http"
	"path"
	"slices"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/asynchttp"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
)

// WithDirectCalls returns a handler for the routes of mux, which is the result of Routes. It passes a call with an
// unescaped path directly to its handler, because chi's copy of the request and map of path values cost it 4%.
func (a *API) WithDirectCalls(mux http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prefix, device := path.Split(r.URL.Path)
		isCall := r.Method == http.MethodPost && slices.Contains(CallPathPrefixes, prefix)
		if isCall && device != "" && r.URL.RawPath == "" {
			a.newRequestContext(w, r).handleCall(device, prefix == oneWayPrefix)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (a *API) newCallHandler(isOneWay bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rc := a.newRequestContext(w, r)
		rc.handleCall(rc.GetPathParam("device"), isOneWay)
	}
}

func (rc *requestContext) handleCall(device string, isOneWay bool) {
	input := &calls.Input{Device: device, OneWay: isOneWay}
	input.Err = rc.readCall(input)
	if !isOneWay && asynchttp.AcceptsEventStream(rc.Request) {
		rc.streamCall(input)
		return
	}
	rc.SubmitCall(rc.api.Calls, input, rc)
}

func (rc *requestContext) readCall(input *calls.Input) error {
	requestErr := rc.checkRequest(readerKey, rawCallQueryNames)
	if len(rc.query) > 0 {
		return rc.readRawCall(input, requestErr)
	}
	return rc.ReadCall(&input.CallRequest, requestErr, callFieldNames, callFields{input}.setField)
}

// getCallStatusCode returns the HTTP status code of a call, alone or in a batch.
// A stored persistent command is 202 in every state.
func getCallStatusCode(r *record.Record) int {
	switch {
	case r.IsPersistent() || (r.OneWay && r.Err == nil):
		return http.StatusAccepted
	case r.Err != nil:
		return httpio.GetStatusCode(r.Err.Code)
	}
	return http.StatusOK
}

// WriteCallResult implements httpio.ResultWriter.
func (rc *requestContext) WriteCallResult(result record.CallResult) {
	switch status := getCallStatusCode(result.Record); {
	case status == http.StatusAccepted:
		rc.Writer.Header().Set("Location", "/calls/"+result.ID)
		rc.Write(status, httpio.ContentTypeJSON, httpio.MarshalLine(httpio.NewRecordJSON(result.Record)))
	case status != http.StatusOK:
		rc.writeProblem(newCallProblem(result.Record, result.Err))
	case result.JSON:
		rc.Write(status, httpio.ContentTypeJSON, result.Body)
	default:
		rc.Write(status, httpio.ContentTypeBinary, result.Body)
	}
}
