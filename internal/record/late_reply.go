package record

import (
	"context"
	"time"

	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// HandleLateReply implements transport.CallTracker.
func (t *Tracker) HandleLateReply(device, correlationID string, reply rpc.Reply, onUnmatched func()) {
	if reply.IsProgress {
		t.handleLateProgress(pending.Key{Device: device, ID: correlationID}, reply, onUnmatched)
		return
	}
	if correlationID != "" {
		isMatched := t.ApplyLocalLateReply(device, correlationID, reply)
		if isMatched {
			onUnmatched = func() {} // the call may be stored as well
		}
	}
	if correlationID == "" || !t.store.HasCalls() {
		onUnmatched()
		return
	}
	late := applyLateReply{correlationID: correlationID, reply: reply, at: time.Now()}
	isQueued := t.lateReplies.add(pending.Key{Device: device, ID: correlationID}, len(reply.Body), func() error {
		isMatched, err := t.storeLateReply(device, late)
		if err == nil && !isMatched {
			onUnmatched()
		}
		return err
	})
	if !isQueued {
		onUnmatched()
	}
}

// storeLateReply reports whether late belongs to a stored call.
func (t *Tracker) storeLateReply(device string, late applyLateReply) (isMatched bool, err error) {
	awaiting, err := t.store.FindCallAwaitingReply(context.Background(), device, late.correlationID)
	if awaiting == nil {
		return false, err
	}
	_, isChanged, err := t.Apply(awaiting.ID, late)
	if isChanged {
		t.copyLateReplyToMemory(awaiting.ID, device, late)
	}
	return true, err
}

// copyLateReplyToMemory covers a stored reply that arrived after its call had left the pending map, but before the
// call was cached. Reads prefer the record in memory, which would otherwise keep its timeout.
func (t *Tracker) copyLateReplyToMemory(id, device string, late applyLateReply) {
	t.mu.Lock()
	if c := t.open[id]; c != nil {
		c.lateReply = &late
	}
	isAwaiting := t.awaitingReply[pending.Key{Device: device, ID: late.correlationID}] == id
	t.mu.Unlock()
	if isAwaiting {
		t.ApplyLocalLateReply(device, late.correlationID, late.reply)
	}
}

// Close waits until the queued late replies are stored, unless the database fails.
func (t *Tracker) Close() {
	t.progressWriter.close()
	t.lateReplies.close()
}

// IsAwaitingReply reports whether a call in this node's memory may still get a reply with correlationID.
func (t *Tracker) IsAwaitingReply(device, correlationID string) bool {
	if t.service.IsPending(device, correlationID) {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.awaitingReply[pending.Key{Device: device, ID: correlationID}] != ""
}

// StopAwaitingReply keeps a reply with correlationID from completing an ended call, because a new call uses that id.
func (t *Tracker) StopAwaitingReply(device, correlationID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.awaitingReply, pending.Key{Device: device, ID: correlationID})
}

func (t *Tracker) applyLateReplyToCache(key pending.Key, reply rpc.Reply) *Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	failed := t.getCompletedLocked()[t.awaitingReply[key]]
	delete(t.awaitingReply, key)
	if failed == nil {
		return nil
	}
	r := *failed
	applyLateReply{correlationID: key.ID, reply: reply, at: time.Now()}.apply(&r)
	t.cacheLocked(&r)
	return &r
}
