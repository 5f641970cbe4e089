// Package calls is the only entry point for submitting, reading, cancelling and watching calls.
// Defaults, validation, authorization, redaction, metrics and audit happen here, so a route only decodes and encodes.
package calls

import (
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/tracing"
	"github.com/twoway/twoway/rpc"
)

// Timeouts are the default and the maximum timeout of a kind of call.
type Timeouts struct {
	Timeout    time.Duration `json:"timeout"`
	MaxTimeout time.Duration `json:"maxTimeout"`
}

// DefaultTimeouts returns the timeouts of an ordinary call.
func DefaultTimeouts() Timeouts {
	return Timeouts{Timeout: 10 * time.Second, MaxTimeout: 10 * time.Minute}
}

// Directory resolves the devices that calls name.
type Directory interface {
	rpc.Directory
	// ResolveDevice may read the database. It caches the device for LookupDevice.
	ResolveDevice(id string) (*registry.Device, error)
	// IsCached reports whether the device exists, and LookupDevice has it.
	IsCached(id string) bool
	// VerifyDevice returns the error of ResolveDevice, and waits for the database for at most timeout.
	VerifyDevice(id string, timeout time.Duration) error
	// Check returns the error that prevents request from ever being sent, or nil.
	Check(request *rpc.Request) error
}

// Service runs calls for principals. All fields are required, and none changes once it is in use.
type Service struct {
	Ordinary, Persistent Timeouts
	MaxDelay             time.Duration // of notBefore
	MaxRetries           int

	Submitter record.Submitter
	Tracker   *record.Tracker
	Outbox    *outbox.Outbox
	RPC       *rpc.Service
	Directory Directory
	Events    *events.Broadcaster
	Metrics   *metrics.Metrics
	Audit     *audit.Log
	Tracer    *tracing.Tracer // nil unless spans are exported
	History   *history.Log    // may be nil
}
