package bus

import (
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/cluster/wire"
)

const (
	// maxOpenRequests bounds the received requests of one endpoint. A further one is dropped, and times out at its sender.
	maxOpenRequests = 65_536
	// blockingWorkerCount lets the handlers that wait for Redis share a round trip.
	blockingWorkerCount = 1024
	// queryWorkerCount bounds the responses of one query endpoint that are in memory.
	queryWorkerCount = 4
)

// Endpoint sends one kind of request to other nodes, and collects their responses.
type Endpoint[Request, Response any] struct {
	requests     *Topic[wire.Envelope[Request]]
	responses    *Topic[wire.Envelope[Response]]
	openRequests limit.Budget
	requestFlow  string // of RequestAll

	mu            sync.Mutex
	lastRequestID uint64
	pending       map[uint64]pendingRequest[Response] // by request id
}

type pendingRequest[Response any] struct {
	timer  *time.Timer
	onDone func(response *Response, timedOut bool)
}

func newEndpoint[Request, Response any](
	b *Bus, kind wire.Endpoint[Request, Response], receive func(sender string, request *wire.Envelope[Request]),
) *Endpoint[Request, Response] {
	e := &Endpoint[Request, Response]{pending: map[uint64]pendingRequest[Response]{}}
	e.openRequests.Resize(maxOpenRequests)
	e.requests = NewTopic(b, kind.RequestTopic(), receive)
	e.responses = NewTopic(b, kind.ResponseTopic(), func(_ string, response *wire.Envelope[Response]) {
		e.completeRequest(response.RequestID, &response.Body, false)
	})
	return e
}

// NewEndpoint registers handle for kind, before Listen. handle runs on a worker pool and may block. Its response must
// be small.
func NewEndpoint[Request, Response any](
	b *Bus, kind wire.Endpoint[Request, Response], handle func(sender string, request Request) Response,
) (e *Endpoint[Request, Response]) {
	workers := workerpool.New(blockingWorkerCount)
	e = newEndpoint(b, kind, func(sender string, request *wire.Envelope[Request]) {
		e.addJob(workers, func() {
			e.sendResponse(sender, request.RequestID, handle(sender, request.Body), SendOptions{})
		})
	})
	return e
}

// NewAsyncEndpoint is NewEndpoint for a handle that does not block, and gets the requests in the order of arrival. It
// calls respond once, at any time.
func NewAsyncEndpoint[Request, Response any](
	b *Bus, kind wire.Endpoint[Request, Response], handle func(sender string, request Request, respond func(Response)),
) (e *Endpoint[Request, Response]) {
	e = newEndpoint(b, kind, func(sender string, request *wire.Envelope[Request]) {
		requestID := request.RequestID
		handle(sender, request.Body, func(response Response) {
			e.sendResponse(sender, requestID, response, SendOptions{Flow: string(kind)})
		})
	})
	return e
}

// NewQueryEndpoint is NewEndpoint for a handle that only reads memory, and whose response may be large. A worker takes
// the next request once its response has been published, and skips a request whose sender has timed out.
func NewQueryEndpoint[Request, Response any](
	b *Bus, kind wire.Endpoint[Request, Response], handle func(sender string, request Request) Response,
) (e *Endpoint[Request, Response]) {
	workers := workerpool.New(queryWorkerCount)
	e = newEndpoint(b, kind, func(sender string, request *wire.Envelope[Request]) {
		deadline := time.Now().Add(RequestTimeout)
		e.addJob(workers, func() {
			if time.Until(deadline) <= 0 {
				return
			}
			finished := make(chan struct{})
			options := SendOptions{Flow: string(kind), OnFinished: func() { close(finished) }}
			message := e.sendResponse(sender, request.RequestID, handle(sender, request.Body), options)
			select {
			case <-finished:
			case <-time.After(time.Until(deadline)):
				message.Withdraw()
			}
		})
	})
	e.requestFlow = string(kind.RequestTopic())
	return e
}

func (e *Endpoint[Request, Response]) addJob(workers *workerpool.Pool, job func()) {
	isAdmitted := e.openRequests.TryAcquire(1)
	if isAdmitted {
		workers.Add(func() {
			defer e.openRequests.Release(1)
			job()
		})
	}
}

func (e *Endpoint[Request, Response]) sendResponse(
	node string, requestID uint64, response Response, options SendOptions,
) *Message {
	envelope := &wire.Envelope[Response]{RequestID: requestID, Body: response}
	return e.responses.SendWithOptions(node, envelope, options)
}

// StartRequest queues request for node in flow, and calls onDone once, on another goroutine. response is nil if the
// request was undelivered, or if timeout has expired. onDone must not block.
func (e *Endpoint[Request, Response]) StartRequest(
	node, flow string, request Request, timeout time.Duration, onDone func(response *Response, timedOut bool),
) {
	e.mu.Lock()
	e.lastRequestID++
	requestID := e.lastRequestID
	timer := time.AfterFunc(timeout, func() { e.completeRequest(requestID, nil, true) })
	e.pending[requestID] = pendingRequest[Response]{timer, onDone}
	e.mu.Unlock()
	options := SendOptions{Flow: flow, OnUndelivered: func() { e.completeRequest(requestID, nil, false) }}
	e.requests.SendWithOptions(node, &wire.Envelope[Request]{RequestID: requestID, Body: request}, options)
}

func (e *Endpoint[Request, Response]) completeRequest(requestID uint64, response *Response, timedOut bool) {
	e.mu.Lock()
	request, isPending := e.pending[requestID]
	delete(e.pending, requestID)
	e.mu.Unlock()
	if isPending {
		request.timer.Stop()
		request.onDone(response, timedOut)
	}
}

// RequestAll sends request to nodes, and returns the responses that arrive within RequestTimeout. timedOut is true if a
// node that may have received the request did not respond.
func (e *Endpoint[Request, Response]) RequestAll(nodes []string, request Request) (_ []Response, timedOut bool) {
	var mu sync.Mutex
	var responses []Response
	var open sync.WaitGroup
	open.Add(len(nodes))
	for _, node := range nodes {
		e.StartRequest(node, e.requestFlow, request, RequestTimeout, func(response *Response, hasTimedOut bool) {
			defer open.Done()
			mu.Lock()
			defer mu.Unlock()
			timedOut = timedOut || hasTimedOut
			if response != nil {
				responses = append(responses, *response)
			}
		})
	}
	open.Wait()
	return responses, timedOut
}
