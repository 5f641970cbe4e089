package asynchttp

import (
	"context"
	"net/http"
)

// Canceler stops the work for a response whose client has hung up. The response is still expected.
type Canceler interface{ Cancel() bool }

// Responder completes a request from a callback. Exactly one call of Respond or RespondBlocking follows Defer, from any
// goroutine, and before or after Wait. Neither blocks. write is the only code that may then use the ResponseWriter.
type Responder interface {
	// Respond has write called for a small response, which is buffered.
	Respond(write func())
	// RespondBlocking has write called on a goroutine whose writes may wait for the client.
	RespondBlocking(write func())
	// Wait is the handler's last statement. Under net/http, it returns only when write has.
	Wait(canceler Canceler)
}

// Defer is called by a handler that has read all that it needs of its request. w may be that of any server.
func Defer(w http.ResponseWriter, request *http.Request) Responder {
	r, ok := w.(*response)
	if !ok {
		return &blockingResponder{ctx: request.Context(), writes: make(chan func(), 1)}
	}
	r.conn.isDeferred = true
	r.conn.endBody()
	return r
}

// Respond queues write behind the readers that are ready, so that the responses to a burst of replies are written
// consecutively. That uses the processor's caches better, and wakes a client's process less often.
func (r *response) Respond(write func()) {
	r.conn.server.poller.Go(func() {
		defer r.conn.recoverPanic()
		write()
		r.finish()
	})
}

func (r *response) RespondBlocking(write func()) {
	r.mayBlock = true
	r.Respond(write)
}

func (r *response) Wait(canceler Canceler) {
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isResponding {
		c.canceler = canceler
	}
}

// blockingResponder runs write on the goroutine of a handler that net/http has called.
type blockingResponder struct {
	ctx    context.Context
	writes chan func()
}

func (b *blockingResponder) Respond(write func())         { b.writes <- write }
func (b *blockingResponder) RespondBlocking(write func()) { b.writes <- write }

func (b *blockingResponder) Wait(canceler Canceler) {
	var write func()
	select {
	case write = <-b.writes:
	case <-b.ctx.Done():
		canceler.Cancel()
		write = <-b.writes
	}
	write()
}
