package history

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// windowDuration is the period of Settings.MaxRate, and of the commits while there is no backlog.
	windowDuration = time.Second
	// maxBatchSize bounds how long a transaction occupies SQLite's only writer.
	maxBatchSize = 500
	// A backlog is written with pauses of backlogPauseFactor times the last write, so that it leaves the CPU and the
	// database to calls and logins.
	backlogPauseFactor = 15
	// maintenanceInterval is the longest that an expired row or a full bucket remains.
	maintenanceInterval = time.Minute
	// Eviction frees 1/evictionMarginDivisor of Settings.MaxStored more than it must, so that it seldom runs.
	evictionMarginDivisor = 100

	writeTimeout = 10 * time.Second
	closeTimeout = 5 * time.Second
)

// A writer is the state of the goroutine that writes and prunes a Log.
type writer struct {
	*Log
	refresher         lastSeenRefresher
	failedBatch       *Batch // is repeated unchanged, because its commit may have succeeded
	failureLogLimiter rate.Sometimes

	nextWindowAt, nextRefreshAt, nextMaintenanceAt time.Time
	isExpiring, isEvicting                         bool
}

func newWriter(l *Log) *writer {
	now := time.Now()
	return &writer{
		Log: l, refresher: lastSeenRefresher{log: l}, failureLogLimiter: rate.Sometimes{Interval: time.Minute},
		nextWindowAt: now.Add(windowDuration), nextRefreshAt: now.Add(refreshInterval),
	}
}

// run writes until stopCtx ends, and then for at most closeTimeout.
func (w *writer) run(stopCtx context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopCtx))
	defer cancel()
	context.AfterFunc(stopCtx, func() { time.AfterFunc(closeTimeout, cancel) })
	for pause := windowDuration; timeutil.Sleep(stopCtx, pause); {
		startedAt := time.Now()
		hasBacklog, err := w.runStep(ctx, startedAt)
		pause = time.Until(w.nextWindowAt)
		if err != nil {
			w.failureLogLimiter.Do(func() {
				w.options.Log.Warn("cannot store device history; retrying in the background", "error", err)
			})
			pause = windowDuration
		} else if hasBacklog {
			pause = min(pause, backlogPauseFactor*time.Since(startedAt))
		}
	}
	if err := w.flush(ctx); err != nil {
		w.options.Log.Warn("cannot store the last device history", "entries", w.Counters.Queued.Load(), "error", err)
	}
}

func (w *writer) runStep(ctx context.Context, now time.Time) (hasBacklog bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var awaitedIDs map[string]bool
	if !now.Before(w.nextWindowAt) {
		w.nextWindowAt = now.Add(windowDuration)
		readers := w.endWindow(now)
		defer close(readers.done)
		awaitedIDs = readers.deviceIDs
	}
	if !now.Before(w.nextRefreshAt) {
		w.nextRefreshAt = now.Add(refreshInterval)
		w.refresher.refresh()
	}
	if !now.Before(w.nextMaintenanceAt) {
		w.nextMaintenanceAt = now.Add(min(maintenanceInterval, w.options.Keep))
		w.isExpiring = true
		w.releaseMemory(now)
	}
	hasWritten, hasBacklog, err := w.writeBatch(ctx, awaitedIDs)
	if err == nil && (hasWritten || w.isExpiring || w.isEvicting) {
		err = w.prune(ctx)
	}
	return hasBacklog || w.isExpiring || w.isEvicting, err
}

// endWindow queues the selected calls and the counts that are due. It returns the readers that wait for them.
func (w *writer) endWindow(now time.Time) *waitingReaders {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.selectCandidatesLocked()
	w.presence.trimStandby()
	readers := w.readers
	w.readers = newWaitingReaders()
	for deviceID := range readers.deviceIDs {
		if counter := w.findCounter(deviceID); counter != nil {
			w.enqueueCounterLocked(counter)
		}
	}
	w.enqueueOldestCountersLocked(now.Add(-omissionDelay), maxOmissionsPerWindow)
	return readers
}

