// Package limit bounds work: semaphores, budgets and rates. Only KeyedGate blocks,
// so a waiting call costs no goroutine. Every type is safe for concurrent use.
package limit

import (
	"container/list"
	"sync"
	"time"
)

// Permit is a weighted share of a semaphore, either held or queued.
type Permit interface {
	// Held reports whether the share has been granted and not yet released.
	Held() bool
	// Release returns the share or dequeues the permit. It is idempotent.
	Release()
}

// Usage is a snapshot of a limit.
type Usage struct {
	Limit    int `json:"limit"`
	InFlight int `json:"inFlight"`
	Waiting  int `json:"waiting"`
}

// Semaphore grants weighted permits in FIFO order, regardless of weight. A weight above the size is clamped to the
// size, so that the permit runs alone instead of waiting forever. The zero value grants nothing until resized.
type Semaphore struct {
	mu         sync.Mutex
	size       int
	heldWeight int
	waiters    list.List // of *permit
}

type permit struct {
	semaphore *Semaphore
	onGranted func()

	// Guarded by the semaphore's mutex.
	weight   int
	isHeld   bool
	element  *list.Element
	queuedAt *time.Time
}

// Acquire returns a permit that is either held or queued. When a queued permit is granted, onGranted runs on a new
// goroutine.
func (s *Semaphore) Acquire(weight int, onGranted func()) Permit {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &permit{semaphore: s, weight: weight, onGranted: onGranted}
	if s.waiters.Len() > 0 || !s.tryGrant(p) {
		p.element = s.waiters.PushBack(p)
		p.queuedAt = new(time.Now())
	}
	return p
}

// TryAcquire returns a held permit, or false if the permit would have to queue.
func (s *Semaphore) TryAcquire(weight int) (Permit, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &permit{semaphore: s, weight: weight}
	if s.waiters.Len() > 0 || !s.tryGrant(p) {
		return nil, false
	}
	return p, true
}

// Resize sets the size and grants the queued permits that fit. Shrinking revokes no permit.
func (s *Semaphore) Resize(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size = size
	s.grantWaiters()
}

// Usage reports the size, the weight held and the number of waiters.
func (s *Semaphore) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Usage{Limit: s.size, InFlight: s.heldWeight, Waiting: s.waiters.Len()}
}

// WaitingSince returns when the oldest waiter was queued, or the current time if there is none.
func (s *Semaphore) WaitingSince() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters.Len() == 0 {
		return time.Now()
	}
	return *s.waiters.Front().Value.(*permit).queuedAt
}

// MinAcquireTime is zero: a permit that is free is granted at once.
func (s *Semaphore) MinAcquireTime() time.Duration { return 0 }

// IsTransferPending is false: a permit is queued only behind held ones.
func (s *Semaphore) IsTransferPending() bool { return false }

func (s *Semaphore) tryGrant(p *permit) bool {
	weight := max(1, min(p.weight, s.size))
	if weight > s.size-s.heldWeight {
		return false
	}
	s.heldWeight += weight
	p.weight = weight
	p.isHeld = true
	return true
}

func (s *Semaphore) grantWaiters() {
	for s.waiters.Len() > 0 {
		p := s.waiters.Front().Value.(*permit)
		if !s.tryGrant(p) {
			return
		}
		s.waiters.Remove(p.element)
		p.element = nil
		go p.onGranted()
	}
}

func (p *permit) Held() bool {
	p.semaphore.mu.Lock()
	defer p.semaphore.mu.Unlock()
	return p.isHeld
}

func (p *permit) Release() {
	s := p.semaphore
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.isHeld:
		s.heldWeight -= p.weight
	case p.element != nil:
		s.waiters.Remove(p.element)
	}
	p.isHeld = false
	p.element = nil
	s.grantWaiters()
}
