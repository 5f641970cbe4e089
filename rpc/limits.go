package rpc

import (
	"cmp"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

// Limits bound the work in flight. The config and PATCH /limits use these names.
type Limits struct {
	Device      int     `json:"device" min:"1"`
	DeviceQueue int     `json:"deviceQueue"`
	Global      int     `json:"global" min:"1"`
	OneWay      int     `json:"oneway" min:"1"`
	GlobalQueue int     `json:"globalQueue"`
	Bytes       int     `json:"bytes" min:"4096" unit:"bytes"`
	DeviceRate  float64 `json:"deviceRate"`
}

// DefaultLimits returns the limits that apply unless the config sets others.
func DefaultLimits() Limits {
	return Limits{Device: 4, DeviceQueue: 64, Global: 10_000, OneWay: 10_000, GlobalQueue: 50_000, Bytes: 256 << 20}
}

// SetLimits takes effect immediately, also for queued calls. Lowering a limit cancels no call.
func (s *Service) SetLimits(limits Limits) {
	s.limits.Store(&limits)
	s.twoWay.Resize(limits.Global)
	s.oneWay.Resize(limits.OneWay)
	s.waiting.Resize(limits.GlobalQueue)
	s.memory.budget.Resize(limits.Bytes)
	s.NotifyAllDevicesChanged()
}

// Limits returns the limits in force.
func (s *Service) Limits() Limits { return *s.limits.Load() }

// Permits returns the size of a device's semaphore under these limits.
func (l *Limits) Permits(device Device) int {
	if device.Pause > 0 {
		return 1
	}
	return cmp.Or(device.MaxInFlight, l.Device)
}

// Status is a snapshot of the work on this node.
type Status struct {
	InFlight int `json:"inFlight"` // commands that hold permits
	Waiting  int `json:"waiting"`  // calls in a device's queue
	Pending  int `json:"pending"`  // entries in the pending map
	Bytes    int `json:"bytes"`    // bodies held
}

// Status reports the work on this node.
func (s *Service) Status() Status {
	return Status{
		InFlight: s.twoWay.Usage().InFlight + s.oneWay.Usage().InFlight,
		Waiting:  s.waiting.Used(),
		Pending:  s.pending.Len(),
		Bytes:    s.memory.budget.Used(),
	}
}

// CountCalls returns how many calls have been admitted, and how many are queued or await a reply.
func (s *Service) CountCalls() (totalCount uint64, openCount int) {
	openCount = s.waiting.Used() + s.pending.Len()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.callCount, openCount
}

// DeviceUsage reports the permits in use and the calls waiting for one device.
func (s *Service) DeviceUsage(device string) limit.Usage {
	q := s.findQueue(device)
	if q == nil {
		return limit.Usage{}
	}
	q.mu.Lock()
	defer q.unlockAndReport()
	return q.usage()
}

// IsBusy reports whether a device has calls, or a pause after one.
func (s *Service) IsBusy(device string) bool { return s.findQueue(device) != nil }

// Memory returns the accounts of Limits.Bytes.
func (s *Service) Memory() *Memory { return s.memory }

// HasSeveralKeys returns the result of Options.HasSeveralKeys.
func (s *Service) HasSeveralKeys() bool { return s.hasSeveralKeys() }

// TakeKeyRate counts a call against key.Rate, or returns an error. Start does this for its own request.
func (s *Service) TakeKeyRate(key Quota, now time.Time) *apierror.Error {
	delay, ok := s.keyRates.TryAcquire(key.Name, key.Rate, now)
	if !ok {
		return key.NewRateError(delay)
	}
	return nil
}

func (s *Service) takeRateTokens(request *Request, now time.Time) *apierror.Error {
	if err := s.TakeKeyRate(request.Key, now); err != nil {
		return err
	}
	perSecond := s.limits.Load().DeviceRate
	delay, ok := s.deviceRates.TryAcquire(request.Device, perSecond, now)
	if !ok {
		return apierror.Errorf(apierror.RateLimited,
			"the rate limit of %g commands per second for each device is exceeded (limits.deviceRate); retry later", perSecond).
			WithRetryAfter(delay)
	}
	return nil
}
