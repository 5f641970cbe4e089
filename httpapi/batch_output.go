package httpapi

import (
	"encoding/json/jsontext"
	"net/http"
	"strconv"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// batchWriter is a batch.Reporter that writes one line for each call.
type batchWriter struct {
	*httpio.Stream
	summary batchSummary
	line    batchLine // reused, since a value that is marshaled escapes to the heap
}

type batchSummary struct {
	Total     int  `json:"total"`
	Succeeded int  `json:"succeeded"`
	Failed    int  `json:"failed"`
	Skipped   int  `json:"skipped"`
	DryRun    bool `json:"dryRun,omitzero"`
}

type batchLine struct {
	Index         int           `json:"index"`
	Device        string        `json:"device"`
	TransactionID string        `json:"transactionId,omitzero"`
	Status        int           `json:"status,omitzero"`
	Skipped       bool          `json:"skipped,omitzero"`
	Online        *bool         `json:"online,omitzero"`
	State         record.State  `json:"state,omitzero"`
	Code          apierror.Code `json:"code,omitzero"`
	Delivery      rpc.Delivery  `json:"delivery,omitzero"`
	Detail        string        `json:"detail,omitzero"`
	Replayed      bool          `json:"replayed,omitzero"`
	BestEffort    bool          `json:"bestEffort,omitzero"`
	httpio.ReplyJSON
}

func (w *batchWriter) ReportResult(call *batch.Call, result record.CallResult) {
	if result.IsSkipped {
		w.summary.Skipped++
		httpio.WriteLine(w.Stream, &batchLine{
			Index: call.Index, Device: call.Device, Skipped: true, Delivery: result.Delivery, Detail: result.Err.Detail,
		})
		return
	}
	line := &w.line
	*line = batchLine{
		Index: call.Index, Device: call.Device, TransactionID: result.ID, Status: getCallStatusCode(result.Record),
		Replayed: result.Replayed, BestEffort: result.BestEffort, ReplyJSON: httpio.NewRecordReplyJSON(result.Record),
	}
	if line.Status != http.StatusOK {
		line.Delivery = result.Delivery
	}
	if result.IsPersistent() {
		line.State = result.State
	}
	if result.Err != nil {
		line.Code = result.Err.Code
		line.Detail = result.Err.Detail
		w.summary.Failed++
	} else {
		w.summary.Succeeded++
	}
	if line.isPlainSuccess() {
		w.Write(line.appendPlainSuccess(w.AvailableBuffer()))
		w.FlushIfFull()
	} else {
		httpio.WriteLine(w.Stream, line)
	}
	*line = batchLine{} // the reply no longer counts against limits.bytes
}

// isPlainSuccess reports whether the result has no other fields than those that appendPlainSuccess encodes.
func (l *batchLine) isPlainSuccess() bool {
	return l.Status == http.StatusOK && l.Reply != nil && !l.Replayed && !l.BestEffort
}

// appendPlainSuccess appends what httpio.WriteLine would write, in a quarter of the time.
func (l *batchLine) appendPlainSuccess(text []byte) []byte {
	text = append(text, `{"index":`...)
	text = strconv.AppendInt(text, int64(l.Index), 10)
	text = append(text, `,"device":`...)
	text, _ = jsontext.AppendQuote(text, l.Device) // it fails only on invalid UTF-8, which it replaces
	text = append(text, `,"transactionId":"`...)
	text = append(text, l.TransactionID...) // a UUID
	text = append(text, `","status":200,"reply":`...)
	text = httpio.AppendCompactJSON(text, l.Reply)
	return append(text, "}\n"...)
}

func (w *batchWriter) writeDryRunLine(call *batch.Call, isOnline bool) {
	w.summary.Skipped++
	httpio.WriteLine(w.Stream, &batchLine{Index: call.Index, Device: call.Device, Online: &isOnline})
}
