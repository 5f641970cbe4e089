// Package inbound serves calls from devices: it posts each to the handler of its method, at most once, and returns the
// response to the device. It depends on no transport.
package inbound

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/tracing"
	"github.com/twoway/twoway/rpc"
)

// Options are the dependencies of a Service.
type Options struct {
	Settings
	MaxNesting int // levels of JSON in params
	// FindHandler returns the handler of method, or nil. It does no I/O.
	FindHandler func(method string) *endpoint.Endpoint
	Sender      Sender
	Records     Records
	Log         *slog.Logger
	Tracer      *tracing.Tracer // may be nil
	// CountCall receives the outcome of every call, and LogCall each call that has a record. Neither may block.
	CountCall func(r *record.Record)
	LogCall   func(r *record.Record, handlerName string)
}

// Sender is the part of endpoint.Sender that posts a request, once.
type Sender interface {
	Post(ctx context.Context, handler *endpoint.Endpoint, request endpoint.Request) (endpoint.Response, error)
}

// Records is the part of record.Tracker that keeps the records of inbound calls.
type Records interface {
	BeginInbound(r *record.Record)
	EndInbound(r *record.Record)
}

// Service serves the calls from the devices that reach one node.
type Service struct {
	options     Options
	workers     *workerpool.Pool
	logLimiter  rate.Sometimes
	notifyPeers func(device string, sum Fingerprint) // nil on a single node

	mu            sync.Mutex
	inFlight      map[string][]*invocation // by device id
	inFlightCount int
	histories     historyCache
	isDraining    bool
}

// An invocation is a call that holds its device's and the global permit.
type invocation struct {
	device          string
	fingerprint     Fingerprint
	repetition      Repetition
	cancel          context.CancelCauseFunc
	onDeviceDeleted func()       // may be nil
	respond         func(Result) // of the latest message; nil once the device is deleted; guarded by Service.mu
}

// New returns a Service without calls.
func New(options Options) *Service {
	return &Service{
		options: options, workers: workerpool.NewResident(), logLimiter: rate.Sometimes{First: 20, Interval: time.Second},
		inFlight: map[string][]*invocation{}, histories: newHistoryCache(),
	}
}

var (
	errNoHandler     = apierror.Errorf(apierror.NoHandler, "no handler has this method; add one with POST /handlers")
	errDraining      = apierror.Errorf(apierror.RateLimited, "the gateway is shutting down")
	errResultUnknown = apierror.Errorf(apierror.Timeout,
		"the message is a retransmission, and the result of its first delivery is not known to this node")
	errAmbiguousRepeat = apierror.Errorf(apierror.Timeout,
		"the message equals a completed call within inbound.repeatWindow, so it may be a retransmission and is not "+
			"posted; use a new request id for each call, also after a reboot")
)

// Start begins call, and never blocks.
func (s *Service) Start(call *Call) {
	r := record.NewInbound(rpc.NewID(), strings.Clone(call.Device), time.Now())
	r.SetTrace(call.Trace)
	parsed, err := s.parseCall(call)
	if err != nil {
		// The record omits the detail of err, which may quote the payload.
		summary := apierror.Errorf(err.Code, `the payload is not {"method":…,"params":…} within the limits; `+
			"the device's result names the cause")
		s.reject(call, r, summary, newInvalidRequestResult(err))
		return
	}
	r.Method = parsed.method
	handler := s.options.FindHandler(parsed.method)
	sum := computeFingerprint(call)
	body := parsed.encodeBody(r.Device, r.ID)

	s.mu.Lock()
	isJoined := s.tryJoinInFlightLocked(call, sum)
	var earlierResult *Result
	if !isJoined {
		earlierResult = s.findEarlierResultLocked(call, sum)
		err = s.checkAdmissionLocked(call, handler)
	}
	if !isJoined && earlierResult == nil && err == nil {
		ctx, admitted := s.admitLocked(call, r.Device, sum)
		post := &postRequest{handler: handler, record: r, body: body, maxResultBytes: s.getMaxResultBytes(call)}
		s.workers.Add(func() { s.runInvocation(ctx, admitted, post) }) // under s.mu, so that Drain waits for it
	}
	s.mu.Unlock()

	switch {
	case earlierResult != nil && call.Repetition == Retransmission:
		call.Respond(*earlierResult)
	case earlierResult != nil: // posting could run the call twice, and earlierResult could be outdated
		s.reject(call, r, errAmbiguousRepeat, NewErrorResult(errAmbiguousRepeat.Code))
	case err != nil:
		s.reject(call, r, err, NewErrorResult(err.Code))
	}
}

func (s *Service) parseCall(call *Call) (request, *apierror.Error) {
	if call.Size > s.options.MaxRequest || call.Size > len(call.Payload) {
		return request{}, apierror.Errorf(apierror.TooLarge,
			"the payload of %d bytes is over the limit (inbound.maxRequest, mqtt.maxMessage)", call.Size)
	}
	parsed, err := parseRequest(call.Payload, s.options.MaxNesting)
	if err != nil {
		return request{}, apierror.AsError(err)
	}
	return parsed, nil
}

func (s *Service) getMaxResultBytes(call *Call) int {
	if call.MaxResultBytes > 0 {
		return min(call.MaxResultBytes, s.options.MaxResult)
	}
	return s.options.MaxResult
}

