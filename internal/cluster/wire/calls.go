package wire

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// ForwardedCall carries a call request to the device's owner.
type ForwardedCall struct {
	ForwardID  uint64      `cbor:"1,keyasint,omitzero"`
	OwnerEpoch string      `cbor:"2,keyasint,omitzero"`
	Deadline   int64       `cbor:"3,keyasint,omitzero"` // cluster time
	Request    CallRequest `cbor:"4,keyasint,omitzero"`
	// StreamsProgress requests a ForwardedProgress for each progress message.
	StreamsProgress bool `cbor:"5,keyasint,omitzero"`
}

// Result is the response to a ForwardedCall. Record is nil if the node is not the owner and did not run the call.
type Result struct {
	ForwardID uint64  `cbor:"1,keyasint,omitzero"`
	Record    *Record `cbor:"2,keyasint,omitzero"`
	Replayed  bool    `cbor:"3,keyasint,omitzero"`
}

// Cancellation cancels a ForwardedCall.
type Cancellation struct {
	ForwardID uint64 `cbor:"1,keyasint,omitzero"`
}

// RelayedCommand carries a command from the device's owner to the node that the device is connected to.
type RelayedCommand struct {
	RelayID       uint64  `cbor:"1,keyasint,omitzero"`
	Request       Request `cbor:"2,keyasint,omitzero"`
	CorrelationID string  `cbor:"3,keyasint,omitzero"`
	Deadline      int64   `cbor:"4,keyasint,omitzero"` // cluster time
}

// DeliveryReport is the response to a RelayedCommand. If Error is set, Delivery states whether the write had begun.
type DeliveryReport struct {
	RelayID  uint64 `cbor:"1,keyasint,omitzero"`
	Delivery string `cbor:"2,keyasint,omitzero"`
	Error    *Error `cbor:"3,keyasint,omitzero"`
}

// DeviceReply carries a reply that matched no call on the node that received it.
type DeviceReply struct {
	Device        string `cbor:"1,keyasint,omitzero"`
	CorrelationID string `cbor:"2,keyasint,omitzero"`
	Reply         Reply  `cbor:"3,keyasint,omitzero"`
}

// Request is an rpc.Request without its Journal, Authorization and HasKeySlot, which are local to a node.
type Request struct {
	ID             string        `cbor:"1,keyasint,omitzero"`
	Device         string        `cbor:"2,keyasint,omitzero"`
	Method         string        `cbor:"3,keyasint,omitzero"`
	Params         []byte        `cbor:"4,keyasint,omitzero"`
	OneWay         bool          `cbor:"5,keyasint,omitzero"`
	Timeout        time.Duration `cbor:"6,keyasint,omitzero"`
	Wait           time.Duration `cbor:"7,keyasint,omitzero"`
	Weight         int           `cbor:"8,keyasint,omitzero"`
	WaitForDevice  bool          `cbor:"9,keyasint,omitzero"`
	KeyName        string        `cbor:"10,keyasint,omitzero"`
	KeyID          string        `cbor:"11,keyasint,omitzero"`
	KeyRate        float64       `cbor:"12,keyasint,omitzero"`
	KeyMaxInFlight int           `cbor:"13,keyasint,omitzero"`
	CorrelationID  string        `cbor:"14,keyasint,omitzero"`
	WaitForLimits  bool          `cbor:"15,keyasint,omitzero"`
	IsBinary       bool          `cbor:"19,keyasint,omitzero"`
	Trace          *Trace        `cbor:"22,keyasint,omitzero"`
	ReplyTimeout   time.Duration `cbor:"23,keyasint,omitzero"`
	User           *User         `cbor:"40,keyasint,omitzero"`
}

// FromRequest converts r.
func FromRequest(r *rpc.Request) Request {
	return Request{
		ID: r.ID, Device: r.Device, Method: r.Method, Params: r.Params, OneWay: r.OneWay,
		Timeout: r.Timeout, Wait: r.Wait, Weight: r.Weight, WaitForDevice: r.WaitForDevice, CorrelationID: r.CorrelationID,
		KeyName: r.Key.Name, KeyID: r.Key.ID, KeyRate: r.Key.Rate, KeyMaxInFlight: r.Key.MaxInFlight,
		WaitForLimits: r.WaitForLimits, IsBinary: r.IsBinary, Trace: fromTrace(r.Trace), User: fromUser(r.User),
		ReplyTimeout: r.ReplyTimeout,
	}
}

