package httpapi

import (
	"bytes"
	"context"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// streamStartDelay is how long a streamed call's header waits for a rejection, which then keeps its status code.
const streamStartDelay = 250 * time.Millisecond

// callStreamWriter writes the response to a call with Accept: text/event-stream.
type callStreamWriter struct {
	rc           *requestContext
	stream       *calls.CallStream
	onWriteError func()
	out          *httpio.Stream // nil until the header is written
}

// streamCall submits input, and responds with its progress events and its result. If the client disconnects, an unsent
// command is cancelled.
func (rc *requestContext) streamCall(input *calls.Input) {
	clientCtx, disconnect := context.WithCancel(rc.Context())
	defer disconnect()
	rc.Request = rc.Request.WithContext(clientCtx)
	waitCtx, stopWaiting := rc.WithShutdown()
	defer stopWaiting()
	stream, call := rc.api.Calls.SubmitStreamed(waitCtx, rc.Principal, input)
	defer stream.Close()
	stopWatching := context.AfterFunc(clientCtx, func() { call.Cancel() })
	defer stopWatching()

	w := &callStreamWriter{rc: rc, stream: stream, onWriteError: disconnect}
	transactionID := input.ID
	if input.IdempotencyKey != "" {
		transactionID = "" // a repeat has that of the earlier request
	}
	w.writeResult(w.copyProgress(transactionID, input.Persistent))
}

// copyProgress writes progress and heartbeats until the call has its result.
func (w *callStreamWriter) copyProgress(transactionID string, isPersistent bool) record.CallResult {
	heartbeat := time.NewTimer(streamStartDelay)
	defer heartbeat.Stop()
	if isPersistent {
		heartbeat.Reset(heartbeatInterval) // the header confirms that the command is stored, which takes less time
	}
	for {
		select {
		case result := <-w.stream.Result:
			w.stream.DrainProgress(w.writeProgress)
			return result
		case accepted := <-w.stream.Accepted:
			w.startWithResult(accepted)
		case <-w.stream.Ready:
			w.stream.DrainProgress(w.writeProgress)
		case <-heartbeat.C:
			w.start(transactionID)
			w.out.WriteString(":\n\n")
			heartbeat.Reset(heartbeatInterval)
		}
		if w.out != nil {
			w.out.Flush()
		}
	}
}

// start writes the header, unless it has been written. transactionID is "" if it is not known yet.
func (w *callStreamWriter) start(transactionID string) {
	if w.out != nil {
		return
	}
	if transactionID != "" {
		w.rc.Writer.Header().Set("X-Transaction-Id", transactionID)
	}
	w.out = w.rc.StartStream(httpio.ContentTypeEventStream)
	w.out.OnWriteError = w.onWriteError
}

func (w *callStreamWriter) startWithResult(result record.CallResult) {
	if w.out == nil {
		w.rc.SetCallHeaders(result)
		w.start(result.ID)
	}
}

func (w *callStreamWriter) writeProgress(event *record.ProgressEvent) {
	w.start(event.ID)
	writeNamedEvent(w.out, "progress", httpio.NewProgressEventJSON(event))
}

func (w *callStreamWriter) writeResult(result record.CallResult) {
	result = w.rc.LimitReply(result)
	if w.out == nil && isRejection(result) {
		w.rc.SetCallHeaders(result)
		w.rc.WriteCallResult(result)
		return
	}
	w.startWithResult(result)
	writeNamedEvent(w.out, "result", newResultEventJSON(result))
	w.out.Flush()
}

// isRejection reports whether a request has failed without sending or storing a command of its own.
func isRejection(result record.CallResult) bool {
	return result.Err != nil && !result.IsPersistent() && (result.Delivery == rpc.NotSent || result.SentAt.IsZero())
}

// resultEventJSON is a record, and what else the response without a stream would have held.
type resultEventJSON struct {
	*httpio.RecordJSON
	Status   int  `json:"status"`
	Replayed bool `json:"replayed,omitzero"`
	*limit.Usage
	RetryAfter int `json:"retryAfter,omitzero"` // seconds
	// ReplyBytes is a JSON reply with its white space, if it has any.
	ReplyBytes []byte `json:"replyBytes,omitzero"`
	// ReplyIsJSON is set for JSON that is nested too deeply for Reply, and is therefore in ReplyText.
	ReplyIsJSON bool `json:"replyIsJson,omitzero"`
}

func newResultEventJSON(result record.CallResult) *resultEventJSON {
	view := &resultEventJSON{
		RecordJSON: httpio.NewRecordJSON(result.Record), Status: getCallStatusCode(result.Record), Replayed: result.Replayed,
	}
	if result.Err != nil {
		view.Usage = result.Err.Usage
		view.RetryAfter = httpio.GetRetryAfterSeconds(result.Err)
	}
	view.ReplyIsJSON = result.JSON && view.Reply == nil
	if view.Reply != nil && !bytes.Equal(httpio.AppendCompactJSON(nil, view.Reply), view.Reply) {
		view.ReplyBytes = view.Reply
	}
	return view
}
