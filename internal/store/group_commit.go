package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// maxSQLiteBatchSize bounds how long one commit delays the next.
	maxSQLiteBatchSize = 1024
	// maxPostgresBatchSize also bounds the locks that a node holds.
	maxPostgresBatchSize = 256

	maxDeadlockRetries = 5
)

// A groupCommitter commits in one transaction the writes that arrived during the previous commit, so that they share
// one sync. Writes with the same lockKey are applied in the order of their arrival.
type groupCommitter struct {
	store   *Store
	flusher *workerpool.Coalescer

	mu       sync.Mutex
	queued   []*batchedWrite
	isClosed bool
}

type batchedChange = func(context.Context, *transaction) error

type batchedWrite struct {
	lockKey string
	done    chan error

	mu         sync.Mutex
	change     batchedChange // nil once the write is withdrawn
	hasStarted bool
}

// run calls w.change, unless the write has been withdrawn.
func (w *batchedWrite) run(ctx context.Context, tx *transaction) error {
	w.mu.Lock()
	change := w.change
	w.hasStarted = true
	w.mu.Unlock()
	if change == nil {
		return nil
	}
	return change(ctx, tx)
}

func (w *batchedWrite) tryWithdraw() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hasStarted {
		w.change = nil
	}
	return !w.hasStarted
}

func newGroupCommitter(store *Store) *groupCommitter {
	g := &groupCommitter{store: store}
	g.flusher = workerpool.NewCoalescer(g.flush)
	return g
}

var errClosed = wrapError(errors.New("the store is closed"))

// writeBatched is write for small changes. change may run more than once, and only its last run takes effect.
// lockKey identifies what change locks.
func (s *Store) writeBatched(lockKey string, change batchedChange) error {
	return s.writeBatchedContext(context.Background(), lockKey, change)
}

// writeBatchedContext is writeBatched, but withdraws change if ctx ends before its first run. Once change has run, it
// waits for the result of the commit.
func (s *Store) writeBatchedContext(ctx context.Context, lockKey string, change batchedChange) error {
	if err := ctx.Err(); err != nil {
		return wrapError(err)
	}
	write := &batchedWrite{lockKey: lockKey, change: change, done: make(chan error, 1)}
	if err := s.committer.enqueue(write); err != nil {
		return err
	}
	select {
	case err := <-write.done:
		return err
	case <-ctx.Done():
	}
	if !write.tryWithdraw() {
		return <-write.done
	}
	s.committer.remove(write)
	return wrapError(ctx.Err())
}

func (g *groupCommitter) remove(write *batchedWrite) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if index := slices.Index(g.queued, write); index >= 0 {
		g.queued = slices.Delete(g.queued, index, index+1)
	}
}

func (g *groupCommitter) enqueue(write *batchedWrite) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isClosed {
		return errClosed
	}
	g.queued = append(g.queued, write)
	g.flusher.Trigger()
	return nil
}

func (g *groupCommitter) flush() {
	batch := g.takeBatch()
	if len(batch) == 0 {
		return
	}
	if g.store.isPostgres() {
		// Nodes that take their locks in the same order seldom deadlock.
		slices.SortStableFunc(batch, func(a, b *batchedWrite) int { return strings.Compare(a.lockKey, b.lockKey) })
	}
	g.commit(batch, maxDeadlockRetries)
}

func (g *groupCommitter) takeBatch() []*batchedWrite {
	maxSize := maxSQLiteBatchSize
	if g.store.isPostgres() {
		maxSize = maxPostgresBatchSize
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	batch := g.queued
	if len(batch) <= maxSize {
		g.queued = nil
		return batch
	}
	g.queued = batch[maxSize:]
	g.flusher.Trigger()
	return batch[:maxSize]
}

func (g *groupCommitter) commit(batch []*batchedWrite, retriesLeft int) {
	ctx := context.Background()
	var changeErr error
	err := g.store.write(ctx, func(tx *transaction) error {
		if !tx.postgres {
			tx.timeout = 0 // each statement changes a few rows by key; see beginLookup
		}
		for _, write := range batch {
			changeErr = write.run(ctx, tx)
			if changeErr != nil {
				return changeErr
			}
		}
		changeErr = flushEvents(ctx, tx)
		return changeErr
	})
	switch {
	case changeErr != nil && len(batch) > 1 && g.isStatementError(changeErr):
		// Bisecting isolates the write that fails, so that the others are committed.
		g.commit(batch[:len(batch)/2], retriesLeft)
		g.commit(batch[len(batch)/2:], retriesLeft)
	case isDeadlock(changeErr) && retriesLeft > 0:
		g.commit(batch, retriesLeft-1)
	default:
		for _, write := range batch {
			write.done <- err
		}
	}
}

// isStatementError reports whether a single write may have caused err. It is false for an unresponsive server, for
// which each half of a batch would wait for its own timeout.
func (g *groupCommitter) isStatementError(err error) bool {
	var rejection *apierror.Error
	return !g.store.isPostgres() || errors.As(err, &rejection) || isDataError(err) || isDeadlock(err)
}

// close rejects new writes, and waits for the queued ones.
func (g *groupCommitter) close() {
	g.mu.Lock()
	g.isClosed = true
	g.mu.Unlock()
	<-g.flusher.Idle()
}