// ToRequest is the inverse of FromRequest.
func ToRequest(r *Request) rpc.Request {
	return rpc.Request{
		ID: r.ID, Device: r.Device, Method: r.Method, Params: r.Params, OneWay: r.OneWay,
		Timeout: r.Timeout, Wait: r.Wait, Weight: r.Weight, WaitForDevice: r.WaitForDevice, CorrelationID: r.CorrelationID,
		Key:           rpc.Quota{Name: r.KeyName, ID: r.KeyID, Rate: r.KeyRate, MaxInFlight: r.KeyMaxInFlight},
		WaitForLimits: r.WaitForLimits, IsBinary: r.IsBinary, Trace: toTrace(r.Trace), User: toUser(r.User),
		ReplyTimeout: r.ReplyTimeout,
	}
}

// CallRequest is a record.CallRequest.
type CallRequest struct {
	Request        Request         `cbor:"1,keyasint,omitzero"`
	Options        DeliveryOptions `cbor:"2,keyasint,omitzero"`
	Rejection      *Error          `cbor:"3,keyasint,omitzero"`
	StoreRejection bool            `cbor:"4,keyasint,omitzero"`
}

// FromCallRequest converts r.
func FromCallRequest(r *record.CallRequest) CallRequest {
	return CallRequest{
		Request: FromRequest(&r.Request), Options: fromDeliveryOptions(&r.DeliveryOptions),
		Rejection: FromError(r.Rejection), StoreRejection: r.StoreRejection,
	}
}

// ToCallRequest is the inverse of FromCallRequest.
func ToCallRequest(r *CallRequest) *record.CallRequest {
	return &record.CallRequest{
		Request: ToRequest(&r.Request), DeliveryOptions: toDeliveryOptions(&r.Options),
		Rejection: ToError(r.Rejection), StoreRejection: r.StoreRejection,
	}
}

// FromCallResult converts r, which is the result of the ForwardedCall with forwardID.
func FromCallResult(forwardID uint64, r record.CallResult) *Result {
	return &Result{ForwardID: forwardID, Record: FromRecord(r.Record), Replayed: r.Replayed}
}

// ToCallResult is the inverse of FromCallResult.
func ToCallResult(r *Result) record.CallResult {
	return record.CallResult{Record: ToRecord(r.Record), Replayed: r.Replayed}
}

// DeliveryOptions is a record.DeliveryOptions.
type DeliveryOptions struct {
	IdempotencyKey string    `cbor:"1,keyasint,omitzero"`
	Persistent     bool      `cbor:"2,keyasint,omitzero"`
	Retries        int       `cbor:"3,keyasint,omitzero"`
	ExpiresAt      time.Time `cbor:"4,keyasint,omitzero"`
	AdditionalInfo []byte    `cbor:"5,keyasint,omitzero"`
	NotBefore      time.Time `cbor:"6,keyasint,omitzero"`
	ReplaceKey     string    `cbor:"7,keyasint,omitzero"`
	Job            string    `cbor:"8,keyasint,omitzero"`
}

func fromDeliveryOptions(o *record.DeliveryOptions) DeliveryOptions {
	return DeliveryOptions{
		IdempotencyKey: o.IdempotencyKey, Persistent: o.Persistent, Retries: o.Retries,
		ExpiresAt: o.ExpiresAt, AdditionalInfo: o.AdditionalInfo, Job: o.Job,
		NotBefore: o.NotBefore(), ReplaceKey: o.ReplaceKey(),
	}
}

func toDeliveryOptions(o *DeliveryOptions) record.DeliveryOptions {
	options := record.DeliveryOptions{
		IdempotencyKey: o.IdempotencyKey, Persistent: o.Persistent, Retries: o.Retries,
		ExpiresAt: o.ExpiresAt, AdditionalInfo: o.AdditionalInfo, Job: o.Job,
	}
	options.SetQueueOptions(o.NotBefore, o.ReplaceKey)
	return options
}

