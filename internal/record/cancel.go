package record

import (
	"context"
	"maps"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// Cancel cancels a call that has not been sent, and returns its current record. A persistent command that has been sent
// is not sent again.
func (t *Tracker) Cancel(ctx context.Context, r *Record, key *auth.Key) (*Record, error) {
	if r.IsPersistent() {
		if err := t.stopCommand(r.ID, Cancel{Err: ErrCancelled, At: time.Now()}); err != nil {
			return nil, err
		}
	} else {
		_ = t.cancelOnAllNodes(r.ID) // Find reports a node that does not respond
	}
	return t.Find(ctx, r.ID, key)
}

// Hide applies the Hide transition to a persistent command, and cancels an unwritten attempt.
func (t *Tracker) Hide(id string) error { return t.stopCommand(id, Hide{At: time.Now()}) }

// stopCommand applies a transition that prevents further attempts, and then cancels the attempt
// that has been recorded already, if its command is still unwritten.
func (t *Tracker) stopCommand(id string, transition Transition) error {
	r, _, err := t.Apply(id, transition)
	if r == nil || r.Delivery != rpc.Sent {
		return err
	}
	return t.cancelOnAllNodes(id)
}

func (t *Tracker) cancelOnAllNodes(id string) error {
	t.CancelLocal(id)
	return t.peers.CancelLocal(id)
}

// OnCancelLocal adds a handler that CancelLocal calls, for attempts that the tracker does not hold. Call it before the
// tracker is in use.
func (t *Tracker) OnCancelLocal(handler func(id string)) {
	t.cancelHandlers = append(t.cancelHandlers, handler)
}

// CancelLocal cancels a call or attempt on this node, if its command has not been written.
func (t *Tracker) CancelLocal(id string) {
	t.mu.Lock()
	var handle rpc.Handle
	if c := t.open[id]; c != nil {
		handle = c.handle
	}
	t.mu.Unlock()
	if handle != nil {
		handle.Cancel()
	}
	for _, handler := range t.cancelHandlers {
		handler(id)
	}
}

// FailDeviceCalls ends this node's calls to a deleted device, so that a new device with its id
// neither receives nor replies to them.
func (t *Tracker) FailDeviceCalls(device string) {
	t.service.FailDeviceCalls(device, ErrDeviceDeleted)
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.awaitingReply, func(key pending.Key, _ string) bool { return key.Device == device })
}
