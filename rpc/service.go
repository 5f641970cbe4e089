package rpc

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/pending"
)

// Options are the dependencies of a Service. All but SendLog, PhaseExporter and HasSeveralKeys are required.
type Options struct {
	Directory      Directory
	Links          LinkResolver
	TwoWay, OneWay Pool
	Limits         Limits
	SendLog        SendLog
	PhaseExporter  PhaseExporter
	// HasSeveralKeys reports whether more than one API key exists. Only then must a key leave a part of each shared
	// limit to the others. It is called under locks.
	HasSeveralKeys func() bool
}

// Service runs the calls of one node. It is a Caller and a TransportHandler.
type Service struct {
	directory      Directory
	links          LinkResolver
	twoWay, oneWay Pool
	sendLog        SendLog
	phaseExporter  PhaseExporter
	hasSeveralKeys func() bool
	pending        *pending.Map[*call]

	progressListener func(*Request, *Progress)

	limits                atomic.Pointer[Limits]
	waiting               *limit.SharedBudget
	memory                *Memory
	keyRates, deviceRates limit.KeyedRateLimiter
	isDraining            atomic.Bool // set under mu
	openCalls             sync.WaitGroup

	mu         sync.Mutex
	queues     map[string]*deviceQueue // only devices that have calls
	usageByKey map[string]*keyUsage    // only keys that have calls
	callCount  uint64
}

// New returns a Service that is ready for calls.
func New(options Options) *Service {
	s := &Service{
		directory:      options.Directory,
		links:          options.Links,
		twoWay:         options.TwoWay,
		oneWay:         options.OneWay,
		sendLog:        options.SendLog,
		phaseExporter:  options.PhaseExporter,
		pending:        pending.New((*call).handleTimeout),
		queues:         map[string]*deviceQueue{},
		usageByKey:     map[string]*keyUsage{},
		hasSeveralKeys: options.HasSeveralKeys,
	}
	if s.hasSeveralKeys == nil {
		s.hasSeveralKeys = func() bool { return false }
	}
	s.progressListener = func(*Request, *Progress) {}
	s.waiting = limit.NewSharedBudget(CountReserveDivisor, s.hasSeveralKeys)
	s.memory = &Memory{budget: limit.NewSharedBudget(bytesReserveDivisor, s.hasSeveralKeys), waiting: s.waiting}
	s.SetLimits(options.Limits)
	return s
}

// Start implements Caller.
func (s *Service) Start(request *Request, done func(*Result)) Handle {
	c := &call{
		device: request.Device, method: request.Method,
		done: done, isOneWay: request.OneWay, journal: request.Journal, authorization: request.Authorization,
		user: request.User, result: &Result{Request: request, StartedAt: time.Now()},
		isTraced: request.Trace != nil && s.phaseExporter != nil,
	}
	c.firstDispatch.call = c
	c.dispatch.Store(&c.firstDispatch)
	if err := s.admitCall(c); err != nil {
		c.setResult(Reply{Err: err})
		s.invokeCallback(c)
		return c
	}
	c.queue.submitCall(c)
	return c
}

// HandleReply implements TransportHandler.
func (s *Service) HandleReply(device, correlationID string, reply Reply) bool {
	key := pending.Key{Device: device, ID: correlationID}
	if reply.IsProgress {
		return s.handleProgress(key, reply)
	}
	c, ok := s.pending.Get(key)
	// A command that has not been written cannot have a reply, so acknowledge fails for it.
	if ok && c.acceptsReply(reply) {
		isCompleted := c.dispatch.Load().acknowledge() && c.tryCompleteWithReply(reply)
		if isCompleted {
			return true
		}
	}
	if q := s.findQueue(device); q != nil {
		q.receiveUnmatched(reply)
	}
	return false
}

// NotifyDeviceChanged implements TransportHandler.
func (s *Service) NotifyDeviceChanged(device string) {
	if q := s.findQueue(device); q != nil {
		q.reevaluateQueue()
	}
}