// Reply is an rpc.Reply.
type Reply struct {
	Body       []byte      `cbor:"1,keyasint,omitzero"`
	IsJSON     bool        `cbor:"2,keyasint,omitzero"`
	Error      *Error      `cbor:"3,keyasint,omitzero"`
	Raw        *RawMessage `cbor:"4,keyasint,omitzero"`
	IsProgress bool        `cbor:"10,keyasint,omitzero"`

	IsBinary         bool   `cbor:"11,keyasint,omitzero"`
	TrailingNULCount uint32 `cbor:"12,keyasint,omitzero"`
	Status           int32  `cbor:"13,keyasint,omitzero"`
	HasStatus        bool   `cbor:"14,keyasint,omitzero"`
}

// RawMessage is an rpc.RawMessage.
type RawMessage struct {
	Topic       string `cbor:"1,keyasint,omitzero"`
	Payload     []byte `cbor:"2,keyasint,omitzero"`
	IsOversized bool   `cbor:"3,keyasint,omitzero"`
}

// FromReply converts r.
func FromReply(r rpc.Reply) Reply {
	reply := Reply{
		Body: r.Body, IsJSON: r.JSON, IsProgress: r.IsProgress, Error: FromError(r.Err),
		IsBinary: r.IsBinary, TrailingNULCount: r.TrailingNULCount,
	}
	if r.Metadata != nil {
		reply.Status = r.Metadata.Status
		reply.HasStatus = r.Metadata.HasStatus
	}
	if raw := r.RawMessage(); raw != nil {
		reply.Raw = &RawMessage{Topic: raw.Topic, Payload: raw.Payload, IsOversized: raw.Oversized}
	}
	return reply
}

// ToReply is the inverse of FromReply.
func ToReply(r Reply) rpc.Reply {
	reply := rpc.Reply{
		Body: r.Body, JSON: r.IsJSON, IsProgress: r.IsProgress, Err: ToError(r.Error),
		IsBinary: r.IsBinary, TrailingNULCount: r.TrailingNULCount,
	}
	if r.HasStatus || r.Raw != nil {
		reply.Metadata = &rpc.ReplyMetadata{Status: r.Status, HasStatus: r.HasStatus}
	}
	if raw := r.Raw; raw != nil {
		reply.Metadata.Raw = &rpc.RawMessage{Topic: raw.Topic, Payload: raw.Payload, Oversized: raw.IsOversized}
	}
	return reply
}

// Error is an apierror.Error.
type Error struct {
	Code         string        `cbor:"1,keyasint,omitzero"`
	Detail       string        `cbor:"2,keyasint,omitzero"`
	RetryAfter   time.Duration `cbor:"3,keyasint,omitzero"`
	Usage        *Usage        `cbor:"4,keyasint,omitzero"`
	IsLinkClosed bool          `cbor:"5,keyasint,omitzero"`
}

// Usage is a limit.Usage.
type Usage struct {
	Limit    int `cbor:"1,keyasint,omitzero"`
	InFlight int `cbor:"2,keyasint,omitzero"`
	Waiting  int `cbor:"3,keyasint,omitzero"`
}

// FromError converts e, which may be nil.
func FromError(e *apierror.Error) *Error {
	if e == nil {
		return nil
	}
	err := &Error{Code: string(e.Code), Detail: e.Detail, RetryAfter: e.RetryAfter, IsLinkClosed: e.LinkClosed}
	if usage := e.Usage; usage != nil {
		err.Usage = &Usage{Limit: usage.Limit, InFlight: usage.InFlight, Waiting: usage.Waiting}
	}
	return err
}

// ToError is the inverse of FromError.
func ToError(e *Error) *apierror.Error {
	if e == nil {
		return nil
	}
	err := &apierror.Error{
		Code: apierror.Code(e.Code), Detail: e.Detail, RetryAfter: e.RetryAfter, LinkClosed: e.IsLinkClosed,
	}
	if usage := e.Usage; usage != nil {
		err.Usage = &limit.Usage{Limit: usage.Limit, InFlight: usage.InFlight, Waiting: usage.Waiting}
	}
	return err
}
