// Package checker compares callers' responses with devices' received commands, and reports each violated guarantee.
//
// A rule reports only what the recorded intervals prove, so a slow machine can hide a violation but not cause one.
// The exceptions are maxTransitTime and the guarantees that are themselves durations.
package checker

import (
	"math"
	"time"
)

// Time is an offset from the start of a run, on the test process's monotonic clock.
type Time = time.Duration

const never Time = math.MaxInt64

// History is the configuration and the events of one run.
type History struct {
	Clustered      bool
	ExternalBroker bool
	GlobalLimit    int            // limits.global
	DeviceLimits   map[string]int // maxInFlight by device id
	AttemptTimeout time.Duration  // persistent.attempt
	Keys           map[string]Key // by name

	GlobalLimitRaisedAt Time // if not 0, GlobalLimit applies only before this time
	BytesLimitMiB       int  // limits.bytes during the floods

	Commands []Command
	Requests []Request
	Receipts []Receipt // for each device, in the order of arrival
	Messages []Message
	Changes  []Change
	Faults   []Fault

	Events      []Event // for each sink, in the order of arrival
	Invocations []Invocation

	Jobs        []Job
	JobStops    []JobStop
	JobReceipts []JobReceipt

	Enrollments []Enrollment

	Delays      []Delay
	MemoryPeaks []MemoryPeak
}

// Key is an API key's definition, as POST /keys takes it. A nil scope allows everything.
type Key struct {
	Name    string   `json:"name"`
	Role    string   `json:"role"`
	Devices []string `json:"devices,omitzero"`
	Methods []string `json:"methods,omitzero"`
	// Labels selects at most the one device whose id is the value of "id".
	Labels map[string]string `json:"labels,omitzero"`
}

// Command is one action that a caller intends. All requests with the same Idempotency-Key share one Command.
type Command struct {
	Name    string // unique; the device reads it from the payload
	Device  string
	Method  string
	Key     string // the API key's name
	Timeout time.Duration
	Retries int

	ReplyTimeout time.Duration // unless it is 0, the part of Timeout for the reply, which no wait for the device uses

	NotBefore  Time // 0 unless the command is deferred
	ReplaceKey string

	OneWay        bool
	Persistent    bool
	Keyed         bool // has an Idempotency-Key
	WaitForDevice bool
	Binary        bool // its params and its reply are not JSON
	Streamed      bool // has Accept: text/event-stream
	BestEffort    bool // the device's replies have no correlation id
	Published     bool // an MQTT application published it, bypassing the HTTP API
	Control       bool // its device is always connected, replies at once, and gets no other traffic

	Batch       string // the batch's name, if the command is part of one
	BatchIndex  int
	MaxFailures int
}

// RequestKind says what a Request does with its command.
type RequestKind string

// The kinds of request.
const (
	Call      RequestKind = "call" // also one line of a batch
	Cancel    RequestKind = "cancel"
	Read      RequestKind = "read"       // also one entry of a list
	FinalRead RequestKind = "final read" // after the traffic has stopped and the queues have drained
)

// Request is an HTTP request about one command, with its response.
type Request struct {
	Kind    RequestKind
	Command string
	Key     string
	Node    string // the URL of the node that got the request
	Start   Time   // before the request was written
	End     Time   // after the response was read, or the client disconnected

	Status        int // 0 without a response, and for a skipped line of a batch
	Skipped       bool
	Replayed      bool
	TransactionID string
	State         string // set only if the response is a record
	Code          string
	Delivery      string
	Detail        string
	Reply         string
	Progress      string // contains the name of the command that the device reported it for
	ReplacedBy    string
	Attempts      int
}

// Sink is a consumer of the event log.
type Sink string

// The sinks. Each exists from before the first command until after the last final read.
const (
	Webhook Sink = "webhook"
	Stream  Sink = "stream" // resumed with Last-Event-ID, on any node
)

// Event is the end of a stored call, as a sink has accepted it.
type Event struct {
	Sink          Sink
	ID            string // webhook-id, or the id of the stream's event
	TransactionID string
	State         string
	Late          bool
}

// Invocation is one step of a device's call to a handler.
type Invocation struct {
	Name     string // unique; the device sends it in the params, and the handler returns it
	Device   string // that made the call
	IsResult bool   // a device has received the result; otherwise the handler has received the request
	Observed string // the device id in the handler's request, or the name in the result
}

// Receipt is the arrival of a command at a device.
type Receipt struct {
	Command       string
	Device        string
	CorrelationID string
	WrittenAfter  Time // the broker wrote the command to the device's connection between WrittenAfter and At
	At            Time
	SubscribedAt  Time // before the connection's SUBSCRIBE was written
}

// Message is a device's publication on a reply topic.
type Message struct {
	Command string // empty for a report at boot
	Device  string
	Method  string // the method whose reply has the same topic and member names
	Reply   string // unique; what a caller gets if the message completes its call
	At      Time   // before the message was written
}

// ChangeKind says what a Change does with its target.
type ChangeKind string

// The kinds of change.
const (
	DeleteDevice  ChangeKind = "delete device"
	CancelDevice  ChangeKind = "cancel by device"
	DisableDevice ChangeKind = "disable device"
	RevokeKey     ChangeKind = "revoke key"
	RotateKey     ChangeKind = "rotate key"
	Relabel       ChangeKind = "relabel" // the only device of the key Target leaves its scope
)

// Change is an administrative change that took effect between Start and End.
type Change struct {
	Kind   ChangeKind
	Target string
	Start  Time
	End    Time

	RevertedAt Time // only for DisableDevice: the device was enabled again no earlier
}

// Fault is an injected fault.
type Fault struct {
	Name          string
	Start         Time
	End           Time
	UnavailableAt Time // the start of the last probe that got 503 before service resumed
	PausesProcess bool // data in transit may be delayed until End
	ResetsPermits bool // the gateway may release the permits of commands in flight
	IsFlood       bool // one key or device overloads the gateway, and no process fails
}

// Delay is a slow GET /healthz. That route uses no lock or storage, so the node was paused or had no CPU time.
type Delay struct {
	Node  string
	Start Time
	End   Time
}

// MemoryPeak is the highest RSS that was sampled on one node during one flood.
type MemoryPeak struct {
	Flood   string
	Node    string
	IdleMiB int // before the first flood
	PeakMiB int
}

func (r Request) hasResponse() bool { return r.Status != 0 || r.Skipped }

func (r Request) isSuccess() bool { return r.Status/100 == 2 }

func (r Request) hasFinalState() bool {
	return r.State == "succeeded" || r.State == "failed" || r.State == "cancelled"
}

// reportsNotSent is true only for a final not_sent: a queued record has that delivery too.
func (r Request) reportsNotSent() bool {
	if r.Delivery != "not_sent" {
		return false
	}
	return r.hasFinalState() || (r.Kind == Call && !r.isSuccess())
}

func (f Fault) overlaps(start, end Time) bool { return f.Start <= end && start <= f.End }
