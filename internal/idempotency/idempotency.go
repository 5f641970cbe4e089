// Package idempotency makes retries safe: of all the requests with one idempotency key, at most one is sent.
package idempotency

import (
	"bytes"
	"cmp"
	"container/list"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"fmt"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// Store is the storage that a Deduplicator needs, in addition to record.Store.
type Store interface {
	// FindCallByKey returns the call that has an idempotency key in scope (see rpc.FormatIdempotencyScope), or nil.
	FindCallByKey(ctx context.Context, scope, key string) (*record.Record, error)
	// IsShared reports whether other nodes use the store too.
	IsShared() bool
}

// Outbox accepts persistent commands.
type Outbox interface {
	// Accept stores a command and its idempotency key atomically, unless its write cannot begin by deadline.
	// It calls done on a goroutine that may block.
	Accept(request *record.CallRequest, fingerprint string, deadline time.Time, done func(record.CallResult))
}

// Deduplicator is the record.Submitter for requests of every kind.
type Deduplicator struct {
	tracker *record.Tracker
	outbox  Outbox
	service *rpc.Service
	store   Store
	lookups *workerpool.Pool // a new goroutine would grow its stack for each query

	// rejections holds the fingerprints of recent requests that were rejected without being stored.
	rejections *otter.Cache[scopedKey, cachedRejection]

	mu               sync.Mutex // guards the maps and the waiters, and orders tryBeginWrite before Close
	inflight         map[scopedKey]*inflightCall
	lookupQueues     map[string]*list.List // of *waiter, by device; see enqueue
	callerCountByKey map[string]int        // the waiters that are attached to a call, by API key name

	writes sync.WaitGroup  // the calls whose results are not stored yet
	ctx    context.Context // canceled by Close
	cancel context.CancelFunc
}

// A scopedKey is an idempotency key within an rpc.Request.IdempotencyScope.
type scopedKey struct{ scope, key string }

// New returns a Deduplicator that submits ordinary calls to tracker, and persistent commands to outbox.
func New(tracker *record.Tracker, outbox Outbox, service *rpc.Service, store Store) *Deduplicator {
	d := &Deduplicator{tracker: tracker, outbox: outbox, service: service, store: store}
	d.lookups = workerpool.New(workerpool.Unlimited)
	d.inflight = map[scopedKey]*inflightCall{}
	d.lookupQueues = map[string]*list.List{}
	d.callerCountByKey = map[string]int{}
	d.rejections = otter.Must(&otter.Options[scopedKey, cachedRejection]{MaximumSize: maxCachedRejections})
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// Close waits until the results of the completed calls are stored. Other nodes may still forward requests afterwards:
// a repeated key gets its result, and a new key is rejected.
func (d *Deduplicator) Close() {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.writes.Wait()
}

// tryBeginWrite adds one call to d.writes. It reports false if Close has been called.
func (d *Deduplicator) tryBeginWrite() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return false
	}
	d.writes.Add(1)
	return true
}

var errConflict = apierror.Errorf(apierror.Conflict,
	"this Idempotency-Key was used for a request with another device, method, params, kind, notBefore or replaceKey; "+
		"use a new key for a new command")

// Submit implements record.Submitter.
func (d *Deduplicator) Submit(request *record.CallRequest, done func(record.CallResult)) rpc.Canceler {
	switch {
	case request.IdempotencyKey != "":
		w := newWaiter(d, request, done)
		d.enqueue(w)
		return w
	case request.Rejection != nil:
		done(d.tracker.Reject(request))
		return record.NopCanceler{}
	case request.Persistent:
		d.submitPersistent(request, done)
		return record.NopCanceler{}
	}
	return d.tracker.Submit(request, done)
}

func (d *Deduplicator) submitPersistent(request *record.CallRequest, done func(record.CallResult)) {
	deadline := time.Now().Add(request.StoreTimeout())
	timer := startAcceptTimer(request, deadline, done)
	d.outbox.Accept(request, "", deadline, func(result record.CallResult) {
		isInTime := timer.Stop()
		if isInTime {
			done(result)
		}
	})
}

// startAcceptTimer calls done for a persistent command whose write has begun by deadline, but does not end.
func startAcceptTimer(request *record.CallRequest, deadline time.Time, done func(record.CallResult)) *time.Timer {
	return time.AfterFunc(time.Until(deadline)+record.StoreGrace, func() {
		done(rejectWithUnknownDelivery(request, record.ErrMayBeStored))
	})
}

