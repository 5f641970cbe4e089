package history

import (
	"math"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// maxOmissionCounters bounds the devices with unwritten counts. Further omissions are only in Counters.Omitted.
	maxOmissionCounters = 100_000
	// A count is written after omissionDelay, but at most maxOmissionsPerWindow are written in one window.
	omissionDelay         = 5 * time.Second
	maxOmissionsPerWindow = 25
)

// The indexes of Counters.Omitted.
const (
	CategoryCall = iota
	CategoryConnection
	CategoryFailedLogin
	categoryCount
)

// An omissionCounter counts the omitted events of one device until they are written.
type omissionCounter struct {
	counts [categoryCount]atomic.Int64 // negative once the counter is retired
	lastAt atomic.Int64                // Unix microseconds

	deviceID         string
	since, createdAt time.Time
}

func (l *Log) findCounter(deviceID string) *omissionCounter {
	l.countersMu.RLock()
	defer l.countersMu.RUnlock()
	return l.omissionCounters[deviceID]
}

// tryOmit counts an event without Log.mu. It reports false if deviceID has no counter.
func (l *Log) tryOmit(deviceID string, category int, at time.Time) bool {
	counter := l.findCounter(deviceID)
	if counter == nil {
		return false
	}
	counter.lastAt.Store(at.UnixMicro())
	count := counter.counts[category].Add(1)
	if count < 0 {
		return false
	}
	l.Counters.Omitted[category].Add(1)
	return true
}

// omitLocked counts row instead of queueing it.
func (l *Log) omitLocked(row *Row) {
	if row.Type == typeOmission {
		return // Counters.Omitted has its events
	}
	if l.findCounter(row.DeviceID) == nil && len(l.counterQueue) < maxOmissionCounters {
		counter := &omissionCounter{deviceID: strings.Clone(row.DeviceID), since: row.getStartTime(), createdAt: time.Now()}
		l.countersMu.Lock()
		l.omissionCounters[counter.deviceID] = counter
		l.countersMu.Unlock()
		l.counterQueue = append(l.counterQueue, counter)
	}
	category := getCategory(row.Type)
	isCounted := l.tryOmit(row.DeviceID, category, row.At)
	if !isCounted {
		l.Counters.Omitted[category].Add(1)
	}
}

func getCategory(entryType Type) int {
	switch entryType {
	case TypeCall:
		return CategoryCall
	case TypeLoginFailed:
		return CategoryFailedLogin
	default:
		return CategoryConnection
	}
}

// retireCounterLocked returns the row for the counts of counter, or nil if it was retired before.
func (l *Log) retireCounterLocked(counter *omissionCounter) *Row {
	if l.findCounter(counter.deviceID) != counter {
		return nil
	}
	l.countersMu.Lock()
	delete(l.omissionCounters, counter.deviceID)
	l.countersMu.Unlock()
	takeCount := func(category int) int64 { return counter.counts[category].Swap(math.MinInt64) }
	omission := &Omission{Since: counter.since, Counts: Counts{
		Calls: takeCount(CategoryCall), Connections: takeCount(CategoryConnection),
		FailedLogins: takeCount(CategoryFailedLogin),
	}}
	return &Row{
		Entry:    Entry{At: time.UnixMicro(counter.lastAt.Load()), Type: typeOmission, Omission: omission},
		DeviceID: counter.deviceID, Share: shareOmissions,
	}
}

func (l *Log) enqueueCounterLocked(counter *omissionCounter) {
	if row := l.retireCounterLocked(counter); row != nil {
		l.enqueueLocked(row)
	}
}

// enqueueOldestCountersLocked queues up to maxCount counters that were created before createdBefore.
func (l *Log) enqueueOldestCountersLocked(createdBefore time.Time, maxCount int) {
	for ; maxCount > 0 && len(l.counterQueue) > 0 && l.counterQueue[0].createdAt.Before(createdBefore); maxCount-- {
		l.enqueueCounterLocked(l.counterQueue[0])
		l.counterQueue[0] = nil
		l.counterQueue = l.counterQueue[1:]
	}
}
