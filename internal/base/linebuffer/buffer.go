// Package linebuffer decouples the writers of a log from its destination, which may be a slow disk or a full pipe.
package linebuffer

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
)

// MaxFlushWait bounds the wait of FlushThen. A destination that takes longer counts as stalled until its write returns.
const MaxFlushWait = 500 * time.Millisecond

// Buffer holds whole lines, and writes them in order on its own goroutine. None of its methods blocks on that write.
type Buffer struct {
	write         func(lines []byte) error
	maxSize       int
	flusher       *workerpool.Coalescer
	lostLineCount atomic.Int64

	mu        sync.Mutex
	pending   batch
	writing   batch
	isStalled bool
}

// A batch is the lines of one write, and the callbacks that wait for it.
type batch struct {
	lines     []byte
	callbacks []func()
	timer     *time.Timer // runs from the first callback's arrival
}

// New returns a Buffer that drops new lines while it holds more than maxSize bytes. If write fails, its lines are lost.
func New(maxSize int, write func(lines []byte) error) *Buffer {
	b := &Buffer{write: write, maxSize: maxSize}
	b.flusher = workerpool.NewCoalescer(b.writePending)
	return b
}

// Write implements io.Writer for one line, which stays in the buffer until the next flush.
func (b *Buffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pending.lines)+len(b.writing.lines) > b.maxSize {
		b.lostLineCount.Add(1)
	} else {
		b.pending.lines = append(b.pending.lines, line...)
	}
	return len(line), nil
}

// LostLineCount is the number of lines that were dropped, or whose write failed.
func (b *Buffer) LostLineCount() int { return int(b.lostLineCount.Load()) }

// Flush starts a write of the buffered lines.
func (b *Buffer) Flush() { b.flusher.Trigger() }

// FlushThen calls done, on another goroutine, once the buffered lines have been written or the destination has stalled.
func (b *Buffer) FlushThen(done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flusher.Trigger()
	if b.isStalled {
		go done()
		return
	}
	b.pending.callbacks = append(b.pending.callbacks, done)
	if b.pending.timer == nil {
		b.pending.timer = time.AfterFunc(MaxFlushWait, b.markStalled)
	}
}

// Drain flushes the buffer, and reports whether its write returned within timeout.
func (b *Buffer) Drain(timeout time.Duration) bool {
	b.flusher.Trigger()
	select {
	case <-b.flusher.Idle():
		return true
	case <-time.After(timeout):
		return false
	}
}

func (b *Buffer) markStalled() {
	b.mu.Lock()
	callbacks := append(b.writing.takeCallbacks(), b.pending.takeCallbacks()...)
	b.isStalled = b.isStalled || b.writing.lines != nil
	b.mu.Unlock()
	runCallbacks(callbacks)
}

func (b *Buffer) writePending() {
	b.mu.Lock()
	b.writing = b.pending
	b.pending = batch{}
	lines := b.writing.lines
	b.mu.Unlock()
	if lines != nil {
		err := b.write(lines)
		if err != nil {
			b.lostLineCount.Add(int64(bytes.Count(lines, []byte("\n"))))
		}
	}
	b.mu.Lock()
	callbacks := b.writing.takeCallbacks()
	b.writing = batch{}
	b.isStalled = false
	b.mu.Unlock()
	runCallbacks(callbacks)
}

func (b *batch) takeCallbacks() []func() {
	if b.timer != nil {
		b.timer.Stop()
	}
	callbacks := b.callbacks
	*b = batch{lines: b.lines}
	return callbacks
}

func runCallbacks(callbacks []func()) {
	for _, callback := range callbacks {
		callback()
	}
}
