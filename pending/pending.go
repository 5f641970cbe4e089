// Package pending maps commands in flight to the waiters for their replies.
//
// The goroutine that removes an entry decides the result. When a reply and a timeout race, one of them removes the
// entry and the other finds nothing.
package pending

import (
	"container/heap"
	"hash/maphash"
	"math"
	"sync"
	"time"
)

// Key identifies a command. It includes the device, so that one device cannot reply for another.
type Key struct {
	Device string
	ID     string // the correlation id on the wire
}

// Map holds waiters until they are removed or time out. It is safe for concurrent use.
type Map[W comparable] struct {
	onTimeout func(W)
	epoch     time.Time
	seed      maphash.Seed
	shards    [shardCount]shard[W]
}

// shardCount spreads the lock, which a call takes three times, over the cores.
const shardCount = 32

// never is the wakeUpAt of a shard whose timer is not running.
const never = math.MaxInt64

// A shard has one timer for all its entries, which a removal does not stop, so most calls change no timer.
type shard[W comparable] struct {
	mu        sync.Mutex
	entries   map[Key]*entry[W]
	deadlines deadlineHeap[W]
	timer     *time.Timer
	wakeUpAt  time.Duration // after Map.epoch; not later than the earliest deadline
}

// New returns a map that calls onTimeout, on a new goroutine, for each waiter that its deadline has removed.
func New[W comparable](onTimeout func(W)) *Map[W] {
	m := &Map[W]{onTimeout: onTimeout, epoch: time.Now(), seed: maphash.MakeSeed()}
	for i := range m.shards {
		m.shards[i].entries = map[Key]*entry[W]{}
		m.shards[i].wakeUpAt = never
	}
	return m
}

func (m *Map[W]) selectShard(key Key) *shard[W] {
	return &m.shards[maphash.String(m.seed, key.Device)%shardCount]
}

// Add registers waiter until deadline. It reports false if key is in use.
func (m *Map[W]) Add(key Key, waiter W, deadline time.Time) bool {
	s := m.selectShard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key] != nil {
		return false
	}
	added := &entry[W]{key: key, waiter: waiter, deadline: deadline.Sub(m.epoch)}
	s.entries[key] = added
	heap.Push(&s.deadlines, added)
	m.scheduleWakeUpLocked(s, added.deadline)
	return true
}

// scheduleWakeUpLocked makes the timer of s fire at deadline, unless it fires earlier.
func (m *Map[W]) scheduleWakeUpLocked(s *shard[W], deadline time.Duration) {
	if deadline >= s.wakeUpAt {
		return
	}
	s.wakeUpAt = deadline
	delay := deadline - time.Since(m.epoch)
	if s.timer == nil {
		s.timer = time.AfterFunc(delay, func() { m.removeExpired(s) })
	} else {
		s.timer.Reset(delay)
	}
}

func (m *Map[W]) removeExpired(s *shard[W]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(m.epoch)
	for len(s.deadlines) > 0 && s.deadlines[0].deadline <= now {
		expired := s.deadlines[0]
		s.removeLocked(expired)
		go m.onTimeout(expired.waiter)
	}
	s.wakeUpAt = never
	if len(s.deadlines) > 0 {
		m.scheduleWakeUpLocked(s, s.deadlines[0].deadline)
	}
}

func (s *shard[W]) removeLocked(removed *entry[W]) {
	heap.Remove(&s.deadlines, removed.heapIndex)
	delete(s.entries, removed.key)
}

// Get returns the waiter registered under key, without removing it.
func (m *Map[W]) Get(key Key) (waiter W, ok bool) {
	s := m.selectShard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing := s.entries[key]; existing != nil {
		return existing.waiter, true
	}
	return waiter, false
}

// SetDeadline replaces the deadline of waiter, unless it has been removed.
func (m *Map[W]) SetDeadline(key Key, waiter W, deadline time.Time) {
	s := m.selectShard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing := s.entries[key]; existing != nil && existing.waiter == waiter {
		existing.deadline = deadline.Sub(m.epoch)
		heap.Fix(&s.deadlines, existing.heapIndex)
		m.scheduleWakeUpLocked(s, existing.deadline)
	}
}

// Remove reports whether the caller removed the waiter, and so decides its
// result. The waiter argument protects a later waiter that reuses the key.
func (m *Map[W]) Remove(key Key, waiter W) bool {
	s := m.selectShard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	existing := s.entries[key]
	if existing == nil || existing.waiter != waiter {
		return false
	}
	s.removeLocked(existing)
	return true
}

// RemoveAll empties the map. The caller decides the result of every waiter returned.
func (m *Map[W]) RemoveAll() (waiters []W) {
	for i := range m.shards {
		s := &m.shards[i]
		s.mu.Lock()
		for _, existing := range s.deadlines {
			waiters = append(waiters, existing.waiter)
		}
		s.deadlines = nil
		clear(s.entries)
		s.mu.Unlock()
	}
	return waiters
}

// Len is the number of registered waiters.
func (m *Map[W]) Len() (count int) {
	for i := range m.shards {
		s := &m.shards[i]
		s.mu.Lock()
		count += len(s.entries)
		s.mu.Unlock()
	}
	return count
}
