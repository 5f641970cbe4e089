package rpc

import (
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

// If there are several API keys, each leaves one part in this many of a shared limit to the others.
const (
	// CountReserveDivisor applies to Limits.Global, Limits.OneWay and Limits.GlobalQueue.
	CountReserveDivisor = 10
	bytesReserveDivisor = 4
)

// admissionPollInterval is how often a call with Request.WaitForLimits tries again to be admitted.
const admissionPollInterval = 10 * time.Millisecond

// keyUsage is what one API key holds on this node.
type keyUsage struct {
	refCount       int             // its calls and key slots; guarded by Service.mu
	slots          limit.Semaphore // Quota.MaxInFlight
	twoWay, oneWay limit.Semaphore // its shares of the pools
}

// retainKeyLocked returns the usage of the key with this name. It requires s.mu, and releaseKeyLocked undoes it.
func (s *Service) retainKeyLocked(name string) *keyUsage {
	usage := s.usageByKey[name]
	if usage == nil {
		usage = &keyUsage{}
		s.usageByKey[name] = usage
	}
	usage.refCount++
	return usage
}

func (s *Service) releaseKeyLocked(name string, usage *keyUsage) {
	usage.refCount--
	if usage.refCount == 0 {
		delete(s.usageByKey, name)
	}
}

// keySlot is the result of AcquireKeySlot.
type keySlot struct {
	limit.Permit
	releaseKey func()
}

func (k *keySlot) Release() {
	k.Permit.Release()
	k.releaseKey()
}

// AcquireKeySlot returns one of the key.MaxInFlight slots, which must be more than zero. If the slot is not held yet,
// onGranted runs on a new goroutine once it is, in FIFO order. The caller sets Request.HasKeySlot on one call at a
// time, and releases the slot when it no longer needs it.
func (s *Service) AcquireKeySlot(key Quota, onGranted func()) limit.Permit {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := s.retainKeyLocked(key.Name)
	usage.slots.Resize(key.MaxInFlight)
	releaseKey := sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.releaseKeyLocked(key.Name, usage)
	})
	return &keySlot{usage.slots.Acquire(1, onGranted), releaseKey}
}

// reserveForKey counts c against its key's maxInFlight and against Limits.Bytes, or against neither.
func (s *Service) reserveForKey(c *call) *apierror.Error {
	request := c.result.Request
	key := request.Key
	if key.MaxInFlight > 0 && !request.HasKeySlot {
		slots := &c.keyUsage.slots
		slots.Resize(key.MaxInFlight)
		var ok bool
		c.keySlot, ok = slots.TryAcquire(1)
		if !ok {
			return apierror.Errorf(apierror.RateLimited,
				"key %q has reached its maxInFlight of %d open calls; retry when one has completed",
				key.Name, key.MaxInFlight).WithUsage(slots.Usage())
		}
	}
	if err := s.memory.Reserve(key.Name, request.Size()); err != nil {
		releasePermit(&c.keySlot)
		return err
	}
	c.isReserved = true
	return nil
}

// tryReserveHead calls reserveForKey for a call with Request.WaitForLimits, and schedules a retry if that fails.
func (q *deviceQueue) tryReserveHead(c *call) bool {
	if c.isReserved {
		return true
	}
	c.reservationErr = q.service.reserveForKey(c)
	if c.reservationErr != nil && !q.isAdmissionPollScheduled {
		q.isAdmissionPollScheduled = true
		time.AfterFunc(admissionPollInterval, q.pollAdmission)
	}
	return c.reservationErr == nil
}

func (q *deviceQueue) pollAdmission() {
	q.mu.Lock()
	defer q.unlockAndReport()
	q.isAdmissionPollScheduled = false
	q.advanceLocked()
}

// getPoolShare returns the semaphore of the part of c's pool that its key may hold.
func (s *Service) getPoolShare(c *call) *limit.Semaphore {
	limits := s.limits.Load()
	share := &c.keyUsage.twoWay
	poolSize := limits.Global
	if c.isOneWay {
		share = &c.keyUsage.oneWay
		poolSize = limits.OneWay
	}
	s.selectShares(c).ResizeShare(share, poolSize)
	return share
}

// ShareLimiter limits the part of a Pool that one key holds. A Pool implements it if other nodes use it too.
type ShareLimiter interface {
	// ResizeShare sets the size of a key's semaphore on this node.
	ResizeShare(share *limit.Semaphore, poolSize int)
	// AcquireShare returns a permit for one call of the key that has share.
	AcquireShare(share *limit.Semaphore, granted func()) limit.Permit
}

// localShares is the ShareLimiter of a Pool that only this node uses.
type localShares struct{}

func (localShares) ResizeShare(share *limit.Semaphore, poolSize int) {
	share.Resize(limit.ComputeShare(poolSize, CountReserveDivisor))
}

func (localShares) AcquireShare(share *limit.Semaphore, granted func()) limit.Permit {
	return share.Acquire(1, granted)
}

func (s *Service) selectShares(c *call) ShareLimiter {
	pool, _ := s.selectPool(c)
	if shares, ok := pool.(ShareLimiter); ok {
		return shares
	}
	return localShares{}
}

// tryAcquirePoolPermit acquires a permit of the key's share of the pool, and then one of the pool. If either is
// unavailable, c keeps its position in that queue.
func (q *deviceQueue) tryAcquirePoolPermit(c *call) bool {
	s := q.service
	if c.poolPermit != nil {
		return c.poolPermit.Held()
	}
	if s.hasSeveralKeys() {
		share := s.getPoolShare(c)
		if c.sharePermit == nil {
			c.sharePermit = s.selectShares(c).AcquireShare(share, q.reevaluateQueue)
		}
		if !c.sharePermit.Held() {
			return false
		}
	}
	pool, _ := s.selectPool(c)
	c.poolPermit = pool.Acquire(1, q.reevaluateQueue)
	return c.poolPermit.Held()
}

func (c *call) releasePoolPermit() {
	releasePermit(&c.poolPermit)
	releasePermit(&c.sharePermit)
}