// IsPending reports whether a call to device is waiting for a reply with correlationID.
func (s *Service) IsPending(device, correlationID string) bool {
	_, isPending := s.pending.Get(pending.Key{Device: device, ID: correlationID})
	return isPending
}

// FailDeviceCalls completes every open call to device with err, whether or not its command has been sent.
func (s *Service) FailDeviceCalls(device string, err *apierror.Error) {
	if q := s.findQueue(device); q != nil {
		q.failAll(err)
	}
}

// NotifyAllDevicesChanged implements TransportHandler.
func (s *Service) NotifyAllDevicesChanged() {
	for _, q := range s.listQueues() {
		q.reevaluateQueue()
	}
}

// Ready returns nil while calls are admitted.
func (s *Service) Ready() error {
	if s.isDraining.Load() {
		return ErrShuttingDown
	}
	return nil
}

// Drain rejects new and queued calls, waits for those in flight until ctx ends, and then fails the rest. It returns
// when every call has completed.
func (s *Service) Drain(ctx context.Context) {
	s.mu.Lock()
	s.isDraining.Store(true)
	s.mu.Unlock()
	s.NotifyAllDevicesChanged()
	stop := context.AfterFunc(ctx, func() {
		for _, c := range s.pending.RemoveAll() {
			c.complete(Reply{Err: ErrShuttingDown})
		}
	})
	defer stop()
	s.openCalls.Wait()
}

// admitCall counts c against the limits of this node and assigns its device queue. releaseCall undoes it.
func (s *Service) admitCall(c *call) *apierror.Error {
	request := c.result.Request
	if err := c.checkAuthorization(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isDraining.Load() {
		return ErrShuttingDown
	}
	c.keyUsage = s.retainKeyLocked(request.Key.Name)
	if !request.WaitForLimits {
		if err := s.reserveForKey(c); err != nil {
			s.releaseKeyLocked(request.Key.Name, c.keyUsage)
			return err
		}
	}
	c.queue = s.queues[request.Device]
	if c.queue == nil {
		c.queue = &deviceQueue{service: s, deviceID: request.Device}
		s.queues[request.Device] = c.queue
	}
	s.addRefLocked(c.queue, +1)
	s.openCalls.Add(1)
	s.callCount++
	return nil
}

func (s *Service) releaseCall(c *call) {
	request := c.result.Request
	if c.isReserved {
		s.memory.Release(request.Key.Name, request.Size())
	}
	releasePermit(&c.keySlot)
	s.mu.Lock()
	s.addRefLocked(c.queue, -1)
	s.releaseKeyLocked(request.Key.Name, c.keyUsage)
	s.mu.Unlock()
	s.invokeCallback(c)
	s.openCalls.Done()
}

// addRefLocked adds change to the queue's reference count, and deletes the queue at zero. It requires s.mu.
func (s *Service) addRefLocked(q *deviceQueue, change int32) {
	q.refCount += change
	if q.refCount == 0 {
		delete(s.queues, q.deviceID)
	}
}

func (s *Service) invokeCallback(c *call) {
	result := c.result
	done := c.done
	if c.progress != nil {
		result.Progress = c.progress.close()
	}
	if c.isTraced {
		s.exportPhases(c)
	}
	// A transport may reference c until its PUBACK, which must not keep the bodies in memory.
	c.result = nil
	c.done = nil
	done(result)
}

func (s *Service) selectPool(c *call) (pool Pool, limitName string) {
	if c.isOneWay {
		return s.oneWay, "oneway"
	}
	return s.twoWay, "global"
}

func (s *Service) findQueue(device string) *deviceQueue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[device]
}

func (s *Service) listQueues() []*deviceQueue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.queues))
}

// Size is what the request counts against Limits.Bytes.
func (r *Request) Size() int { return len(r.Method) + len(r.Params) }
