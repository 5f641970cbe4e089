package inbound

import (
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
)

// Call is a call from a device, as a transport has received it.
type Call struct {
	Device  string // authenticated or verified by the transport
	Payload []byte // not used after Service.Start has returned
	Size    int    // of the whole payload, of which Payload may hold only the first part

	Trace *tracecontext.Context // nil for most calls

	Repetition Repetition
	// RequestID is the device's name for the call. With Payload and Trace, it identifies a repeated message.
	RequestID string
	// MaxResultBytes is the largest result that the transport can carry, or 0 if it has no limit.
	MaxResultBytes int

	// Respond sends the result to the device. It must not block, and is called at most once, on any goroutine.
	Respond func(Result)
	// OnDeviceDeleted, if set, is called instead of Respond when the device is deleted during the call.
	OnDeviceDeleted func()
}

// Repetition is what a transport knows about whether it has delivered a Call's message before.
type Repetition int

// The values of Repetition.
const (
	NeverRepeated  Repetition = iota // HTTP, or MQTT at QoS 0
	FirstDelivery                    // a retransmission may follow
	Retransmission                   // the message has MQTT's DUP flag
	// MaybeRepeated is a message from an external broker, which clears the DUP flag. A retransmission then equals the
	// call of a device that has rebooted and reuses its request id.
	MaybeRepeated
)

// mayFollowOriginal reports whether the message may have been delivered before.
func (r Repetition) mayFollowOriginal() bool { return r == Retransmission || r == MaybeRepeated }

// Result is the response to a Call.
type Result struct {
	Body []byte        // the handler's response body, or an error object
	Code apierror.Code // empty on success
}

// NewErrorResult returns the Result that reports code to a device.
func NewErrorResult(code apierror.Code) Result {
	return Result{Body: []byte(`{"error":{"code":"` + code + `"}}`), Code: code}
}
