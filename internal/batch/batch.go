// Package batch validates many calls together, and runs them through the calls service. Jobs use the same Scheduler.
package batch

import (
	"cmp"
	"context"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

const (
	// DefaultConcurrency applies to a batch or a job without a failure budget.
	DefaultConcurrency = 256
	// bytesPerCall counts against limits.bytes, because a selector can expand a small body into many calls.
	bytesPerCall  = 128
	bytesPerInput = 512
	// maxRecheckedBytes is the size up to which a call is validated for each of its targets.
	maxRecheckedBytes = 4 << 10
)

// Service creates batches. All exported fields are required, and none changes once it is in use.
type Service struct {
	Calls         *calls.Service
	Devices       *devices.Service
	RPC           *rpc.Service
	Store         Store
	MaxCallBytes  int // sizes.body
	MaxReplyBytes int // sizes.reply
	MaxCallCount  int // sizes.batchCalls

	expected expectedUsage
}

// Options apply to a whole batch. Zero values are defaults.
type Options struct {
	Concurrency    int
	MaxFailures    int // of calls that were sent; zero is no limit
	IdempotencyKey string
	Trace          *tracecontext.Context
}

// Call is one of the calls of a batch or a job.
type Call struct {
	Index   int                 // of the input that it comes from
	Request *record.CallRequest // shared by the calls of one input, so its Device and ID do not apply
	Device  string
	ID      string // the transaction id, if the source has chosen it in advance

	ownsRequest      bool // Request is for Device alone, so the scheduler need not copy it
	mayReplayFailure bool // see prioritizeFailedCalls
}

// Batch collects calls, and then runs them once.
type Batch struct {
	Calls []Call

	service       *Service
	principal     auth.Principal
	options       Options
	inputCount    int
	idsBySelector map[string][]string // so that a repeated selector is looked up once
}

// New returns an empty batch.
func (s *Service) New(principal auth.Principal, options Options) *Batch {
	options.Concurrency = cmp.Or(options.Concurrency, options.MaxFailures, DefaultConcurrency)
	if principal.MaxInFlight > 0 {
		options.Concurrency = min(options.Concurrency, principal.MaxInFlight)
	}
	return &Batch{service: s, principal: principal, options: options, idsBySelector: map[string][]string{}}
}

// InputCount is the number of inputs that Add has accepted, and so the index of the next.
func (b *Batch) InputCount() int { return b.inputCount }

// Add validates an input, and adds a call for input.Device or for each device that has labels.
func (b *Batch) Add(ctx context.Context, input *calls.Input, labels map[string]string) error {
	s := b.service
	if len(input.Method)+len(input.Params)+len(input.AdditionalInfo) > s.MaxCallBytes {
		return apierror.Errorf(apierror.TooLarge,
			"the call is over the limit of %d bytes for one call (sizes.body)", s.MaxCallBytes)
	}
	if err := s.Calls.Prepare(b.principal, input); err != nil {
		return err
	}
	if input.Persistent && b.options.MaxFailures > 0 {
		return apierror.Invalidf(
			"maxFailures cannot be combined with persistent, because a batch ends when its commands are stored, " +
				"before any can fail; omit one of the two, or use POST /jobs, whose failure budget covers offline devices")
	}
	ids, err := b.resolveTargets(ctx, input.Device, labels)
	if err != nil {
		return err
	}
	if len(b.Calls)+len(ids) > s.MaxCallCount {
		return apierror.Errorf(apierror.TooLarge,
			"the batch is over the limit of %d calls (sizes.batchCalls)", s.MaxCallCount)
	}
	input.Trace = b.options.Trace
	checkedProfiles := map[string]bool{}
	for _, id := range ids {
		input.Device = id
		if err := b.checkTarget(ctx, &input.CallRequest, checkedProfiles); err != nil {
			return err
		}
		call := Call{Index: b.inputCount, Request: &input.CallRequest, Device: id, ownsRequest: len(ids) == 1}
		b.Calls = append(b.Calls, call)
	}
	b.inputCount++
	return nil
}

// checkTarget validates request for its device. That encodes the command, so a large one is validated only for the
// first target of each profile. An error that depends on another target's id then fails that call alone.
func (b *Batch) checkTarget(ctx context.Context, request *record.CallRequest, checkedProfiles map[string]bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	callService := b.service.Calls
	if request.Size() > maxRecheckedBytes {
		device, err := callService.Directory.ResolveDevice(request.Device)
		if err != nil || checkedProfiles[device.Profile] {
			return err
		}
		checkedProfiles[device.Profile] = true
	}
	return callService.CheckTarget(b.principal, request)
}

// resolveTargets omits devices outside the principal's scope from a selector, as if they did not exist.
func (b *Batch) resolveTargets(ctx context.Context, device string, labels map[string]string) ([]string, error) {
	switch {
	case (device != "") == (labels != nil):
		return nil, apierror.Invalidf(`give either "device":"lamp-1" or "labels":{"site":"berlin"}`)
	case device != "":
		return []string{device}, b.principal.CheckDevice(device)
	case len(labels) == 0:
		return nil, apierror.Invalidf(
			"labels is empty, and a batch never goes to all devices by default; name at least one label")
	}
	selector := devices.FormatSelector(labels)
	if ids := b.idsBySelector[selector]; ids != nil {
		return ids, nil
	}
	query := registry.DeviceQuery{Labels: labels}
	ids, err := b.service.Devices.SelectIDs(ctx, b.principal, query, b.service.MaxCallCount+1)
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return nil, devices.NewNoMatchError(labels)
	}
	b.idsBySelector[selector] = ids
	return ids, nil
}

// ReserveMemory counts the calls against limits.bytes until release is called.
func (b *Batch) ReserveMemory() (release func(), err error) {
	memory := b.service.RPC.Memory()
	size := bytesPerCall*len(b.Calls) + bytesPerInput*b.inputCount
	if err := memory.Reserve(b.principal.Name, size); err != nil {
		return nil, err
	}
	return func() { memory.Release(b.principal.Name, size) }, nil
}

// GetProblems returns, for each call, the reason that its device is offline, or NoProblem.
func (b *Batch) GetProblems() ([]transport.Problem, error) {
	ids := make([]string, len(b.Calls))
	for i := range b.Calls {
		ids[i] = b.Calls[i].Device
	}
	return b.service.Devices.GetProblems(b.principal, ids)
}
