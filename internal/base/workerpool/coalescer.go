package workerpool

import (
	"runtime"
	"sync"
)

// Coalescer runs a flush function on one goroutine at a time, so that the work that arrives during one flush
// shares the next. It has no goroutine while it is idle.
type Coalescer struct {
	flush func()

	mu        sync.Mutex
	isPending bool
	idle      chan struct{} // nil unless the goroutine is running; closed when it exits
}

// NewCoalescer returns a Coalescer for flush, which takes all the work that is waiting, or calls Trigger for the rest.
func NewCoalescer(flush func()) *Coalescer { return &Coalescer{flush: flush} }

// Trigger ensures that a flush starts after this call. It never blocks, and may be called under any lock.
func (c *Coalescer) Trigger() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isPending = true
	if c.idle == nil {
		c.idle = make(chan struct{})
		go c.run()
	}
}

// Idle returns a channel that is closed once no flush is running or pending.
func (c *Coalescer) Idle() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle != nil {
		return c.idle
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

func (c *Coalescer) run() {
	for {
		runtime.Gosched() // otherwise, on one core, each item is flushed before the next has been added
		if !c.takePending() {
			return
		}
		c.flush()
	}
}

func (c *Coalescer) takePending() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isPending {
		c.isPending = false
		return true
	}
	close(c.idle)
	c.idle = nil
	return false
}
