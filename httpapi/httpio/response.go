package httpio

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// The content types, as header values that every response shares.
var (
	ContentTypeJSON        = []string{"application/json"}
	ContentTypeProblem     = []string{"application/problem+json"}
	ContentTypeText        = []string{"text/plain; charset=utf-8"}
	ContentTypeNDJSON      = []string{"application/x-ndjson"}
	ContentTypeEventStream = []string{"text/event-stream"}
	ContentTypeBinary      = []string{"application/octet-stream"}

	noSniff = []string{"nosniff"}
)

// writeHeader starts a response and its write deadline. contentType is nil for a response without a body.
func (rc *RequestContext) writeHeader(status int, contentType []string) {
	rc.ExtendWriteDeadline()
	if contentType != nil {
		header := rc.Writer.Header()
		header["Content-Type"] = contentType
		header["X-Content-Type-Options"] = noSniff
	}
	rc.Writer.WriteHeader(status)
}

// WriteStatus sends a response without a body. It returns nil, so that a handler can return its result.
func (rc *RequestContext) WriteStatus(status int) error {
	rc.writeHeader(status, nil)
	return nil
}

// ExtendWriteDeadline sets the write deadline to http.writeTimeout from now.
// The WriteTimeout of http.Server is not used, because it would expire while a call waits.
func (rc *RequestContext) ExtendWriteDeadline() {
	_ = http.NewResponseController(rc.Writer).SetWriteDeadline(time.Now().Add(rc.WriteTimeout))
}

// maxUncountedSize is the size up to which net/http buffers a response, and sets its Content-Length.
const maxUncountedSize = 2048

// Write sends a whole response, which counts against limits.bytes until the client has read it.
func (rc *RequestContext) Write(status int, contentType []string, body []byte) {
	if len(body) > maxUncountedSize {
		rc.Memory.ForceReserve(rc.memoryOwner, len(body))
		defer rc.Memory.Release(rc.memoryOwner, len(body))
	}
	rc.writeBody(status, contentType, body)
}

func (rc *RequestContext) writeBody(status int, contentType []string, body []byte) {
	if len(body) > maxUncountedSize {
		rc.Writer.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	rc.writeHeader(status, contentType)
	_, _ = rc.Writer.Write(body) // the error cannot be reported on a broken connection
}

// WriteJSON is WriteEncodedJSON for the encoding of value.
func (rc *RequestContext) WriteJSON(status int, value any) error {
	return rc.WriteEncodedJSON(status, MarshalLine(value))
}

// WriteEncodedJSON is WriteWithinLimit for a JSON body.
func (rc *RequestContext) WriteEncodedJSON(status int, body []byte) error {
	return rc.WriteWithinLimit(status, ContentTypeJSON, body)
}

// WriteWithinLimit sends a whole response. It returns an error instead if the request is a GET, which can be
// repeated, and the response does not fit into the key's share of limits.bytes.
func (rc *RequestContext) WriteWithinLimit(status int, contentType []string, body []byte) error {
	if rc.Request.Method != http.MethodGet || len(body) <= maxUncountedSize {
		rc.Write(status, contentType, body)
		return nil
	}
	if err := rc.Memory.ReserveResponse(rc.memoryOwner, len(body)); err != nil {
		return err
	}
	defer rc.Memory.Release(rc.memoryOwner, len(body))
	rc.writeBody(status, contentType, body)
	return nil
}

// WritePage sends the page of a list that loadPage returns. Only the encoded page stays in memory during the write.
func (rc *RequestContext) WritePage(loadPage func() (any, error)) error {
	body, err := rc.encodePage(loadPage)
	if err != nil {
		return err
	}
	return rc.WriteEncodedJSON(http.StatusOK, body)
}

func (rc *RequestContext) encodePage(loadPage func() (any, error)) ([]byte, error) {
	release, err := rc.AcquireListSlot()
	if err != nil {
		return nil, err
	}
	defer release()
	page, err := loadPage()
	if err != nil {
		return nil, err
	}
	return MarshalLine(page), nil
}

// marshalOptions preserve a device's JSON, apart from its white space.
var marshalOptions = json.JoinOptions(
	json.Deterministic(true),
	jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true),
	jsontext.PreserveRawStrings(true),
)

// MarshalLine encodes a value as one line of JSON.
func MarshalLine[T any](value T) []byte {
	text, err := json.Marshal(value, marshalOptions)
	if err != nil {
		panic(err) // every type that is written has a JSON form
	}
	return append(text, '\n')
}

// MarshalLargeLine is MarshalLine for a line of about size bytes, which it does not copy.
func MarshalLargeLine(value any, size int) []byte {
	line := bytes.NewBuffer(make([]byte, 0, size+size/2)) // the encoder grows a buffer that is four fifths full
	writeLine(line, value)
	return line.Bytes()
}

func writeLine[T any](buffer *bytes.Buffer, value T) {
	if err := json.MarshalWrite(buffer, value, marshalOptions); err != nil {
		panic(err) // every type that is written has a JSON form
	}
	buffer.WriteByte('\n')
}

// AppendCompactJSON appends valid JSON as MarshalLine would encode it: without the white space between its tokens.
func AppendCompactJSON(text []byte, value jsontext.Value) []byte {
	hasByte := func(space byte) bool { return bytes.IndexByte(value, space) >= 0 }
	if !slices.ContainsFunc([]byte(" \t\r\n"), hasByte) {
		return append(text, value...)
	}
	text, err := jsontext.AppendFormat(text, value, marshalOptions)
	if err != nil {
		panic(err) // value is valid
	}
	return text
}

// SetRetryAfter sets the header Retry-After if the status code of err is 429 or 503.
func (rc *RequestContext) SetRetryAfter(err *apierror.Error) {
	if seconds := GetRetryAfterSeconds(err); seconds > 0 {
		rc.Writer.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
}

// GetRetryAfterSeconds returns zero unless the status code of err is 429 or 503.
func GetRetryAfterSeconds(err *apierror.Error) int {
	status := GetStatusCode(err.Code)
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return 0
	}
	return max(1, int(math.Ceil(err.RetryAfter.Seconds())))
}

var statusCodes = map[apierror.Code]int{
	apierror.InvalidRequest:     http.StatusBadRequest,
	apierror.Unauthorized:       http.StatusUnauthorized,
	apierror.Forbidden:          http.StatusForbidden,
	apierror.UnknownDevice:      http.StatusNotFound,
	apierror.NotFound:           http.StatusNotFound,
	apierror.DeviceOffline:      http.StatusConflict,
	apierror.Cancelled:          http.StatusConflict,
	apierror.NotCancellable:     http.StatusConflict,
	apierror.Conflict:           http.StatusUnprocessableEntity,
	apierror.PreconditionFailed: http.StatusPreconditionFailed,
	apierror.TooLarge:           http.StatusRequestEntityTooLarge,
	apierror.DeviceBusy:         http.StatusTooManyRequests,
	apierror.GatewayBusy:        http.StatusTooManyRequests,
	apierror.RateLimited:        http.StatusTooManyRequests,
	apierror.DeviceError:        http.StatusBadGateway,
	apierror.BadReply:           http.StatusBadGateway,
	apierror.Unavailable:        http.StatusServiceUnavailable,
	apierror.Timeout:            http.StatusGatewayTimeout,
}

// GetStatusCode maps an error code to its HTTP status code.
func GetStatusCode(code apierror.Code) int { return statusCodes[code] }
