package httpio

import (
	"cmp"
	"strconv"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/plaintext"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/record"
)

// ParseEpochTime converts milliseconds since 1970, capped to avoid overflow.
func ParseEpochTime(milliseconds float64) time.Time {
	const maxMilliseconds = 1 << 46
	return time.UnixMilli(int64(min(milliseconds, maxMilliseconds)))
}

// ParseIdempotencyKey returns "" if the request has no Idempotency-Key.
// An empty one is rejected, since its sender relies on safe retries.
func (rc *RequestContext) ParseIdempotencyKey() (string, error) {
	const maxLength = 255
	keys := rc.Request.Header["Idempotency-Key"]
	if keys == nil {
		return "", nil
	}
	key := keys[0]
	if len(keys) > 1 || key == "" || len(key) > maxLength || !plaintext.IsValid(key) {
		return "", apierror.Invalidf(
			"Idempotency-Key must be given once, as 1 to %d bytes of text, such as a UUID", maxLength)
	}
	return key, nil
}

// ReadCallHeader reads a call's Idempotency-Key and trace context into request. If priorErr is set, it returns that.
// The key is read even then, because it decides a rejection's delivery.
func (rc *RequestContext) ReadCallHeader(request *record.CallRequest, priorErr error) (err error) {
	request.Trace = tracecontext.ParseHeader(rc.Request.Header)
	request.IdempotencyKey, err = rc.ParseIdempotencyKey()
	return cmp.Or(priorErr, err)
}

// ReadCall is ReadCallHeader followed by ReadObject.
func (rc *RequestContext) ReadCall(
	request *record.CallRequest, priorErr error, fieldNames []string, visit MemberVisitor,
) error {
	if err := rc.ReadCallHeader(request, priorErr); err != nil {
		return err
	}
	return rc.ReadObject(fieldNames, visit)
}

// SetCallHeaders sets the headers of every response to a call.
func (rc *RequestContext) SetCallHeaders(result record.CallResult) {
	header := rc.Writer.Header()
	header["X-Transaction-Id"] = []string{result.ID}
	if result.BestEffort {
		header.Set("X-Correlation", "best-effort")
	}
	if status := result.DeviceStatus(); status != nil {
		header.Set("X-Device-Status", strconv.Itoa(int(*status)))
	}
	if result.Replayed {
		header.Set("Idempotent-Replayed", "true")
	}
}
