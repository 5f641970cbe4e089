package client

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// ProgressReport is a device's report on a command that it is still executing. At most one of the first three fields
// is set.
type ProgressReport struct {
	Progress       json.RawMessage `json:"progress,omitzero"`
	ProgressText   *string         `json:"progressText,omitzero"`
	ProgressBase64 []byte          `json:"progressBase64,omitzero"`
	ProgressAt     time.Time       `json:"progressAt,omitzero"`
}

// ProgressBody returns the device's message in whichever form it has, or nil.
func (p *ProgressReport) ProgressBody() []byte {
	return (&Answer{Reply: p.Progress, ReplyText: p.ProgressText, ReplyBase64: p.ProgressBase64}).Body()
}

// ProgressEvent is one progress message of a call.
type ProgressEvent struct {
	TransactionID string `json:"transactionId"`
	Device        string `json:"device"`
	Method        string `json:"method"`
	ProgressReport
}

// resultEvent is the last event of a streamed call.
type resultEvent struct {
	Record
	Status   int  `json:"status"`
	Replayed bool `json:"replayed"`
	*Usage
	RetryAfter  int    `json:"retryAfter"`
	ReplyBytes  []byte `json:"replyBytes"`
	ReplyIsJSON bool   `json:"replyIsJson"`
}

// readCallStream passes each progress event of response to onProgress, and returns the result.
func readCallStream(response *http.Response, onProgress func(*ProgressEvent)) (*Reply, error) {
	transactionID := response.Header.Get(transactionHeader)
	lines := bufio.NewReader(response.Body)
	for {
		var result *resultEvent
		var progress *ProgressEvent
		event, err := readServerSentEvent(lines)
		switch {
		case err != nil:
		case event.name == "progress":
			err = json.Unmarshal(event.data, &progress)
		case event.name == "result":
			err = json.Unmarshal(event.data, &result)
		}
		switch {
		case err != nil:
			clientErr := newInterruptedError(err)
			clientErr.TransactionID = transactionID
			return nil, clientErr
		case progress != nil:
			transactionID = progress.TransactionID
			onProgress(progress)
		case result != nil && result.TransactionID == "":
			return nil, newUnexpectedResponseError(response)
		case result != nil:
			_, _ = lines.WriteTo(io.Discard) // the connection is reused only after the end of the body
			return result.toReply()
		}
	}
}

func (e *resultEvent) toReply() (*Reply, error) {
	if e.State != StateSucceeded {
		return nil, &Error{
			Status: e.Status, Code: e.Code, Detail: e.Detail, TransactionID: e.TransactionID,
			Delivery: cmp.Or(e.Delivery, Sent), RetryAfter: time.Duration(e.RetryAfter) * time.Second, Usage: e.Usage,
			Answer: e.Answer,
		}
	}
	reply := &Reply{
		Body: e.ReplyBytes, IsJSON: e.Reply != nil || e.ReplyIsJSON, TransactionID: e.TransactionID,
		Replayed: e.Replayed, BestEffort: e.BestEffort, DeviceStatus: e.DeviceStatus,
	}
	if reply.Body == nil {
		reply.Body = e.Body()
	}
	return reply, nil
}
