// Package rpc runs a call: admission, the device queue, permits, the wait for the reply, and the result. It does no
// I/O, and does not depend on HTTP, MQTT or SQL.
package rpc

import (
	"time"

	"github.com/google/uuid"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/tracecontext"
)

// Request is one command for one device. Apart from Journal and Authorization it is plain
// data, so that it can be stored or forwarded. It is not changed once started.
type Request struct {
	ID            string // the transaction id
	Device        string
	Method        string
	Params        []byte // JSON unless IsBinary; sent unchanged
	IsBinary      bool   // Params is any bytes, or none, for a profile with request.binary
	OneWay        bool
	WaitForDevice bool
	// WaitForLimits makes the call queue, instead of being rejected, for its key's MaxInFlight and for Limits.Bytes.
	WaitForLimits bool
	// HasKeySlot is set if the caller holds a slot from AcquireKeySlot of this node for the call.
	HasKeySlot bool          `json:"-"`
	Timeout    time.Duration // covers waiting, sending and the reply
	// ReplyTimeout, unless it is zero, is the part of Timeout for sending and the reply. Only the rest can be spent
	// waiting for an offline device.
	ReplyTimeout  time.Duration
	Wait          time.Duration // how long it may queue for permits
	Weight        int           // device permits taken
	Key           Quota
	User          *User                 // nil unless a token has authenticated the request
	Trace         *tracecontext.Context // nil for most calls
	CorrelationID string                // set to resend a command with its previous correlation id
	Journal       Journal               `json:"-"` // optional
	Authorization Authorization         `json:"-"` // optional
}

// Journal stores the state of a command durably. Its methods must not block.
type Journal interface {
	// BeforeSend is called once the command has its permits. The command and its successors wait until another goroutine
	// calls proceed; an error completes the call.
	BeforeSend(correlationID string, proceed func(error))
	// Delivered receives the delivery that the transport has reported.
	Delivered(delivery Delivery)
}

// RelayObserver is a Journal that is told when its command is passed to another node. Until that node reports, the
// command counts as Sent, but may still be rejected as NotSent.
type RelayObserver interface {
	NotifyRelayed()
}

// SendLog is a write-ahead log of every command that a Service sends.
type SendLog interface {
	// BeforeSend must not block. The command waits until another goroutine calls proceed.
	BeforeSend(request *Request, proceed func())
}

// NewID returns a transaction id. Ids increase with time, which keeps an index of them compact.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Quota names the API key behind a request, with its own limits. Zero is no limit.
type Quota struct {
	Name        string
	ID          string // distinguishes the key from an earlier one with the same Name
	Rate        float64
	MaxInFlight int
}

// NewRateError builds the error for a call that exceeds q.Rate.
func (q Quota) NewRateError(retryAfter time.Duration) *apierror.Error {
	return apierror.Errorf(apierror.RateLimited, "key %q exceeds its rate of %g calls per second; retry later", q.Name,
		q.Rate).WithRetryAfter(retryAfter)
}

// Delivery says whether a command may have run.
type Delivery string

// The deliveries, in rising certainty that the command ran.
const (
	NotSent      Delivery = "not_sent"     // it did not and will not run
	Sent         Delivery = "sent"         // it may have run
	Acknowledged Delivery = "acknowledged" // the device confirmed receipt
)

// Reply is a device's reply to a command.
type Reply struct {
	Body []byte
	JSON bool
	// IsBinary marks a reply of a profile with reply.binary. Body is then neither JSON nor text, whatever it holds.
	IsBinary bool
	// IsProgress marks a message that reports on the command, and never completes its call. It is false in a Result.
	IsProgress bool
	// TrailingNULCount is the number of NUL bytes that followed a JSON Body in the device's message.
	TrailingNULCount uint32
	Err              *apierror.Error // set if the reply is an error signal, or unusable
	Metadata         *ReplyMetadata  // nil for most replies
}

// Result is how a call ended. Err is nil on success.
type Result struct {
	Request *Request
	Reply
	Progress      *Progress // the latest, or nil
	Delivery      Delivery
	CorrelationID string
	BestEffort    bool // the reply was matched without a correlation id
	StartedAt     time.Time
	SentAt        time.Time // zero if not sent
	EndedAt       time.Time
}

