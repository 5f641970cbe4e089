package thingsboard

import (
	"net/http"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
)

// ThingsBoard's error codes.
const (
	codeGeneral         = 2
	codeAuthentication  = 10
	codeTokenExpired    = 11
	codeBadRequest      = 31
	codeNotFound        = 32
	codeTooManyRequests = 33
)

var errorCodes = map[int]int{
	http.StatusUnauthorized:          codeAuthentication,
	http.StatusBadRequest:            codeBadRequest,
	http.StatusRequestEntityTooLarge: codeBadRequest,
	http.StatusNotFound:              codeNotFound,
	http.StatusTooManyRequests:       codeTooManyRequests,
}

func (rc *requestContext) writeError(err *apierror.Error) {
	status := httpio.GetStatusCode(err.Code)
	if rc.Principal.Key == nil && rc.device == nil {
		// Reading the body of a failed login has removed the connection from the count of unauthenticated ones.
		rc.Writer.Header().Set("Connection", "close")
	}
	switch err.Code {
	case apierror.UnknownDevice:
		rc.Write(status, httpio.ContentTypeText, []byte("Device with requested id wasn't found!"))
		return
	case apierror.Forbidden:
		rc.Write(status, httpio.ContentTypeText, []byte(err.Detail))
		return
	}
	code, isKnown := errorCodes[status]
	if !isKnown {
		code = codeGeneral
	} else if err == errTokenExpired {
		code = codeTokenExpired
	}
	rc.SetRetryAfter(err)
	rc.Write(status, httpio.ContentTypeJSON, httpio.MarshalLine(&struct {
		Status    int    `json:"status"`
		Message   string `json:"message"`
		ErrorCode int    `json:"errorCode"`
		Timestamp int64  `json:"timestamp"`
	}{status, err.Detail, code, time.Now().UnixMilli()}))
}
