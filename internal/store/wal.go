package store

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// maxWALBytes is the size above which the write-ahead log is truncated.
	maxWALBytes = 32 << 20
	// maxSQLiteScans leaves a connection for the single-row queries of calls and logins.
	maxSQLiteScans = sqliteReaderCount - 1
	// walRetryInterval applies while another process, such as a backup, prevents the truncation.
	walRetryInterval = time.Second
)

// A walLimiter bounds SQLite's write-ahead log, which is reused only at a moment when no reader needs it. Overlapping
// scans leave no such moment, so above maxWALBytes new scans wait until the running ones have ended.
type walLimiter struct {
	path      string
	writer    *database
	scans     *semaphore.Weighted
	truncator *workerpool.Coalescer
}

func newWALLimiter(ctx context.Context, databasePath string, writer *database) *walLimiter {
	w := &walLimiter{path: databasePath + "-wal", writer: writer, scans: semaphore.NewWeighted(maxSQLiteScans)}
	w.truncator = workerpool.NewCoalescer(func() {
		if w.isOversized() && !w.tryTruncate(ctx) {
			timeutil.Sleep(ctx, walRetryInterval)
		}
	})
	return w
}

func (w *walLimiter) isOversized() bool {
	info, err := os.Stat(w.path)
	return err == nil && info.Size() > maxWALBytes
}

// checkSize starts a truncation if one is due. w is nil on PostgreSQL.
func (w *walLimiter) checkSize() {
	if w != nil && w.isOversized() {
		w.truncator.Trigger()
	}
}

// waitForTruncation slows a bulk writer while the log cannot be truncated. w is nil on PostgreSQL.
func (w *walLimiter) waitForTruncation(ctx context.Context) {
	if w == nil || !w.isOversized() {
		return
	}
	select {
	case <-w.truncator.Idle():
	case <-time.After(walRetryInterval):
	case <-ctx.Done():
	}
}

func (w *walLimiter) tryTruncate(ctx context.Context) bool {
	if err := w.scans.Acquire(ctx, maxSQLiteScans); err != nil {
		return false
	}
	defer w.scans.Release(maxSQLiteScans)
	return w.checkpoint(ctx) == nil && !w.isOversized()
}

// checkpoint blocks all writes while it waits for readers, so it shortens the busy timeout.
func (w *walLimiter) checkpoint(ctx context.Context) error {
	ctx, cancel := w.writer.withTimeout(ctx)
	defer cancel()
	conn, err := w.writer.pool.Conn(ctx)
	if err != nil {
		return err
	}
	_, checkpointErr := conn.ExecContext(ctx, "PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(TRUNCATE)")
	_, restoreErr := conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA busy_timeout = "+busyTimeoutMilliseconds)
	return errors.Join(checkpointErr, restoreErr, conn.Close())
}
