package inbound

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
)

// maxMethodBytes bounds a method, which records, events and the audit log repeat.
const maxMethodBytes = 1024

// A request is the decoded payload of a Call.
type request struct {
	method string
	params []byte // a slice of the payload, so digits and escapes are preserved
}

var nullParams = []byte("null")

// parseRequest ignores unknown members, and the trailing NULs that C firmware often publishes.
func parseRequest(payload []byte, maxNesting int) (request, error) {
	parsed := request{params: nullParams}
	err := jsondecode.Read(bytes.TrimRight(payload, "\x00"), maxNesting, func(r *jsondecode.Reader) error {
		return r.ReadObject(nil, func(name string, value jsondecode.Value) (err error) {
			switch name {
			case "method":
				parsed.method, err = value.AsString()
			case "params":
				parsed.params = value
			}
			return err
		})
	})
	switch {
	case err != nil:
		return request{}, err
	case parsed.method == "" || len(parsed.method) > maxMethodBytes:
		return request{}, apierror.Invalidf("method is required, as a string of 1 to %d bytes", maxMethodBytes)
	}
	return parsed, nil
}

// encodeBody returns the body that is posted to a handler.
func (r request) encodeBody(device, transactionID string) []byte {
	const syntaxBytes = 64
	body := make([]byte, 0, syntaxBytes+len(device)+len(r.method)+len(r.params)+len(transactionID))
	body = appendString(append(body, `{"device":`...), device)
	body = appendString(append(body, `,"method":`...), r.method)
	body = append(append(body, `,"params":`...), r.params...)
	body = appendString(append(body, `,"transactionId":`...), transactionID)
	return append(body, '}')
}

func appendString(buffer []byte, text string) []byte {
	buffer, _ = jsontext.AppendQuote(buffer, text) // invalid UTF-8 is replaced
	return buffer
}

// newInvalidRequestResult is NewErrorResult with a message, since the code alone does not name the firmware's mistake.
func newInvalidRequestResult(err *apierror.Error) Result {
	body := fmt.Appendf(nil, `{"error":{"code":"%s","message":%s}}`, err.Code, appendString(nil, err.Detail))
	return Result{Body: body, Code: err.Code}
}
