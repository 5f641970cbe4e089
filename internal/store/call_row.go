package store

import (
	"database/sql"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

const (
	// The columns that can change come last: in_outbox, and then callStateColumns.
	callColumns = "id, device, created_at, key_name, key_id, subject, idempotency_key, additional_info, params, " +
		"in_outbox, " + callStateColumns
	callStateColumns = "sender, state, wire_id, due_at, details, reply"
	inOutboxIndex    = 9 // in callColumns
	selectCalls      = "SELECT " + callColumns + " FROM calls "
)

// callDetails is part of the stored format: a field may be added, but none renamed.
type callDetails struct {
	Method       string        `json:"method"`
	OneWay       bool          `json:"oneway,omitzero"`
	BestEffort   bool          `json:"bestEffort,omitzero"`
	Delivery     rpc.Delivery  `json:"delivery"`
	Code         apierror.Code `json:"code,omitzero"`
	Detail       string        `json:"detail,omitzero"`
	ReplyIsJSON  bool          `json:"replyIsJson,omitzero"`
	Late         bool          `json:"late,omitzero"`
	SentAt       int64         `json:"sentAt,omitzero"`
	EndedAt      int64         `json:"endedAt,omitzero"`
	ExpiresAt    int64         `json:"expiresAt,omitzero"`
	Persistent   bool          `json:"persistent,omitzero"`
	Retries      int           `json:"retries,omitzero"`
	Attempts     int           `json:"attempts,omitzero"`
	Weight       int           `json:"weight,omitzero"`
	Fingerprint  string        `json:"fingerprint,omitzero"`
	Hidden       bool          `json:"hidden,omitzero"`
	NotBefore    int64         `json:"notBefore,omitzero"`
	ReplaceKey   string        `json:"replaceKey,omitzero"`
	SuccessorID  string        `json:"successorId,omitzero"`
	Job          string        `json:"job,omitzero"`
	CancelReason string        `json:"cancelReason,omitzero"`

	ParamsAreBinary  bool   `json:"paramsAreBinary,omitzero"`
	ReplyIsBinary    bool   `json:"replyIsBinary,omitzero"`
	TrailingNULCount uint32 `json:"trailingNulCount,omitzero"`
	DeviceStatus     *int32 `json:"deviceStatus,omitzero"`

	Progress       []byte `json:"progress,omitzero"`
	ProgressIsJSON bool   `json:"progressIsJson,omitzero"`
	ProgressAt     int64  `json:"progressAt,omitzero"`

	Trace *tracecontext.Context `json:"trace,omitzero"`
}

// encodeCallColumns returns the values of callColumns.
func encodeCallColumns(r *record.Record) ([]any, error) {
	d := callDetails{
		Method:       r.Method,
		OneWay:       r.OneWay,
		BestEffort:   r.BestEffort,
		Delivery:     r.Delivery,
		ReplyIsJSON:  r.JSON,
		Late:         r.Late,
		SentAt:       toUnixMicro(r.SentAt),
		EndedAt:      toUnixMicro(r.EndedAt),
		ExpiresAt:    toUnixMicro(r.ExpiresAt),
		Persistent:   r.Persistent,
		Retries:      r.Retries,
		Attempts:     r.Attempts,
		Weight:       r.Weight,
		Fingerprint:  r.Fingerprint,
		Hidden:       r.Hidden,
		NotBefore:    toUnixMicro(r.NotBefore()),
		ReplaceKey:   r.ReplaceKey(),
		SuccessorID:  r.SuccessorID,
		Job:          r.Job,
		CancelReason: r.CancelReason,
		Trace:        r.Trace,

		ParamsAreBinary:  r.HasBinaryParams,
		ReplyIsBinary:    r.IsBinary,
		TrailingNULCount: r.TrailingNULCount,
		DeviceStatus:     r.DeviceStatus(),
	}
	if r.Progress != nil {
		d.Progress = r.Progress.Body
		d.ProgressIsJSON = r.Progress.JSON
		d.ProgressAt = toUnixMicro(r.Progress.At)
	}
	if r.Err != nil {
		d.Code = r.Err.Code
		d.Detail = r.Err.Detail
	}
	details, err := json.Marshal(&d, jsontext.AllowInvalidUTF8(true)) // a detail may quote anything
	return []any{
		r.ID, r.Device, toUnixMicro(r.CreatedAt), r.Key, r.KeyID, r.Subject, r.IdempotencyKey, r.AdditionalInfo, r.Params,
		isInOutbox(r), r.SenderNode, string(r.State), r.CorrelationID, toUnixMicro(r.DueAt), string(details), r.Body,
	}, err
}

func isInOutbox(r *record.Record) bool { return r.Persistent && !r.State.IsFinal() }

func scanCall(rows *sql.Rows) (*record.Record, error) { return decodeCall(rows.Scan) }

// decodeCall calls scan with a target for each of callColumns.
func decodeCall(scan func(targets ...any) error) (*record.Record, error) {
	r := &record.Record{PersistedState: &record.PersistedState{}}
	var createdAt, dueAt int64
	var inOutbox bool
	var details []byte
	err := scan(&r.ID, &r.Device, &createdAt, &r.Key, &r.KeyID, &r.Subject, &r.IdempotencyKey,
		&r.AdditionalInfo, &r.Params, &inOutbox, &r.SenderNode, &r.State, &r.CorrelationID, &dueAt, &details, &r.Body)
	if err != nil {
		return nil, err
	}
	var d callDetails
	if err := json.Unmarshal(details, &d); err != nil {
		return nil, err
	}
	r.Method = d.Method
	r.OneWay = d.OneWay
	r.BestEffort = d.BestEffort
	r.Delivery = d.Delivery
	r.Late = d.Late
	r.Persistent = d.Persistent
	r.Retries = d.Retries
	r.Attempts = d.Attempts
	r.Weight = d.Weight
	r.Fingerprint = d.Fingerprint
	r.Hidden = d.Hidden
	r.SetQueueOptions(fromUnixMicro(d.NotBefore), d.ReplaceKey)
	r.SuccessorID = d.SuccessorID
	r.Job = d.Job
	r.Trace = d.Trace
	r.CancelReason = d.CancelReason
	r.JSON = d.ReplyIsJSON
	r.IsBinary = d.ReplyIsBinary
	r.TrailingNULCount = d.TrailingNULCount
	r.Metadata = rpc.NewStatusMetadata(d.DeviceStatus)
	r.HasBinaryParams = d.ParamsAreBinary
	r.CreatedAt = fromUnixMicro(createdAt)
	r.DueAt = fromUnixMicro(dueAt)
	r.SentAt = fromUnixMicro(d.SentAt)
	r.EndedAt = fromUnixMicro(d.EndedAt)
	r.ExpiresAt = fromUnixMicro(d.ExpiresAt)
	if d.ProgressAt != 0 {
		r.Progress = &rpc.Progress{Body: d.Progress, JSON: d.ProgressIsJSON, At: fromUnixMicro(d.ProgressAt)}
	}
	if d.Code != "" {
		r.Err = &apierror.Error{Code: d.Code, Detail: d.Detail}
	}
	return r, nil
}

func toUnixMicro(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func fromUnixMicro(microseconds int64) time.Time {
	if microseconds == 0 {
		return time.Time{}
	}
	return time.UnixMicro(microseconds)
}