// submitKeyed returns once w has been completed, has started a call or has joined one.
func (d *Deduplicator) submitKeyed(w *waiter) {
	w.fingerprint = computeFingerprint(w.request)
	candidate := newInflightCall(w)
	ctx, cancel := context.WithDeadline(context.Background(), w.deadline())
	defer cancel()
	for {
		call := d.findOrRegister(candidate)
		if call == candidate {
			call.start(ctx)
			return
		}
		if !waitUntilClosed(ctx, call.started) {
			break
		}
		isHandled := call.tryJoin(w)
		if isHandled {
			return
		}
		// The result that is being stored decides whether the request is a replay or a new attempt.
		if !waitUntilClosed(ctx, call.done) {
			break
		}
	}
	w.done(rejectWithUnknownDelivery(w.request, cmp.Or(w.request.Rejection, errLookupTimeout)))
}

var errLookupTimeout = apierror.Errorf(apierror.Unavailable,
	"timeout expired before the database reported whether an earlier request has this Idempotency-Key; "+
		"repeat the request to get its result")

// waitUntilClosed reports false if ctx ends first.
func waitUntilClosed(ctx context.Context, channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	case <-ctx.Done():
		return false
	}
}

// findOrRegister returns the in-flight call with the key of candidate. If there is none, it registers candidate.
func (d *Deduplicator) findOrRegister(candidate *inflightCall) *inflightCall {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := candidate.first.key()
	if d.inflight[key] == nil {
		d.inflight[key] = candidate
	}
	return d.inflight[key]
}

// findStoredResult returns the result that an earlier request with the same key determines for request. If request is
// to be sent, result.Record is nil, and keyHolder is the id of the unsent call that has the key, if there is one.
func (d *Deduplicator) findStoredResult(
	ctx context.Context, request *record.CallRequest, fingerprint string,
) (result record.CallResult, keyHolder string) {
	earlier, err := d.store.FindCallByKey(ctx, request.IdempotencyScope(), request.IdempotencyKey)
	switch {
	case err != nil && ctx.Err() != nil:
		return rejectWithUnknownDelivery(request, cmp.Or(request.Rejection, errLookupTimeout)), ""
	case err != nil:
		return rejectWithUnknownDelivery(request, cmp.Or(request.Rejection, apierror.AsError(err))), ""
	case earlier == nil && d.conflictsWithRejection(request, fingerprint):
		return rejectMismatch(request, false), ""
	case earlier == nil:
		return record.CallResult{}, ""
	case earlier.Fingerprint != fingerprint:
		return rejectMismatch(request, earlier.MayRun()), ""
	case earlier.AllowsKeyReuse(fingerprint):
		return record.CallResult{}, earlier.ID
	case !earlier.State.IsFinal() && !earlier.Persistent:
		earlier.End(rpc.Reply{Err: record.ErrInterrupted}, time.Now())
	}
	return record.CallResult{Record: earlier, Replayed: true}, ""
}

// rejectMismatch rejects a request whose fingerprint differs from that of the earlier request with its key. A request
// that was rejected before its method and params were parsed may still be a repeat, so earlierMayRun sets its delivery.
func rejectMismatch(request *record.CallRequest, earlierMayRun bool) record.CallResult {
	switch {
	case request.Method != "":
		return record.NewRejectedResult(&request.Request, errConflict)
	case earlierMayRun:
		return rejectWithUnknownDelivery(request, request.Rejection)
	}
	return record.NewRejectedResult(&request.Request, request.Rejection)
}

func rejectWithUnknownDelivery(request *record.CallRequest, err error) record.CallResult {
	return record.MarkDeliveryUnknown(record.NewRejectedResult(&request.Request, err))
}

// resolveKeyConflict returns the result for a request whose key another node has stored first.
func (d *Deduplicator) resolveKeyConflict(request *record.CallRequest, fingerprint string) record.CallResult {
	result, _ := d.findStoredResult(context.Background(), request, fingerprint)
	if result.Record != nil {
		return result
	}
	// The other node's request was not sent either, but a third may be in flight.
	return rejectWithUnknownDelivery(request, record.ErrKeyTaken)
}

// computeFingerprint hashes the device, method, params, kind and queue options of request. A retry may change its
// timeouts and the white space in JSON params. Fingerprints are stored, so a new field may add bytes only if it is set.
func computeFingerprint(request *record.CallRequest) string {
	hash := sha256.New()
	params := request.Params
	if request.IsBinary {
		hash.Write([]byte("binary "))
	} else {
		compacted := jsontext.Value(bytes.Clone(params))
		_ = compacted.Compact() // params have been validated
		params = compacted
	}
	if queue := request.Queue; queue != nil {
		_, _ = fmt.Fprintf(hash, "queue %d %q ", queue.NotBefore.UnixMicro(), queue.ReplaceKey)
	}
	_, _ = fmt.Fprintf(hash, "%t %t %d %d %s%s",
		request.OneWay, request.Persistent, len(request.Device), len(request.Method), request.Device, request.Method)
	hash.Write(params)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
