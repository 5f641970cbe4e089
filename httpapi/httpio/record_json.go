package httpio

import (
	"encoding/json/jsontext"
	"time"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// maxReplyDepth keeps a reply and its enclosing objects below the JSON encoder's limit of 10,000 levels.
const maxReplyDepth = 9_900

// RecordJSON is the JSON form of a record.
type RecordJSON struct {
	ID           string        `json:"transactionId"`
	Device       string        `json:"device"`
	Method       string        `json:"method"`
	Direction    string        `json:"direction,omitempty"`
	OneWay       bool          `json:"oneway,omitzero"`
	State        record.State  `json:"state"`
	Delivery     rpc.Delivery  `json:"delivery"`
	Code         apierror.Code `json:"code,omitempty"`
	Detail       string        `json:"detail,omitempty"`
	Key          string        `json:"key"`
	Subject      string        `json:"subject,omitempty"`
	Job          string        `json:"job,omitempty"`
	TraceID      string        `json:"traceId,omitempty"`
	CreatedAt    time.Time     `json:"createdAt"`
	SentAt       time.Time     `json:"sentAt,omitzero"`
	EndedAt      time.Time     `json:"endedAt,omitzero"`
	BestEffort   bool          `json:"bestEffort,omitzero"`
	Late         bool          `json:"late,omitzero"`
	DeviceStatus *int32        `json:"deviceStatus,omitzero"`
	*PersistentJSON
	*ProgressJSON
	ReplyJSON
}

// PersistentJSON holds the fields of RecordJSON that only a persistent command has.
type PersistentJSON struct {
	Persistent     bool           `json:"persistent"`
	NotBefore      time.Time      `json:"notBefore,omitzero"`
	ReplaceKey     string         `json:"replaceKey,omitempty"`
	ReplacedBy     string         `json:"replacedBy,omitempty"`
	ExpiresAt      time.Time      `json:"expiresAt"`
	Retries        int            `json:"retries"`
	Attempts       int            `json:"attempts"`
	Params         jsontext.Value `json:"params,omitzero"`
	ParamsBase64   []byte         `json:"paramsBase64,omitzero"`
	AdditionalInfo jsontext.Value `json:"additionalInfo,omitzero"`
}

// ReplyJSON is a reply in whichever of three forms can hold it. At most one is set.
type ReplyJSON struct {
	Reply       jsontext.Value `json:"reply,omitzero"`
	ReplyText   *string        `json:"replyText,omitzero"`
	ReplyBase64 []byte         `json:"replyBase64,omitzero"`
}

// NewReplyJSON selects the form for a reply or any other payload.
func NewReplyJSON(body []byte, isJSON bool) ReplyJSON {
	switch {
	case len(body) == 0:
		return ReplyJSON{}
	case isJSON && !jsondecode.Value(body).ExceedsDepth(maxReplyDepth):
		return ReplyJSON{Reply: body}
	case utf8.Valid(body):
		return ReplyJSON{ReplyText: new(string(body))}
	}
	return ReplyJSON{ReplyBase64: body}
}

// NewRecordReplyJSON returns the record's reply, if it has one.
func NewRecordReplyJSON(r *record.Record) ReplyJSON {
	switch {
	case r.IsRedacted || !r.HasReply():
		return ReplyJSON{}
	case r.IsBinary:
		return ReplyJSON{ReplyBase64: toNonNil(r.Body)}
	case len(r.Body) == 0:
		return ReplyJSON{ReplyText: new("")}
	}
	return NewReplyJSON(r.Body, r.JSON)
}

// GetRecordParams returns a persistent command's params in one of their two forms, or neither if r is redacted.
func GetRecordParams(r *record.Record) (jsonParams jsontext.Value, binaryParams []byte) {
	if r.HasBinaryParams && !r.IsRedacted {
		return nil, toNonNil(r.Params)
	}
	return r.Params, nil
}

// toNonNil keeps an empty payload from being omitted as a zero value.
func toNonNil(payload []byte) []byte {
	if payload == nil {
		return []byte{}
	}
	return payload
}

// NewRecordJSON returns the JSON form of r.
func NewRecordJSON(r *record.Record) *RecordJSON {
	view := &RecordJSON{
		ID: r.ID, Device: r.Device, Method: r.Method, OneWay: r.OneWay, Key: r.Key,
		State: r.State, Delivery: r.Delivery, BestEffort: r.BestEffort, Late: r.Late, DeviceStatus: r.DeviceStatus(),
		CreatedAt: normalizeTime(r.CreatedAt), SentAt: normalizeTime(r.SentAt), EndedAt: normalizeTime(r.EndedAt),
	}
	if r.IsInbound {
		view.Direction = "inbound"
	}
	if r.Err != nil {
		view.Code = r.Err.Code
		view.Detail = r.Err.Detail
	}
	if r.PersistedState != nil {
		view.Job = r.Job
		view.Subject = r.Subject
		view.TraceID = r.Trace.TraceID()
	}
	if r.IsPersistent() {
		view.PersistentJSON = &PersistentJSON{
			Persistent: true, ExpiresAt: normalizeTime(r.ExpiresAt), Retries: r.Retries, Attempts: r.Attempts,
			NotBefore: normalizeTime(r.NotBefore()), ReplaceKey: r.ReplaceKey(), ReplacedBy: r.GetReplacedBy(),
			AdditionalInfo: r.AdditionalInfo,
		}
		view.Params, view.ParamsBase64 = GetRecordParams(r)
	}
	view.ProgressJSON = newProgressJSON(r.Progress)
	view.ReplyJSON = NewRecordReplyJSON(r)
	return view
}

// normalizeTime truncates t to the store's precision, so that it is the same from memory and from the store.
func normalizeTime(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }
