package azure

import (
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// WriteCallResult implements httpio.ResultWriter. Any reply of the device is 200, and has its own status in the body.
func (rc *requestContext) WriteCallResult(result record.CallResult) {
	status, isReply := getDeviceStatus(result.Record)
	if !isReply {
		WriteError(&rc.RequestContext, result.Err, result.Delivery, result.ID)
		return
	}
	rc.Write(http.StatusOK, httpio.ContentTypeJSON, encodeMethodResult(status, result.Record))
}

// getDeviceStatus returns the status of the device's reply. For a profile without {status} it is 200, or 500 for a
// reply that reports an error.
func getDeviceStatus(r *record.Record) (status int32, isReply bool) {
	switch ownStatus := r.DeviceStatus(); {
	case r.Err != nil && r.Err.Code != apierror.DeviceError:
		return 0, false
	case ownStatus != nil:
		return *ownStatus, true
	case r.Err == nil:
		return http.StatusOK, true
	}
	return http.StatusInternalServerError, r.HasReply()
}

// encodeMethodResult copies a JSON reply unchanged. Other text becomes a string, and other bytes become payloadBase64.
func encodeMethodResult(status int32, r *record.Record) []byte {
	const envelopeSize = len(`{"status":200,"payload":null}`)
	switch {
	case r.JSON && len(r.Body) > 0:
		body := append(make([]byte, 0, envelopeSize+len(r.Body)), `{"status":`...)
		body = strconv.AppendInt(body, int64(status), 10)
		body = append(body, `,"payload":`...)
		body = append(body, r.Body...)
		return append(body, '}')
	case len(r.Body) == 0:
		return httpio.MarshalLine(&nonJSONResult{Status: status})
	case !r.IsBinary && utf8.Valid(r.Body):
		return httpio.MarshalLine(&nonJSONResult{Status: status, Payload: new(string(r.Body))})
	}
	return httpio.MarshalLine(&nonJSONResult{Status: status, PayloadBase64: r.Body})
}

type nonJSONResult struct {
	Status        int32   `json:"status"`
	Payload       *string `json:"payload"`
	PayloadBase64 []byte  `json:"payloadBase64,omitzero"`
}
