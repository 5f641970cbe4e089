package client

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// State is the lifecycle state of a call.
type State string

// The states. A failed call that was sent can still succeed, if its reply comes late.
const (
	StateQueued    State = "queued"
	StateRunning   State = "running"
	StateSucceeded State = "succeeded"
	StateFailed    State = "failed"
	StateCancelled State = "cancelled"
)

// Final reports whether the call has ended.
func (s State) Final() bool { return s != StateQueued && s != StateRunning }

// The directions of a call.
const (
	Inbound  = "inbound"  // from a device to a handler, to which its Delivery refers
	Outbound = "outbound" // a command; only for a RecordFilter
)

// Record is the gateway's record of a call.
type Record struct {
	TransactionID string    `json:"transactionId"`
	Device        string    `json:"device"`
	Method        string    `json:"method"`
	Direction     string    `json:"direction,omitzero"` // Inbound, or empty for a command
	OneWay        bool      `json:"oneway,omitzero"`
	State         State     `json:"state"`
	Delivery      Delivery  `json:"delivery"`
	Code          Code      `json:"code,omitzero"`
	Detail        string    `json:"detail,omitzero"`
	Key           string    `json:"key"`              // the API key's name
	Subject       string    `json:"subject,omitzero"` // of the user, if a token of the identity provider was used
	Job           string    `json:"job,omitzero"`
	TraceID       string    `json:"traceId,omitzero"`
	CreatedAt     time.Time `json:"createdAt"`
	SentAt        time.Time `json:"sentAt,omitzero"`
	EndedAt       time.Time `json:"endedAt,omitzero"`
	BestEffort    bool      `json:"bestEffort,omitzero"`
	Late          bool      `json:"late,omitzero"`         // the reply arrived after a timeout or a disconnect
	DeviceStatus  *int      `json:"deviceStatus,omitzero"` // in the reply's topic, for a profile such as azure

	Persistent     bool            `json:"persistent,omitzero"`
	NotBefore      time.Time       `json:"notBefore,omitzero"`
	ReplaceKey     string          `json:"replaceKey,omitzero"`
	ReplacedBy     string          `json:"replacedBy,omitzero"` // the transaction id of its successor
	ExpiresAt      time.Time       `json:"expiresAt,omitzero"`
	Retries        int             `json:"retries,omitzero"`
	Attempts       int             `json:"attempts,omitzero"`
	Params         json.RawMessage `json:"params,omitzero"`
	ParamsBase64   []byte          `json:"paramsBase64,omitzero"` // decoded
	AdditionalInfo json.RawMessage `json:"additionalInfo,omitzero"`

	ProgressReport // the latest
	Answer
}

// Answer is a device's reply inside a record, a batch or an error. At most one field is set.
type Answer struct {
	Reply       json.RawMessage `json:"reply,omitzero"` // without its white space
	ReplyText   *string         `json:"replyText,omitzero"`
	ReplyBase64 []byte          `json:"replyBase64,omitzero"`
}

// Body returns the reply in whichever form it has, or nil.
func (a *Answer) Body() []byte {
	switch {
	case a.Reply != nil:
		return a.Reply
	case a.ReplyText != nil:
		return []byte(*a.ReplyText)
	}
	return a.ReplyBase64
}

// Record returns a call's record. If wait is positive, it waits up to that long for the call to complete.
func (c *Client) Record(ctx context.Context, transactionID string, wait time.Duration) (*Record, error) {
	return c.requestRecord(ctx, newGetRequest(buildPath("calls", transactionID), buildWaitQuery(wait)))
}

// pollTimeout is within the gateway's and a proxy's usual limits.
const pollTimeout = 10 * time.Second

// Await returns a call's record once its state is final.
func (c *Client) Await(ctx context.Context, transactionID string) (*Record, error) {
	for {
		record, err := c.Record(ctx, transactionID, pollTimeout)
		if err != nil || record.State.Final() {
			return record, err
		}
	}
}

// Cancel cancels a call that is still queued. For any other call it fails with NotCancellable.
func (c *Client) Cancel(ctx context.Context, transactionID string) (*Record, error) {
	return c.requestRecord(ctx, request{method: http.MethodDelete, path: buildPath("calls", transactionID)})
}

// CancelDeviceCalls cancels a device's unsent calls, and returns their count. Its persistent commands that have been
// sent are not sent again. After an error, some may have been cancelled.
func (c *Client) CancelDeviceCalls(ctx context.Context, device string) (int, error) {
	type cancellation struct {
		Count int `json:"cancelled"`
	}
	query := url.Values{"device": {device}}
	result, err := doJSON[cancellation](ctx, c, request{method: http.MethodDelete, path: "/calls", query: query})
	if err != nil {
		return 0, err
	}
	return result.Count, nil
}

func (c *Client) requestRecord(ctx context.Context, r request) (*Record, error) {
	record, err := doJSON[Record](ctx, c, r)
	return record, markLookupError(err)
}

// markLookupError sets Delivery to Sent in an error without a TransactionID: a failed lookup or cancellation does not
// prove that the command itself was not sent.
func markLookupError(err error) error {
	if clientErr, ok := errors.AsType[*Error](err); ok && clientErr.TransactionID == "" {
		clientErr.Delivery = Sent
	}
	return err
}

// RecordFilter selects records. The zero value selects all.
type RecordFilter struct {
	Device         string
	State          State
	Method         string
	Persistent     *bool
	Direction      string // Inbound or Outbound
	IdempotencyKey string
	Job            string
	Since, Until   time.Time // Since <= CreatedAt < Until
	// EndedAfter selects the calls that have ended later, in order of ending. To poll, pass the last EndedAt.
	EndedAfter time.Time
	// EndedBefore selects the calls that have ended earlier. Without EndedAfter, the latest end comes first.
	EndedBefore time.Time
	PageSize    int // how many to fetch at a time; 100 if zero
}

// Records lists calls, newest first unless filter has EndedAfter.
func (c *Client) Records(ctx context.Context, filter RecordFilter) iter.Seq2[*Record, error] {
	return iteratePages[*Record](ctx, c, "/calls", func() url.Values {
		query := buildQuery(map[string]string{
			"device": filter.Device, "state": string(filter.State), "method": filter.Method,
			"idempotencyKey": filter.IdempotencyKey, "job": filter.Job, "since": formatTimestamp(filter.Since),
			"until": formatTimestamp(filter.Until), "endedAfter": formatTimestamp(filter.EndedAfter),
			"endedBefore": formatTimestamp(filter.EndedBefore), "direction": filter.Direction,
		})
		if filter.Persistent != nil {
			query.Set("persistent", strconv.FormatBool(*filter.Persistent))
		}
		return query
	}, filter.PageSize)
}
