package history

import (
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

// newTestLog returns a Log that has no store, and is never started.
func newTestLog(maxRate int) *Log {
	transports := transport.New(transport.Options{Devices: &registry.Devices{}})
	return New(Options{Settings: Settings{MaxRate: maxRate}, Transports: transports})
}

// A callBurst is count calls with one key to one device.
type callBurst struct {
	key, device string
	isFailure   bool
	count       int
}

func (burst callBurst) newRecord() *record.Record {
	r := &record.Record{Key: burst.key, Device: burst.device, EndedAt: time.Now()}
	if burst.isFailure {
		r.Err = &apierror.Error{Code: apierror.Timeout}
	}
	return r
}

func (burst callBurst) recordCalls(l *Log) {
	r := burst.newRecord()
	for range burst.count {
		l.recordOrdinaryCall(r)
	}
}

func TestSelectionPrefersFailuresAndSharesTheRate(t *testing.T) {
	const maxRate = 20
	for name, test := range map[string]struct {
		bursts         []callBurst
		expectedCounts map[string]int // by device
	}{
		"all calls within the rate": {
			[]callBurst{{"k", "a", false, 12}, {"k", "b", true, 8}}, map[string]int{"a": 12, "b": 8},
		},
		"late failures before a flood of successes": {
			[]callBurst{{"k", "a", false, 1000}, {"k", "b", true, 19}}, map[string]int{"a": 1, "b": 19},
		},
		"successes beside a flood of failures": {
			[]callBurst{{"k", "a", true, 1000}, {"k", "b", false, 1000}}, map[string]int{"a": 15, "b": 5},
		},
		"a quiet device after a flood with the same key": {
			[]callBurst{{"k", "a", true, 1000}, {"k", "b", true, 3}}, map[string]int{"a": 17, "b": 3},
		},
		"a second key after a flood": {
			[]callBurst{{"k", "a", false, 1000}, {"other", "b", false, 1000}}, map[string]int{"a": 10, "b": 10},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTestLog(maxRate)
			callCount := 0
			for _, burst := range test.bursts {
				burst.recordCalls(l)
				callCount += burst.count
			}
			l.selectCandidatesLocked()
			actualCounts := map[string]int{}
			for _, row := range l.queue.take(maxQueuedRows) {
				actualCounts[row.DeviceID]++
			}
			omittedCount := int(l.Counters.Omitted[CategoryCall].Load())
			if !maps.Equal(actualCounts, test.expectedCounts) || omittedCount != callCount-maxRate {
				t.Errorf("selected %v and omitted %d of %d calls, expected %v",
					actualCounts, omittedCount, callCount, test.expectedCounts)
			}
		})
	}
}

func TestEveryConcurrentCallIsStoredOrCounted(t *testing.T) {
	const callerCount, callsPerCaller = 4, 20_000
	l := newTestLog(5)
	var total int64
	takeRows := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.selectCandidatesLocked()
		l.enqueueOldestCountersLocked(time.Now().Add(time.Hour), maxOmissionCounters)
		for _, row := range l.queue.take(maxQueuedRows) {
			if row.Omission != nil {
				total += row.Omission.Calls
			} else {
				total++
			}
		}
	}
	var callers sync.WaitGroup
	for range callerCount {
		callers.Go(func() {
			for range callsPerCaller / 100 {
				callBurst{"k", "a", false, 100}.recordCalls(l)
				takeRows()
			}
		})
	}
	callers.Wait()
	takeRows()
	if total != callerCount*callsPerCaller {
		t.Errorf("the rows account for %d calls, expected %d", total, callerCount*callsPerCaller)
	}
}

func TestFullShareOfTheQueueDelaysNoOtherShare(t *testing.T) {
	l := newTestLog(0)
	flood := callBurst{key: "flooder", device: "a"}.newRecord()
	for range maxQueuedCalls + 7 {
		l.recordStoredCall(flood)
	}
	l.RecordConnect(transport.Connection{DeviceID: "b"})
	rows := l.queue.take(2)
	if omittedCount := l.Counters.Omitted[CategoryCall].Load(); omittedCount != 7 || rows[0].Type == rows[1].Type {
		t.Errorf("omitted %d calls and took %s and %s, expected 7 and one row of each share",
			omittedCount, rows[0].Type, rows[1].Type)
	}
}

func TestOmittedCallAllocatesNothing(t *testing.T) {
	l := newTestLog(5)
	burst := callBurst{"k", "a", false, 100}
	burst.recordCalls(l)
	r := burst.newRecord()
	l.mu.Lock() // a call that took the lock would deadlock
	defer l.mu.Unlock()
	if count := testing.AllocsPerRun(100, func() { l.recordOrdinaryCall(r) }); count != 0 {
		t.Errorf("an omitted call allocates %v times", count)
	}
}

func BenchmarkOmittedCall(b *testing.B) {
	l := newTestLog(DefaultSettings().MaxRate)
	records := make([]*record.Record, 1024)
	for index := range records {
		records[index] = callBurst{key: "admin", device: fmt.Sprint("device-", index)}.newRecord()
	}
	request := &record.CallRequest{}
	for index := 0; b.Loop(); index++ {
		l.RecordResult(request, record.CallResult{Record: records[index%len(records)]})
	}
}