// Caller starts calls.
type Caller interface {
	// Start returns once the call is queued or rejected. It calls done exactly
	// once, possibly before it returns; done must not block.
	Start(request *Request, done func(*Result)) Handle
}

// Canceler withdraws a call.
type Canceler interface {
	// Cancel ends the call and reports true if its command has not been sent.
	// A sent call runs on, because the device is still working.
	Cancel() bool
}

// Handle is a call that has been started.
type Handle interface {
	Canceler
	// Delivery returns the command's current delivery. NotSent is final only once the call has completed.
	Delivery() Delivery
	// Expire completes the call as if its timeout had expired.
	Expire()
}

// Device is what a call needs to know about its target.
type Device struct {
	ID          string
	MaxInFlight int // zero means Limits.Device
	// Pause is set for a device whose replies carry no correlation id. Such a device receives one command at a time. After
	// a command without a reply, it receives none until it replies or Pause has elapsed.
	Pause time.Duration
	// Matcher is optional, and requires Pause. Without it, the device's next message is the reply.
	Matcher ReplyMatcher
}

// Directory finds devices. It is called under a lock, so it does no I/O.
type Directory interface {
	// LookupDevice returns the device, or an error with the code UnknownDevice.
	LookupDevice(id string) (Device, error)
}

// LinkResolver finds the link to a device. A transport reports through a TransportHandler and each command's
// DeliveryReporter, but never from inside Link or Send, or under a lock that they take.
type LinkResolver interface {
	// Link returns the device's link, or an error (DeviceOffline, Unavailable) with the reason why there is none.
	Link(device Device) (Link, error)
}

// Link is the current connection to one device.
type Link interface {
	// Since is when the device came online, or zero if it is only presumed to be.
	Since() time.Time
	// NewCorrelationID generates the correlation id that the reply will carry. It never blocks, and may fail with
	// ErrIDNotReady.
	NewCorrelationID(request *Request) (string, error)
	// Send queues the command behind those sent before it. It never blocks on a
	// socket. An error means that nothing was queued.
	Send(command Command) error
}

// SettlingLink is a Link whose device may announce itself before it has subscribed to its commands.
type SettlingLink interface {
	Link
	// SettledAt is the earliest time at which to send a command, or zero.
	SettledAt() time.Time
}

// SettledAt returns zero unless link is a SettlingLink.
func SettledAt(link Link) time.Time {
	if settling, ok := link.(SettlingLink); ok {
		return settling.SettledAt()
	}
	return time.Time{}
}

// Command is a request that has been dispatched to a link.
type Command struct {
	*Request
	CorrelationID string
	Deadline      time.Time
	Reporter      DeliveryReporter
}

// DeliveryReporter is how a transport reports on a queued command.
type DeliveryReporter interface {
	// TryBeginWrite must be called before the first byte is written, and may be called
	// under any lock. If it reports false, the command must be dropped.
	TryBeginWrite() bool
	// Delivered reports the transport's final delivery: Sent for a write that nothing will confirm, Acknowledged if the
	// device confirmed it.
	Delivered(delivery Delivery)
	// Reject completes the call as NotSent although its write has begun, because an intermediary such as a broker has
	// reported that it will not forward the command.
	Reject(err *apierror.Error)
	// Fail ends the call.
	Fail(err *apierror.Error)
}

// TransportHandler receives a transport's replies and notifications.
type TransportHandler interface {
	// HandleReply completes the call that awaits reply, or passes it progress, and reports whether there was one.
	HandleReply(device, correlationID string, reply Reply) bool
	// NotifyDeviceChanged reports that a device's presence or settings may have changed.
	NotifyDeviceChanged(device string)
	// NotifyAllDevicesChanged is NotifyDeviceChanged for all devices.
	NotifyAllDevicesChanged()
}

// Pool is a semaphore that all devices share.
type Pool interface {
	Acquire(weight int, granted func()) limit.Permit
	Resize(size int)
	Usage() limit.Usage
	// MinAcquireTime is how long it may take to grant a permit that is free. No queue timeout is shorter.
	MinAcquireTime() time.Duration
	// IsTransferPending reports whether the limit covers all waiters, which wait only for permits that another node has
	// prefetched.
	IsTransferPending() bool
}
