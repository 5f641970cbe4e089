package azure

import (
	"net/http"
	"strings"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// A hubError is one of a hub's error codes, whose first three digits are the HTTP status code.
type hubError struct {
	code int
	name string
}

func (e hubError) getStatusCode() int { return e.code / 1000 }

var (
	hubBadGateway = hubError{502000, "GenericBadGateway"}
	hubConflict   = hubError{409000, "GenericConflict"}
	hubNotOnline  = hubError{404103, "DeviceNotOnline"}
	hubThrottled  = hubError{429001, "ThrottlingException"}
	hubTimeout    = hubError{504101, "GatewayTimeout"}
)

var hubErrors = map[apierror.Code]hubError{
	apierror.InvalidRequest: {400004, "ArgumentInvalid"},
	apierror.Unauthorized:   {401002, "IotHubUnauthorizedAccess"},
	apierror.Forbidden:      {401003, "IotHubUnauthorized"}, // the SDKs report a 403 as too many devices
	apierror.NotFound:       {404000, "GenericNotFound"},
	apierror.UnknownDevice:  {404001, "DeviceNotFound"},
	apierror.DeviceOffline:  hubNotOnline,
	apierror.Cancelled:      hubConflict,
	apierror.Conflict:       hubConflict,
	apierror.TooLarge:       {413001, "MessageTooLarge"},
	apierror.DeviceBusy:     hubThrottled,
	apierror.GatewayBusy:    hubThrottled,
	apierror.RateLimited:    hubThrottled,
	apierror.Unavailable:    {503001, "ServiceUnavailable"},
	apierror.Timeout:        hubTimeout,
}

// selectHubError returns a timeout in place of an error after which a caller repeats its request, if the command may
// have run. The SDKs repeat it on 429, 500 and 503, and applications do for a device that was not online.
func selectHubError(code apierror.Code, delivery rpc.Delivery) hubError {
	selected, isMapped := hubErrors[code]
	if !isMapped {
		return hubBadGateway
	}
	status := selected.getStatusCode()
	isRepeated := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable ||
		selected == hubNotOnline
	if isRepeated && delivery != rpc.NotSent {
		return hubTimeout
	}
	return selected
}

type errorJSON struct {
	Message          string // an errorMessageJSON
	ExceptionMessage string
}

type errorMessageJSON struct {
	ErrorCode    int           `json:"errorCode"`
	TrackingID   string        `json:"trackingId"`
	Message      string        `json:"message"`
	Info         errorInfoJSON `json:"info"`
	TimestampUTC time.Time     `json:"timestampUtc"`
}

type errorInfoJSON struct {
	Code     apierror.Code `json:"code"`
	Delivery rpc.Delivery  `json:"delivery"`
}

// WriteError writes every error of the routes, in a hub's format. transactionID is "" if the request has none.
func WriteError(rc *httpio.RequestContext, err *apierror.Error, delivery rpc.Delivery, transactionID string) {
	selected := selectHubError(err.Code, delivery)
	message := httpio.MarshalLine(&errorMessageJSON{
		ErrorCode: selected.code, TrackingID: transactionID, Message: err.Detail,
		Info: errorInfoJSON{err.Code, delivery}, TimestampUTC: time.Now().UTC(),
	})
	header := rc.Writer.Header()
	header.Set("Iothub-Errorcode", selected.name)
	header.Set("X-Delivery", string(delivery))
	if selected != hubTimeout {
		rc.SetRetryAfter(err)
	}
	// The Node.js SDK takes a Message with a semicolon for the older form ErrorCode:NAME;TEXT, and reports a fragment.
	escaped := strings.ReplaceAll(strings.TrimSpace(string(message)), ";", `\u003b`)
	rc.Write(selected.getStatusCode(), httpio.ContentTypeJSON, httpio.MarshalLine(&errorJSON{Message: escaped}))
}