// tryJoinInFlightLocked reports whether call repeats the message of a call in flight. It then replaces that one as the
// receiver of the result, because the device may have reconnected.
func (s *Service) tryJoinInFlightLocked(call *Call, sum Fingerprint) bool {
	if !call.Repetition.mayFollowOriginal() {
		return false
	}
	for _, original := range slices.Backward(s.inFlight[call.Device]) {
		if original.fingerprint == sum && original.respond != nil {
			original.respond = call.Respond
			return true
		}
	}
	return false
}

// findEarlierResultLocked returns the result of the completed call whose message call may repeat, or nil.
func (s *Service) findEarlierResultLocked(call *Call, sum Fingerprint) *Result {
	if !call.Repetition.mayFollowOriginal() {
		return nil
	}
	return s.histories.findResult(call.Device, sum)
}

// checkAdmissionLocked reserves the last quarter of Settings.Global for devices that have no call in flight.
func (s *Service) checkAdmissionLocked(call *Call, handler *endpoint.Endpoint) *apierror.Error {
	deviceCount := len(s.inFlight[call.Device])
	global := s.options.Global
	switch {
	case handler == nil:
		return errNoHandler
	case call.Repetition == Retransmission:
		return errResultUnknown
	case s.isDraining:
		return errDraining
	case deviceCount >= s.options.Device:
		return apierror.Errorf(apierror.RateLimited, "the device has %d calls in flight (inbound.device)", deviceCount)
	case s.inFlightCount >= global || (deviceCount > 0 && s.inFlightCount >= global-global/4):
		return apierror.Errorf(apierror.RateLimited, "%d calls from devices are in flight (inbound.global)", s.inFlightCount)
	}
	return nil
}

func (s *Service) admitLocked(call *Call, device string, sum Fingerprint) (context.Context, *invocation) {
	ctx, cancel := context.WithCancelCause(context.Background())
	admitted := &invocation{
		device: device, fingerprint: sum, repetition: call.Repetition,
		cancel: cancel, respond: call.Respond, onDeviceDeleted: call.OnDeviceDeleted,
	}
	s.inFlight[device] = append(s.inFlight[device], admitted)
	s.inFlightCount++
	return ctx, admitted
}

// runInvocation completes the record and frees the permits first, so that a device that has its result can call again.
func (s *Service) runInvocation(ctx context.Context, admitted *invocation, post *postRequest) {
	defer admitted.cancel(nil)
	if admitted.repetition == MaybeRepeated && s.notifyPeers != nil {
		s.notifyPeers(admitted.device, admitted.fingerprint)
	}
	r := post.record
	r.SentAt = time.Now()
	endSpan := s.options.Tracer.StartInbound(r)
	s.options.Records.BeginInbound(r)
	result := s.postToHandler(ctx, post)
	endSpan()
	s.options.CountCall(r)
	s.options.Records.EndInbound(r)
	s.options.LogCall(r, post.handler.Name)
	respond := s.releaseInvocation(admitted, result)
	if respond != nil {
		respond(result)
	} else if admitted.onDeviceDeleted != nil {
		admitted.onDeviceDeleted()
	}
}

func (s *Service) releaseInvocation(admitted *invocation, result Result) (respond func(Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	device := admitted.device
	s.inFlight[device] = slices.DeleteFunc(s.inFlight[device], func(other *invocation) bool { return other == admitted })
	if len(s.inFlight[device]) == 0 {
		delete(s.inFlight, device)
	}
	s.inFlightCount--
	if admitted.repetition != NeverRepeated && admitted.respond != nil {
		s.histories.addResult(device, admitted.fingerprint, result, s.options.RepeatWindow)
	}
	return admitted.respond
}

// reject ends a call that is not posted.
func (s *Service) reject(call *Call, r *record.Record, err *apierror.Error, result Result) {
	if err == errResultUnknown || err == errAmbiguousRepeat {
		r.Delivery = rpc.Sent
	}
	r.End(rpc.Reply{Err: err}, r.CreatedAt)
	s.options.CountCall(r)
	s.mu.Lock()
	isRecorded := s.histories.tryCountRejection(r.Device)
	s.mu.Unlock()
	if isRecorded {
		s.options.Records.EndInbound(r)
		s.options.LogCall(r, "")
	}
	call.Respond(result)
}

// InFlightCount returns the number of calls that await their handler.
func (s *Service) InFlightCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inFlightCount
}

// CancelDeviceCalls ends the calls of a deleted device without a response, so that a new device with its id receives
// none of their results.
func (s *Service) CancelDeviceCalls(device string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.histories.deleteHistory(device)
	for _, admitted := range s.inFlight[device] {
		admitted.respond = nil
		admitted.cancel(record.ErrDeviceDeleted)
	}
}

var errGraceExpired = apierror.Errorf(apierror.Timeout,
	"the gateway shut down before the handler responded (shutdownGrace)")

// Drain rejects new calls, and returns once the others have responded. When ctx ends, they fail with a timeout.
func (s *Service) Drain(ctx context.Context) (hadCalls bool) {
	s.mu.Lock()
	s.isDraining = true
	hadCalls = s.inFlightCount > 0
	s.mu.Unlock()
	stop := context.AfterFunc(ctx, s.cancelAllCalls)
	defer stop()
	s.workers.Wait()
	return hadCalls
}

func (s *Service) cancelAllCalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, invocations := range s.inFlight {
		for _, admitted := range invocations {
			admitted.cancel(errGraceExpired)
		}
	}
}
