package rpc

import (
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// The states of a dispatch. A compare-and-swap leaves stateUnsent, so either the write begins or the call is canceled,
// never both. This is what makes NotSent reliable.
const (
	stateUnsent int32 = iota
	stateCanceled
	stateWriting
	stateAcknowledged
)

// A dispatch is one handover of a call's command to a link, and the link's DeliveryReporter for it.
// A requeued call gets a new dispatch, so the link that closed can neither write nor fail it.
type dispatch struct {
	call  *call
	state atomic.Int32

	// Guarded by deviceQueue.mu.
	linkSince   time.Time       // Link.Since
	deferredErr *apierror.Error // a LinkClosed error that waits for the delivery of a later command
}

// TryBeginWrite implements DeliveryReporter.
func (d *dispatch) TryBeginWrite() bool {
	if err := d.call.checkAuthorization(); err != nil {
		go d.Fail(err) // the writer holds locks
		return false
	}
	return d.state.CompareAndSwap(stateUnsent, stateWriting)
}

// Delivered implements DeliveryReporter.
func (d *dispatch) Delivered(delivery Delivery) {
	c := d.call
	if c.isTraced {
		c.deliveredAt.Store(time.Now().UnixNano())
	}
	if delivery == Acknowledged {
		d.acknowledge()
	}
	if c.journal != nil {
		c.journal.Delivered(delivery)
	}
	if c.isOneWay {
		c.tryComplete(Reply{})
	}
}

// Reject implements DeliveryReporter.
func (d *dispatch) Reject(err *apierror.Error) {
	q := d.call.queue
	q.mu.Lock()
	defer q.unlockAndReport()
	if !d.state.CompareAndSwap(stateWriting, stateUnsent) {
		return
	}
	q.failDispatch(d, err)
	q.advanceLocked()
}

// Fail implements DeliveryReporter.
func (d *dispatch) Fail(err *apierror.Error) {
	q := d.call.queue
	q.mu.Lock()
	defer q.unlockAndReport()
	q.failDispatch(d, err)
	q.advanceLocked()
}

// acknowledge reports false if the write has not begun.
func (d *dispatch) acknowledge() bool {
	return d.state.CompareAndSwap(stateWriting, stateAcknowledged) || d.state.Load() == stateAcknowledged
}
