package record

import (
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/pending"
)

const (
	// progressWriteInterval is the minimum time between two writes of one call's progress.
	progressWriteInterval = 500 * time.Millisecond
	// progressWorkerCount bounds the progress writes in one commit, which the results of calls share.
	progressWorkerCount = 16

	maxLateProgressBytes          = 32 << 20
	maxLateProgressBytesPerDevice = 256 << 10
)

// A progressKey identifies a call by transactionID or, if no pending call has matched its progress, by Key.
type progressKey struct {
	transactionID string
	pending.Key
}

// progressWriter coalesces the writes of each call's progress: the first starts at once, and each later one replaces
// the one that is waiting for progressWriteInterval. A failed write is repeated until it is replaced.
type progressWriter struct {
	workers *workerpool.Pool

	mu            sync.Mutex
	entries       map[progressKey]*progressEntry
	totalBytes    int
	bytesByDevice map[string]int
	isClosed      bool
}

type progressEntry struct {
	write func() error // nil if there is nothing new to store
	size  int          // of the largest write since the entry was created
}

func newProgressWriter() *progressWriter {
	return &progressWriter{
		workers: workerpool.New(progressWorkerCount),
		entries: map[progressKey]*progressEntry{}, bytesByDevice: map[string]int{},
	}
}

// add schedules write, unless size would exceed the bounds on late progress. size is zero for the progress of a pending
// call, which rpc.Service has counted.
func (w *progressWriter) add(key progressKey, size int, write func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry, isScheduled := w.entries[key]
	if !isScheduled {
		entry = &progressEntry{}
	}
	addedBytes := max(0, size-entry.size)
	if w.totalBytes+addedBytes > maxLateProgressBytes ||
		w.bytesByDevice[key.Device]+addedBytes > maxLateProgressBytesPerDevice {
		return
	}
	w.countBytesLocked(key.Device, addedBytes)
	entry.size += addedBytes
	entry.write = write
	if !isScheduled {
		w.entries[key] = entry
		w.startWrite(key)
	}
}

func (w *progressWriter) countBytesLocked(device string, change int) {
	w.totalBytes += change
	w.bytesByDevice[device] += change
	if w.bytesByDevice[device] == 0 {
		delete(w.bytesByDevice, device)
	}
}

func (w *progressWriter) startWrite(key progressKey) {
	w.workers.Add(func() {
		write := w.takeWrite(key)
		if write == nil {
			return
		}
		if err := write(); err != nil {
			w.restoreWrite(key, write)
		}
		time.AfterFunc(progressWriteInterval, func() { w.startWrite(key) })
	})
}

// takeWrite deletes the entry, and returns nil, if there is nothing to write.
func (w *progressWriter) takeWrite(key progressKey) func() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry := w.entries[key]
	write := entry.write
	entry.write = nil
	if write == nil || w.isClosed {
		delete(w.entries, key)
		w.countBytesLocked(key.Device, -entry.size)
		return nil
	}
	return write
}

func (w *progressWriter) restoreWrite(key progressKey, write func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry := w.entries[key]; entry.write == nil {
		entry.write = write
	}
}

// close discards the waiting writes. The result of each pending call includes its latest progress.
func (w *progressWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isClosed = true
}
