package httpio

import (
	"github.com/twoway/twoway/internal/base/asynchttp"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
)

// maxBufferedRecordSize is the largest record.Record.Size whose response is written without a goroutine.
const maxBufferedRecordSize = 4 << 10

// ResultWriter writes the response to a call. The Request of its RequestContext is nil by then.
type ResultWriter interface {
	WriteCallResult(result record.CallResult)
}

// SubmitCall submits input, and has writer respond with the result. It is a handler's last statement. If the client
// hangs up, an unsent command is cancelled. A sent one is still waited for, since a client that has only closed its
// write side reads the result.
func (rc *RequestContext) SubmitCall(service *calls.Service, input *calls.Input, writer ResultWriter) {
	responder := asynchttp.Defer(rc.Writer, rc.Request)
	rc.Request = nil // a waiting call must not retain its header
	responder.Wait(service.Submit(rc.Principal, input, func(result record.CallResult) {
		write := func() {
			result := rc.LimitReply(result)
			rc.SetCallHeaders(result)
			writer.WriteCallResult(result)
		}
		if result.Size() > maxBufferedRecordSize {
			responder.RespondBlocking(write)
		} else {
			responder.Respond(write)
		}
	}))
}
