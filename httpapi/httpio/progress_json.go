package httpio

import (
	"encoding/json/jsontext"
	"time"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// ProgressJSON is a progress message, in the forms of ReplyJSON.
type ProgressJSON struct {
	Progress       jsontext.Value `json:"progress,omitzero"`
	ProgressText   *string        `json:"progressText,omitzero"`
	ProgressBase64 []byte         `json:"progressBase64,omitzero"`
	ProgressAt     time.Time      `json:"progressAt"`
}

// newProgressJSON returns nil if progress is nil.
func newProgressJSON(progress *rpc.Progress) *ProgressJSON {
	if progress == nil {
		return nil
	}
	body := NewReplyJSON(progress.Body, progress.JSON)
	return &ProgressJSON{
		Progress: body.Reply, ProgressText: body.ReplyText, ProgressBase64: body.ReplyBase64,
		ProgressAt: normalizeTime(progress.At),
	}
}

// ProgressEventJSON is the data of a progress event.
type ProgressEventJSON struct {
	ID     string `json:"transactionId"`
	Device string `json:"device"`
	Method string `json:"method"`
	*ProgressJSON
}

// NewProgressEventJSON returns the JSON form of event.
func NewProgressEventJSON(event *record.ProgressEvent) *ProgressEventJSON {
	return &ProgressEventJSON{
		ID: event.ID, Device: event.Device, Method: event.Method, ProgressJSON: newProgressJSON(event.Progress),
	}
}