func (w *writer) releaseMemory(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connectionLimiter.deleteFullBuckets(now)
	w.loginLimiter.deleteFullBuckets(now)
}

// flush writes everything, without pauses.
func (w *writer) flush(ctx context.Context) error {
	w.mu.Lock()
	w.selectCandidatesLocked()
	w.enqueueOldestCountersLocked(time.Now().Add(time.Hour), maxOmissionCounters)
	w.mu.Unlock()
	for {
		_, hasBacklog, err := w.writeBatch(ctx, nil)
		if err != nil || !hasBacklog {
			return err
		}
	}
}

// writeBatch writes the failed batch, or else a new one that starts with the rows of awaitedIDs.
func (w *writer) writeBatch(ctx context.Context, awaitedIDs map[string]bool) (hasWritten, hasBacklog bool, err error) {
	batch := w.failedBatch
	isRetry := batch != nil
	if !isRetry {
		batch = w.takeBatch(ctx, awaitedIDs)
	}
	if len(batch.Rows) == 0 && len(batch.LastSeen) == 0 {
		return false, false, nil
	}
	w.failedBatch = batch
	rowCount, err := w.options.Store.WriteHistory(ctx, batch)
	if err != nil {
		return false, false, err
	}
	w.failedBatch = nil
	w.Counters.Written.Add(int64(rowCount))
	w.completeBatch(batch)
	return true, isRetry || len(batch.Rows) >= maxBatchSize || len(batch.LastSeen) >= maxBatchSize, nil
}

func (w *writer) takeBatch(ctx context.Context, awaitedIDs map[string]bool) *Batch {
	var firstSeenIDs []string
	w.mu.Lock()
	batch := &Batch{Rows: w.queue.takeForDevices(awaitedIDs, maxBatchSize), LastSeen: map[string]time.Time{}}
	batch.Rows = append(batch.Rows, w.queue.take(maxBatchSize-len(batch.Rows))...)
	for deviceID, seen := range w.lastSeen {
		if len(batch.LastSeen) == maxBatchSize {
			break
		}
		batch.LastSeen[deviceID] = seen.at
		if seen.mayBeFirst {
			firstSeenIDs = append(firstSeenIDs, deviceID)
		}
	}
	w.mu.Unlock()
	for _, deviceID := range firstSeenIDs {
		w.createLastSeenRow(ctx, deviceID)
	}
	return batch
}

func (w *writer) completeBatch(batch *Batch) {
	w.Counters.Queued.Add(-int64(len(batch.Rows)))
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, row := range batch.Rows {
		w.releasePendingLocked(row.DeviceID)
	}
	for deviceID, seenAt := range batch.LastSeen {
		if w.lastSeen[deviceID].at.Equal(seenAt) {
			delete(w.lastSeen, deviceID)
		}
	}
	// A map does not shrink, so the memory that a mass reconnect has needed is released by replacing it.
	if len(w.pendingCounts) == 0 {
		w.pendingCounts = map[string]int{}
	}
	if len(w.lastSeen) == 0 {
		w.lastSeen = map[string]lastSeenUpdate{}
	}
}

// prune deletes one page of expired rows, and one page of the rows that exceed Settings.MaxStored.
func (w *writer) prune(ctx context.Context) error {
	store := w.options.Store
	if w.isExpiring {
		rowCount, err := store.ExpireHistory(ctx, time.Now().Add(-w.options.Keep))
		if err != nil {
			return err
		}
		w.isExpiring = rowCount > 0
	}
	size, err := store.GetHistorySize(ctx)
	if err != nil {
		return err
	}
	w.Counters.StoredBytes.Store(size)
	if maxBytes := w.options.MaxStored; w.isEvicting || size > maxBytes {
		rowCount, err := store.EvictHistory(ctx, maxBytes-maxBytes/evictionMarginDivisor)
		if err != nil {
			return err
		}
		w.Counters.Evicted.Add(int64(rowCount))
		w.isEvicting = rowCount > 0
	}
	return nil
}
