package record

import (
	"time"

	"github.com/twoway/twoway/rpc"
)

// NewInbound returns the record of a call from device that has not been posted. Its Delivery refers to the handler. It
// never holds params.
func NewInbound(id, device string, now time.Time) *Record {
	return &Record{ID: id, Device: device, IsInbound: true, State: Queued, Delivery: rpc.NotSent, CreatedAt: now}
}

// BeginInbound shows a copy of r as running until EndInbound.
func (t *Tracker) BeginInbound(r *Record) {
	c := &openCall{tracker: t, record: new(*r), handle: inboundHandle{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[r.ID] = c
}

// EndInbound caches the final record of a call from a device, with or without an earlier BeginInbound.
func (t *Tracker) EndInbound(r *Record) {
	t.mu.Lock()
	t.moveEndAfterSeal(r)
	delete(t.open, r.ID)
	t.cacheLocked(r)
	t.notifyWaitersLocked(r.ID)
	t.mu.Unlock()
	t.notifyListeners(r)
}

// inboundHandle is the rpc.Handle of a call that is being posted, and therefore cannot be cancelled.
type inboundHandle struct{}

func (inboundHandle) Cancel() bool           { return false }
func (inboundHandle) Delivery() rpc.Delivery { return rpc.Sent }
func (inboundHandle) Expire()                {}
