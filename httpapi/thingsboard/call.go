package thingsboard

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
)

// failureStatusCodes are the status codes, sent without a body, of a call whose timeout expires.
// They differ between /api/rpc and /api/plugins/rpc.
type failureStatusCodes struct{ timeout, offline int }

var (
	currentStatusCodes = failureStatusCodes{http.StatusGatewayTimeout, http.StatusGatewayTimeout}
	pluginStatusCodes  = failureStatusCodes{http.StatusRequestTimeout, http.StatusConflict}
)

// callFields decodes the fields of a body into Input, as leniently as ThingsBoard does.
type callFields struct {
	calls.Input
	requestUUID string
}

func (c *callFields) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	var number float64
	switch name {
	case "method":
		c.Method, err = value.AsScalar()
	case "params":
		err = httpio.SetParams(&c.Request, value)
	case "paramsBase64":
		err = httpio.SetParamsBase64(&c.Request, value)
	case "timeout":
		if string(value) != "0" {
			c.Timeout, err = httpio.DecodeTimeout(value)
		}
	case "expirationTime":
		number, err = decodeLenientNumber(value)
		c.ExpiresAt = httpio.ParseEpochTime(number)
	case "persistent":
		c.Persistent, err = decodeLenientBool(value)
	case "retries":
		number, err = decodeLenientNumber(value)
		c.Retries = int(min(number, 1<<20))
	case "additionalInfo":
		c.AdditionalInfo = value
	case "requestUUID":
		text, _ := value.AsString()
		id, parseErr := uuid.Parse(text)
		if parseErr != nil {
			return errors.New("must be a UUID")
		}
		c.requestUUID = id.String()
	}
	return err
}

// decodeLenientNumber also accepts a number in a string.
func decodeLenientNumber(value jsondecode.Value) (float64, error) {
	text, _ := value.AsScalar()
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !(number >= 0) {
		return 0, errors.New("must be a number, 0 or more")
	}
	return number, nil
}

func decodeLenientBool(value jsondecode.Value) (bool, error) {
	if text, _ := value.AsScalar(); strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return strings.EqualFold(text, "true"), nil
	}
	number, err := strconv.Atoi(string(value))
	if err != nil {
		return false, errors.New("must be true or false")
	}
	return number != 0, nil
}

func (a *API) newCallHandler(isOneWay bool, statusCodes failureStatusCodes) http.HandlerFunc {
	return a.newHandler(func(rc *requestContext) error {
		fields := &callFields{OneWay: isOneWay, WaitForDevice: true, IsLenient: true}
		fields.Err = rc.readCall(fields)
		rc.SubmitCall(a.Calls, &fields.Input, resultWriter{rc, statusCodes})
		return nil
	})
}

func (rc *requestContext) readCall(fields *callFields) error {
	err := rc.authenticate()
	if err == nil {
		fields.Device, err = rc.resolveDeviceParam()
	}
	err = rc.ReadCall(&fields.CallRequest, err, nil, fields.setField) // ThingsBoard ignores unknown fields
	if fields.Persistent {
		fields.ID = fields.requestUUID // only the store can ensure that an id is not used twice
	}
	return err
}

// isSuccessful includes a reply that reports an error, because ThingsBoard never inspects a reply.
func isSuccessful(r *record.Record) bool {
	return r.Err == nil || (r.Err.Code == apierror.DeviceError && r.Body != nil)
}

// resultWriter is an httpio.ResultWriter.
type resultWriter struct {
	*requestContext
	statusCodes failureStatusCodes
}

func (w resultWriter) WriteCallResult(result record.CallResult) {
	w.Writer.Header().Set("X-Delivery", string(result.Delivery)) // ThingsBoard's bodies have no field for it
	isSuccess := isSuccessful(result.Record)
	switch {
	case result.IsPersistent():
		w.Write(http.StatusOK, httpio.ContentTypeJSON, httpio.MarshalLine(map[string]string{"rpcId": result.ID}))
	case isSuccess && result.IsBinary:
		w.Write(http.StatusOK, httpio.ContentTypeBinary, result.Body)
	case isSuccess && len(result.Body) == 0:
		w.Write(http.StatusOK, nil, nil)
	case isSuccess && !result.JSON:
		w.Write(http.StatusNotAcceptable, nil, nil)
	case isSuccess:
		w.Write(http.StatusOK, httpio.ContentTypeJSON, result.Body)
	case result.Err.Code == apierror.Timeout:
		w.Write(w.statusCodes.timeout, nil, nil)
	case result.Err.Code == apierror.DeviceOffline:
		w.Write(w.statusCodes.offline, nil, nil)
	default:
		w.writeError(result.Err)
	}
}
